#include "read/files/usage.h"

#include "format/outline.h"
#include "read/files/runs.h"

struct usage_search {
    struct trace_usage *usage;
    struct id_map identities; /* from a thread to the identity that its last series had */
    uint64_t run_start;       /* in the current stream; 0 before its first sync record */
    struct series series[OUTLINE_MAX_SERIES];
};

static void add_pid(struct trace_usage *usage, uint32_t pid)
{
    if (pid && !id_map_find(&usage->pids, pid))
        id_map_add(&usage->pids, pid, 0);
}

static void add_time(struct trace_usage *usage, uint64_t time)
{
    usage->first_time = min_u64(usage->first_time, time);
    usage->last_time = max_u64(usage->last_time, time);
}

static void read_records(struct usage_search *search, const struct stream_piece *piece)
{
    struct trace_usage *usage = search->usage;
    struct column_decoder columns;
    if (!piece->columns || columns_open(&columns, piece->columns, piece->size) < 0)
        return;
    for (struct stored_record record; stored_next(&columns, &search->run_start, &record);) {
        struct sync_payload sync;
        if (stored_read_sync(&record, &sync)) {
            if (sync.thread < thread_id_from_tid(0))
                usage->last_thread = (uint32_t)max_u64(usage->last_thread, sync.thread);
            usage->last_image = (uint32_t)max_u64(usage->last_image, sync.image);
            add_pid(usage, sync.pid);
            add_pid(usage, sync.tid);
        } else if (stored_is_wide(&record, WIDE_STACK)) {
            usage->last_stack = (uint32_t)max_u64(usage->last_stack, (union stack_name){record.value}.id);
        }
        if (search->run_start)
            add_time(usage, record.time);
    }
}

/* Returns whether the outline says all: its threads have been seen before, and name no stacks. */
static bool take_outline(struct usage_search *search, struct cursor outline)
{
    struct outline_head head;
    if (!cursor_left(&outline) || !outline_decode(outline, &head, search->series))
        return false;
    bool says_all = true;
    for (const struct series *series = search->series; series < search->series + head.count; series++) {
        says_all &= !(series->flags & SERIES_IS_OPAQUE);
        if (!series->thread)
            continue;
        if (!id_map_find(&search->identities, series->thread))
            id_map_add(&search->identities, series->thread, ~series->identity);
        struct id_map_cell *known = id_map_find(&search->identities, series->thread);
        says_all &= known->value == series->identity;
        known->value = series->identity;
    }
    if (!says_all)
        return false;
    for (const struct series *series = search->series; series < search->series + head.count; series++) {
        if (series->thread) {
            add_time(search->usage, series->first_time);
            add_time(search->usage, series->last_time);
        } else if (search->run_start) {
            add_time(search->usage, time_in_run(search->run_start, series->last_time));
        }
    }
    if (head.count && search->series[head.last].thread)
        search->run_start = head.last_sync_time;
    return true;
}

void usage_add(struct trace_usage *usage, struct trace *trace)
{
    AUTO_FREE struct usage_search *search = allocate_zeroed(1, sizeof *search);
    search->usage = usage;
    for (uint32_t stream = 0; stream < trace->streams.count; stream++) {
        struct piece_reader *reader = trace->source->operations->open_stream(trace->source, stream);
        search->run_start = 0;
        for (uint64_t number = 0; number < trace->streams.items[stream].pieces; number++) {
            if (take_outline(search, piece_facts_of(trace, stream, number).outline))
                continue;
            struct stream_piece piece;
            reader->seek(reader, number);
            if (reader->next(reader, &piece))
                read_records(search, &piece);
        }
        reader->destroy(reader);
    }
    id_map_deinit(&search->identities);
}
