#include "collect/marker.h"

#include "base/memory.h"
#include "base/proc/stat.h"
#include "base/proc/status.h"
#include "collect/collected_event.h"
#include "collect/pool_writer.h"
#include "event/event_rules.h"
#include "shm/collector.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

struct marker_fields {
    uint32_t location;
    char text[POOL_FIELDS_MAX_BYTES - sizeof(uint32_t)];
};

static int publish_format(struct trail *trail)
{
    if (LOAD_ACQUIRE(trail->header->event_keys[EVENT_ID_PRINT]) == EVENT_KEY_PUBLISHED)
        return 0;
    AUTO_FREE struct format_buffer *buffer = allocate_zeroed(1, sizeof *buffer);
    struct format_builder builder;
    builder_begin(&builder, buffer, span_of("ftrace"), span_of("tracing_mark_write"));
    builder.head.id = EVENT_ID_PRINT;
    builder.head.flags = EVENT_IS_PRINTK;
    builder_add_field(&builder, (struct ftrail_field){4, 4, 1, FTRAIL_KIND_SIGNED, FTRAIL_SHAPE_DYNAMIC},
                      span_of("char"), span_of("buf"));
    builder_begin_print(&builder, span_of("%s"));
    builder_append(&builder, span_of(", __get_str(buf)"));
    struct event_format format;
    void *entry = builder_end(&builder, &format) == 0 ? trail_catalog_reserve(trail, format.size) : NULL;
    if (!entry)
        return -ENOSPC;
    trail_catalog_publish(memcpy(entry, format.head, format.size), CATALOG_EVENT);
    STORE_RELEASE(trail->header->event_keys[EVENT_ID_PRINT], EVENT_KEY_PUBLISHED);
    return 0;
}

/* The record that triggers see. It has the kernel's fields, and is never written to a ring. */
struct trigger_record {
    uint8_t common[FTRAIL_COMMON_BYTES];
    uint64_t ip;
    struct marker_fields fields;
};

struct event_format marker_trigger_format(struct format_buffer *buffer)
{
    struct format_builder builder;
    builder_begin(&builder, buffer, span_of(MARKER_SYSTEM), span_of(MARKER_NAME));
    builder.head.flags = EVENT_IS_TRACERS;
    builder_add_field(&builder, (struct ftrail_field){8, 8, 8, FTRAIL_KIND_UNSIGNED, FTRAIL_SHAPE_SINGLE},
                      span_of("unsigned long"), span_of("ip"));
    builder_add_field(&builder, (struct ftrail_field){4, 4, 1, FTRAIL_KIND_SIGNED, FTRAIL_SHAPE_DYNAMIC},
                      span_of("char"), span_of("buf"));
    builder_begin_print(&builder, span_of("%s"));
    builder_append(&builder, span_of(", __get_str(buf)"));
    struct event_format format = {0};
    builder_end(&builder, &format);
    return format;
}

static struct sync_payload identify(const struct live_instance *instance, uint32_t tid)
{
    struct sync_payload sync = {.tid = tid, .pid = tid, .cpu = CPU_UNKNOWN, .flags = SYNC_IS_MARKER};
    pid_t process = proc_status_of((pid_t)tid).process;
    if (process)
        sync.pid = (uint32_t)process;
    struct proc_stat stat = proc_stat_of_thread((pid_t)sync.pid, (pid_t)tid);
    memcpy(sync.name, stat.name, sizeof sync.name);
    if (stat.state && stat.cpu < instance->buffer.place.shape.cpus)
        sync.cpu = (uint16_t)stat.cpu;

    /* A traced thread's marker is indented like its events. */
    const struct trail *trail = &instance->live->trail;
    uint32_t owner = sync.pid | (live_own_mark(instance->live) & OWNER_IS_FOREIGN);
    for (uint32_t shadow = 0;
         shadow < SHADOW_STACK_COUNT && instance->settings.tracer.calls == CALLS_AS_GRAPH; shadow++)
        if (LOAD(trail->header->shadow_stack_owners[shadow]) == owner &&
            trail->shadow_stacks[shadow].head.tid == tid)
            sync.depth = trail->shadow_stacks[shadow].head.depth;
    return sync;
}

/* Fills `fields` with as much of the text as one record holds, for a record in which they start at `offset`.
 */
static size_t fill_fields(struct marker_fields *fields, size_t offset, struct span text)
{
    size_t length = min_u64(text.length, sizeof fields->text - sizeof(uint32_t));
    *fields = (struct marker_fields){.location =
                                         (uint32_t)((length + 1) << 16 | (offset + sizeof fields->location))};
    memcpy(fields->text, text.start, length);
    return length;
}

struct pending_marker {
    struct live_instance *instance;
    struct sync_payload sync;
    struct span text;
    int result;
};

static void write_records(struct pending_marker *marker)
{
    struct trail *trail = &marker->instance->live->trail;
    marker->result = publish_format(trail);
    for (bool is_first = true; marker->result == 0 && (is_first || marker->text.length); is_first = false) {
        struct marker_fields fields;
        size_t length = fill_fields(&fields, FTRAIL_COMMON_BYTES, marker->text);
        marker->text = span_after(marker->text, length);
        marker->sync.thread = FETCH_ADD(trail->header->threads_named, 1) + 1;
        marker->result =
            pool_write(marker->instance, (struct pool_record){marker->sync, EVENT_ID_PRINT, &fields,
                                                              sizeof fields.location + length + 1, true});
    }
}

static void write_for_dispatcher(void *marker, const struct origin *origin, uint16_t id,
                                 struct event_record record)
{
    (void)origin, (void)id, (void)record;
    write_records(marker);
}

static void write_with_triggers(struct pending_marker *marker, const struct event_format *format)
{
    /* The triggers may depend on those of earlier events that the collector has not handled yet. */
    collector_await(marker->instance->live, marker->instance->index);
    struct collected_event event;
    collected_event_init(&event, marker->instance, format);
    event.plan.is_enabled = true;
    event.plan.switches = 0;
    struct origin origin = {live_instance_now(marker->instance), marker->sync.tid, marker->sync.pid,
                            .cpu = marker->sync.cpu};
    memcpy(origin.name, marker->sync.name, sizeof origin.name);
    struct trigger_record record = {0};
    size_t length = fill_fields(&record.fields, offsetof(struct trigger_record, fields), marker->text);
    collected_event_fire(
        &event, marker->instance, &origin,
        (struct event_record){record.common, offsetof(struct trigger_record, fields.text) + length + 1},
        write_for_dispatcher, marker);
    collected_event_deinit(&event);
}

int marker_write(struct live_instance *instance, uint32_t tid, struct span text, struct error *error)
{
    struct pending_marker marker = {instance, identify(instance, tid), text, 0};
    if (!pool_is_open(instance, marker.sync.cpu))
        return FAIL(
            error, EBADF,
            "trace_marker takes nothing while tracing_on is 0, or from a CPU outside tracing_cpumask");
    AUTO_FREE struct format_buffer *buffer = allocate_zeroed(1, sizeof *buffer);
    struct event_format format = marker_trigger_format(buffer);
    if (triggers_of_event(&instance->settings, &format))
        write_with_triggers(&marker, &format);
    else
        write_records(&marker);
    int result = marker.result;
    if (result == -EBADF)
        return FAIL(error, EBADF, "the ring is full, and the option overwrite is off");
    return result < 0 ? FAIL(error, -result, "no ring can take the marker: %s", strerror(-result)) : 0;
}
