#include "collect/marker.h"

#include "base/memory.h"
#include "base/proc/stat.h"
#include "base/proc/status.h"
#include "collect/pool_writer.h"
#include "event/format_builder.h"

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

int marker_write(struct live_instance *instance, uint32_t tid, struct span text, struct error *error)
{
    struct trail *trail = &instance->live->trail;
    struct sync_payload sync = identify(instance, tid);
    if (!pool_is_open(instance, sync.cpu))
        return FAIL(
            error, EBADF,
            "trace_marker takes nothing while tracing_on is 0, or from a CPU outside tracing_cpumask");
    int result = publish_format(trail);
    for (bool is_first = true; result == 0 && (is_first || text.length); is_first = false) {
        struct marker_fields fields = {0};
        size_t length = min_u64(text.length, sizeof fields.text - sizeof(uint32_t));
        fields.location = (uint32_t)((length + 1) << 16 | (FTRAIL_COMMON_BYTES + sizeof fields.location));
        memcpy(fields.text, text.start, length);
        text = span_after(text, length);
        sync.thread = FETCH_ADD(trail->header->threads_named, 1) + 1;
        result = pool_write(instance, (struct pool_record){sync, EVENT_ID_PRINT, &fields,
                                                           sizeof fields.location + length + 1, true});
    }
    if (result == -EBADF)
        return FAIL(error, EBADF, "the ring is full, and the option overwrite is off");
    return result < 0 ? FAIL(error, -result, "no ring can take the marker: %s", strerror(-result)) : 0;
}
