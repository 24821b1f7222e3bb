#include "read/census.h"

#include "read/event.h"
#include "read/stream.h"

static size_t record_bytes(const struct raw_record *record)
{
    switch (record->type) {
    case RAW_EVENT:
        return FTRAIL_COMMON_BYTES + record->value;
    case RAW_ENTRY:
        return RECORD_ENTRY_BYTES;
    case RAW_EXIT:
        return RECORD_EXIT_BYTES;
    default:
        return RECORD_WIDE_BYTES;
    }
}

static size_t values_bytes(const uint8_t *record)
{
    return record ? sizeof(uint32_t) + value_record_bytes(record) : 0;
}

struct census census_of(struct trace *trace, uint32_t cpu)
{
    struct census census = {0};
    for (uint32_t number = 0; number < trace->streams.count; number++) {
        struct stream stream;
        for (stream_init(&stream, trace, number, NULL); stream.head.type != RAW_NONE;
             stream_advance(&stream)) {
            const struct raw_record *head = &stream.head;
            if (!wide_is_counted(head->type) || !cpu_selects(cpu, stream.sync.cpu) ||
                trace_hides(trace, stream.sync.cpu, head->time))
                continue;
            census.oldest = census.records++ ? min_u64(census.oldest, head->time) : head->time;
            census.bytes += record_bytes(head);
            if (head->has_values)
                census.bytes += values_bytes(stream.values.arguments) + values_bytes(stream.values.result);
        }
        stream_deinit(&stream);
    }
    return census;
}

void census_visit_runs(struct trace *trace, void (*visit)(void *context, const struct sync_payload *sync),
                       void *context)
{
    struct plan *plan = NULL;
    if (index_serves(trace)) {
        index_build(trace, NULL);
        plan = plan_new_threads(trace);
    }
    for (uint32_t number = 0; number < trace->streams.count; number++) {
        struct stream stream;
        for (stream_init(&stream, trace, number, plan); stream.head.type != RAW_NONE; stream_advance(&stream))
            if (stream.head.starts_run)
                visit(context, &stream.sync);
        stream_deinit(&stream);
    }
    if (plan)
        plan_destroy(plan);
}
