#include "sources/marker.h"

#include "base/io.h"
#include "base/memory.h"
#include "select/format_builder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#define TEXT_MAX_BYTES                                                                                       \
    (FTRAIL_RECORD_MAX_BYTES - FTRAIL_COMMON_BYTES - 2 * sizeof(uint32_t) - RECORD_WIDE_BYTES)

/* One append: a run of its own, which ends at once. */
struct marker_run {
    struct sync_record sync;
    uint32_t head;
    struct sized_record sized;
    uint32_t location;
    char text[TEXT_MAX_BYTES + sizeof(uint32_t) + RECORD_WIDE_BYTES];
};

static bool publish_format(struct trail *trail)
{
    if (LOAD_ACQUIRE(trail->header->event_keys[EVENT_ID_PRINT]) == EVENT_KEY_PUBLISHED)
        return true;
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
    void *entry = builder_end(&builder, &format) ? trail_catalog_reserve(trail, format.size) : NULL;
    if (!entry)
        return false;
    trail_catalog_publish(memcpy(entry, format.head, format.size), CATALOG_EVENT);
    STORE_RELEASE(trail->header->event_keys[EVENT_ID_PRINT], EVENT_KEY_PUBLISHED);
    return true;
}

static struct sync_payload identify(const struct live_instance *instance, uint32_t tid)
{
    enum {
        FIELDS_FROM_NAME_TO_CPU = 37
    };
    struct sync_payload sync = {.tid = tid, .pid = tid, .cpu = CPU_UNKNOWN};
    char text[2048];
    AUTO_FREE char *status_path = string_format("/proc/%u/status", tid);
    const char *group = read_short_file(status_path, sizeof text, text) == 0 ? strstr(text, "\nTgid:") : NULL;
    if (group)
        sync.pid = (uint32_t)strtoul(group + strlen("\nTgid:"), NULL, 10);
    AUTO_FREE char *stat_path = string_format("/proc/%u/task/%u/stat", sync.pid, tid);
    const char *name = read_short_file(stat_path, sizeof text, text) == 0 ? strchr(text, '(') : NULL;
    const char *at = name ? strrchr(name, ')') : NULL;
    if (at)
        memcpy(sync.name, name + 1, min_u64((size_t)(at - name - 1), sizeof sync.name - 1));
    for (int field = 0; at && field < FIELDS_FROM_NAME_TO_CPU; field++)
        at = strchr(at + 1, ' ');
    if (at && strtoul(at, NULL, 10) < instance->bank.place.shape.cpus)
        sync.cpu = (uint16_t)strtoul(at, NULL, 10);

    /* A traced thread's marker is indented like its events. */
    const struct trail *trail = &instance->live->trail;
    for (uint32_t slot = 0; slot < SLOT_COUNT && instance->settings.tracer == TRACER_FUNCTION_GRAPH; slot++)
        if (LOAD(trail->header->slot_owners[slot]) == sync.pid && trail->slots[slot].head.tid == tid)
            sync.depth = trail->slots[slot].head.depth;
    return sync;
}

static size_t compose(struct marker_run *run, struct sync_payload sync, struct span text)
{
    size_t padded = round_up(text.length + 1, sizeof(uint32_t));
    *run = (struct marker_run){
        .sync = {record_head(RECORD_SIZED, sync.time), {SIZED_SYNC, sizeof sync}, sync},
        .head = record_head(RECORD_SIZED, sync.time),
        .sized = {EVENT_ID_PRINT, (uint16_t)(sizeof run->location + padded)},
        .location = (uint32_t)((text.length + 1) << 16 | (FTRAIL_COMMON_BYTES + sizeof run->location)),
    };
    memcpy(run->text, text.start, text.length);
    uint32_t end[] = {record_head(RECORD_WIDE, sync.time), WIDE_THREAD_END << FUNCTION_ID_BITS, 0, 0};
    return (size_t)((char *)mempcpy(run->text + padded, end, sizeof end) - (char *)run);
}

/* The steps of the runtime's append to a pool ring. */
static bool append(const struct ring *ring, bool overwrite, const void *bytes, size_t size)
{
    uint64_t commit = LOAD_ACQUIRE(ring->cursor->commit);
    if (!ring_holds(ring, commit) || ring_filled(ring, commit) + size >= ring->sub_bytes) {
        struct sub_buffer header;
        if (!ring_next_sub_buffer(ring, commit, overwrite, &header))
            return false;
        if (ring_holds(ring, commit))
            STORE(ring_current(ring, commit)->final_commit, commit);
        commit = ring_opening(ring, header.number) + sizeof header;
        STORE(ring_current(ring, commit)->number, header.number);
        __atomic_thread_fence(__ATOMIC_RELEASE);
        *ring_current(ring, commit) = header;
    }
    memcpy(ring->bank + commit_offset(commit), bytes, size);
    STORE_RELEASE(ring->cursor->commit, commit_advance(commit, (uint32_t)size, 1));
    return true;
}

/* Takes the first pool ring that is free, the large ones first, and gives it its memory. */
static int lock_ring(struct live_instance *instance, struct ring *ring)
{
    const struct bank *bank = &instance->bank;
    for (uint32_t stream = bank_ready_streams(&bank->place.shape); stream < bank->streams; stream++) {
        *ring = bank_ring(bank, stream);
        uint64_t holder = LOAD(ring->cursor->holder);
        if (holder && owner_is_alive((uint32_t)holder))
            continue;
        int failure = LOAD(ring->cursor->commit)
                          ? 0
                          : posix_fallocate(instance->live->fd, (off_t)(bank->place.offset + ring->offset),
                                            (off_t)ring->sub_bytes * ring->sub_count);
        if (failure || REPLACE_IF(ring->cursor->holder, holder, (uint64_t)getpid()))
            return -failure;
    }
    return -EBUSY;
}

int marker_write(struct live_instance *instance, uint32_t tid, struct span text, struct error *error)
{
    struct trail *trail = &instance->live->trail;
    struct sync_payload sync = identify(instance, tid);
    if (!LOAD(instance->head->on) || instance_excludes(instance->head, sync.cpu))
        return FAIL(
            error, EBADF,
            "trace_marker takes nothing while tracing_on is 0, or from a CPU outside tracing_cpumask");
    struct ring ring;
    int result = publish_format(trail) ? lock_ring(instance, &ring) : -ENOSPC;
    if (result < 0)
        return FAIL(error, -result, "no ring can take the marker: %s", strerror(-result));
    do {
        struct span part = {text.start, min_u64(text.length, TEXT_MAX_BYTES)};
        text = span_after(text, part.length);
        sync.thread = FETCH_ADD(trail->header->threads_named, 1) + 1;
        bool counts = instance->bank.place.clock.source == TICKS_COUNTER;
        sync.time = counts ? FETCH_ADD(instance->head->counter_clock, 1) + 1 : live_instance_now(instance);
        struct marker_run run;
        if (!append(&ring, instance->settings.options & OPTION_OVERWRITE, &run, compose(&run, sync, part))) {
            FETCH_ADD(ring.cursor->dropped, 1);
            result = FAIL(error, EBADF, "the ring is full, and the option overwrite is off");
        }
    } while (text.length && result == 0);
    STORE_RELEASE(ring.cursor->holder, 0);
    return result;
}
