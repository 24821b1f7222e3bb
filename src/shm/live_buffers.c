/* Makes, replaces and frees an instance's trace buffers. */
#include "base/memory.h"
#include "base/pages.h"
#include "ring/ring_copy.h"
#include "shm/growth.h"
#include "shm/live_hists.h"
#include "shm/live_instance.h"
#include "shm/live_spans.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* A writer that has found its ring open commits within nanoseconds, or is preempted and so starts again. */
#define WRITERS_SETTLE_NS (200 * NS_PER_US)
/* A ring that is smaller than the others still has this many sub-buffers, if they can be small enough. */
#define SMALL_RING_SUBS 4
/* Added to the id of a set whose spare trace buffer has no memory, so that nobody takes a snapshot. */
#define SET_IS_DORMANT 0x8000

int64_t live_add_extent(struct live_trail *live, uint64_t size)
{
    struct stat status;
    if (fstat(live->fd, &status) < 0)
        return -errno;
    uint64_t offset = round_up((uint64_t)status.st_size, LARGEST_PAGE_BYTES);
    if (!range_fits(offset, size, TRAIL_MAX_BYTES))
        return -EFBIG;
    return ftruncate(live->fd, (off_t)(offset + size)) < 0 ? -errno : (int64_t)offset;
}

void live_free_extent(struct live_trail *live, uint64_t offset, uint64_t size)
{
    fallocate(live->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)size);
}

/* A process that has not applied the change yet still reads the CPUs' cursors, so those keep their memory. */
static void free_place(struct live_trail *live, struct buffer_place place)
{
    uint64_t kept = round_up(place.shape.cpus * sizeof(struct stream_cursor), page_bytes());
    if (buffer_valid(&place.shape) && place.offset >= TRAIL_EXTENTS_OFFSET)
        live_free_extent(live, place.offset + kept,
                         buffer_bytes(&place.shape, buffer_streams(&place.shape)) - kept);
}

static void unmap_buffers(struct buffer_set *buffers)
{
    while (buffers->count)
        buffer_unmap(&buffers->items[--buffers->count]);
}

/* Filling a tmpfs only to find it too small would starve everyone else meanwhile. */
bool live_has_room(const struct live_trail *live, uint64_t bytes)
{
    struct statvfs status;
    return fstatvfs(live->fd, &status) < 0 || !status.f_blocks ||
           (uint64_t)status.f_bavail * status.f_frsize >= bytes;
}

/* Notes trace buffers that a change involves. live_instance_settle() frees those that the settings lack. */
static void note_unsettled(struct instance_head *head, const struct buffer_set *buffers, bool are_new)
{
    for (uint32_t i = 0; i < buffers->count; i++)
        head->unsettled[(are_new ? BUFFER_SET_LIMIT : 0) + i] = buffers->items[i].place;
}

/* The memory that a trace buffer has from the start. */
static uint64_t ready_bytes(const struct buffer_shape *shape, const struct settings *settings)
{
    uint64_t bytes = buffer_bytes(shape, buffer_ready_streams(shape));
    for (uint32_t cpu = 0; cpu < shape->cpus; cpu++)
        bytes = excess_over(bytes, excess_over(settings->buffer_kb, settings_ring_kb(settings, cpu)) * KB);
    return bytes;
}

/* Adds trace buffers like `place` to the set, until it has as many as the settings ask for. */
static int add_buffers(struct live_instance *instance, struct buffer_place place, bool all_at_once,
                       struct buffer_set *buffers, struct error *error)
{
    struct live_trail *live = instance->live;
    if (!buffer_valid(&place.shape))
        return FAIL(error, ENOMEM,
                    "%" PRIu64
                    " KB for each of %u CPUs and the pool passes the cap of %zu MB on ring memory; "
                    "choose a smaller size (-b)",
                    instance->settings.buffer_kb, place.shape.cpus, BUFFER_MAX_BYTES / MB);
    uint32_t first = buffers->count;
    uint32_t wanted = instance->settings.spare_buffers + 1;
    uint64_t needed = (wanted - first) * ready_bytes(&place.shape, &instance->settings);
    int result = all_at_once && !live_has_room(live, needed) ? -ENOSPC : 0;
    while (result == 0 && buffers->count < wanted) {
        int64_t offset = live_add_extent(live, buffer_bytes(&place.shape, buffer_streams(&place.shape)));
        place.offset = (uint64_t)offset;
        place.serial = FETCH_ADD(live->trail.header->buffers_named, 1) + 1;
        struct trace_buffer *buffer = &buffers->items[buffers->count];
        result = offset < 0 ? (int)offset : buffer_map(buffer, &live->trail, live->fd, place, true);
        buffers->count += result == 0;
        note_unsettled(instance->head, buffers, true);
        result =
            result < 0 ? result : growth_begin_buffer(buffer, live->fd, &instance->settings, all_at_once);
    }
    while (result < 0 && buffers->count > first) {
        free_place(live, buffers->items[--buffers->count].place);
        buffer_unmap(&buffers->items[buffers->count]);
    }
    return result < 0 ? live_fail_for_room(live, result, needed, error) : 0;
}

/* Returns the shape for the sizes in the settings. If it is valid, they are rounded to what the rings will
 * have. */
static struct buffer_shape round_sizes(struct settings *settings, uint32_t cpus)
{
    uint64_t least = UINT64_MAX;
    uint64_t most = 0;
    for (uint32_t cpu = 0; cpu < cpus; cpu++) {
        least = min_u64(least, settings_ring_kb(settings, cpu));
        most = max_u64(most, settings_ring_kb(settings, cpu));
    }
    struct buffer_shape shape = buffer_shape_for(cpus, most);
    while (shape.sub_bytes > SUB_BUFFER_MIN_BYTES && least < shape.sub_bytes / KB * SMALL_RING_SUBS)
        shape.sub_bytes /= 2;
    shape.sub_bytes = (uint32_t)max_u64(shape.sub_bytes, settings_page_bytes(settings));
    shape.subs_per_cpu = buffer_subs_for(shape.sub_bytes, most);
    for (uint32_t cpu = 0; cpu < cpus; cpu++) {
        uint32_t subs = buffer_subs_for(shape.sub_bytes, settings_ring_kb(settings, cpu));
        settings->cpu_buffer_kb[cpu] = subs == shape.subs_per_cpu ? 0 : subs * (shape.sub_bytes / KB);
    }
    settings->buffer_kb = buffer_valid(&shape) ? (uint64_t)shape.subs_per_cpu * shape.sub_bytes / KB : most;
    return shape;
}

static bool sizes_differ(const struct settings *a, const struct settings *b)
{
    return a->buffer_kb != b->buffer_kb || a->page_order != b->page_order ||
           memcmp(a->cpu_buffer_kb, b->cpu_buffer_kb, sizeof a->cpu_buffer_kb) != 0;
}

static struct buffer_place plan_buffer(const struct live_instance *instance, struct buffer_shape shape)
{
    struct buffer_place place = {.shape = shape, .clock = clock_plan_for(instance->settings.clock)};
    place.created = live_clock_point(instance->live, place.clock);
    return place;
}

static void store_buffers(struct live_instance *instance, struct buffer_set buffers)
{
    struct settings *settings = &instance->settings;
    /* Trail-wide, so that a process which lags cannot take a later instance's set for its own. */
    settings->buffer_set =
        FETCH_ADD(instance->live->trail.header->buffers_named, 1) % (SET_IS_DORMANT - 1) + 1;
    settings->last_buffer = buffers.count - 1;
    buffers.id = (uint16_t)settings->buffer_set;
    instance->buffers = buffers;
    for (uint32_t i = 0; i < BUFFER_SET_LIMIT; i++)
        settings->buffers[i] = i < buffers.count ? buffers.items[i].place : (struct buffer_place){0};
    live_instance_store(instance);
    live_instance_view(instance, false);
}

int live_instance_establish(struct live_instance *instance, bool all_at_once, struct error *error)
{
    struct live_trail *live = instance->live;
    /* Settings that never change need only the copy of version 1. */
    uint64_t skipped = live_is_changeable(live) ? 0 : TRAIL_SETTINGS_BYTES;
    uint64_t start = TRAIL_SETTINGS_OFFSET + 2 * TRAIL_SETTINGS_BYTES * instance->index;
    int failure =
        posix_fallocate(live->fd, (off_t)(start + skipped), (off_t)(2 * TRAIL_SETTINGS_BYTES - skipped));
    struct buffer_set buffers = {0};
    struct buffer_shape shape = round_sizes(&instance->settings, live_count_cpus());
    int result = failure ? live_fail_for_room(live, -failure, TRAIL_SETTINGS_BYTES, error)
                         : live_spans_create(live, &instance->settings, error);
    if (result == 0)
        result = add_buffers(instance, plan_buffer(instance, shape), all_at_once, &buffers, error);
    if (result < 0 || (result = live_hists_create(instance, error)) < 0) {
        unmap_buffers(&buffers);
        return result;
    }
    memset(&instance->head->excludes_cpus, 0,
           sizeof *instance->head - offsetof(struct instance_head, excludes_cpus));
    instance->head->on = true;
    store_buffers(instance, buffers);
    STORE(instance->head->buffer.word, 0);
    live_instance_settle(instance);
    return 0;
}

/*
 * Stops buffer swaps, and with `closes`, all writing. Returns the index of the trace buffer that was taking
 * records.
 */
static uint32_t hold_still(struct live_instance *instance, bool closes)
{
    union buffer_choice old;
    union buffer_choice new;
    do {
        new = old = instance_choice(instance->head);
        new.set = 0;
        new.serial = closes ? 0 : old.serial;
    } while (!COMPARE_EXCHANGE(instance->head->buffer.word, old.word, new.word));
    note_unsettled(instance->head, &instance->buffers, false);
    instance_update_cursors(instance->head, &instance->buffers);
    nanosleep(&(struct timespec){.tv_nsec = WRITERS_SETTLE_NS}, NULL);
    const struct trace_buffer *current = buffer_set_find(&instance->buffers, old.serial);
    return current ? (uint32_t)(current - instance->buffers.items) : 0;
}

static void move_buffer(struct live_trail *live, const struct trace_buffer *old,
                        const struct trace_buffer *buffer, struct ring_piece *piece)
{
    for (uint32_t stream = 0; stream < buffer->streams; stream++) {
        struct ring from = buffer_ring(old, stream);
        struct ring to = buffer_ring(buffer, stream);
        to.cursor->read_until = LOAD(from.cursor->read_until);
        /* Most of the pool has memory only once it has been needed. */
        if (ring_newest(&from) && !posix_fallocate(live->fd, (off_t)(buffer->place.offset + to.offset),
                                                   (off_t)to.sub_bytes * ring_usable_subs(&to)))
            ring_copy(&from, &to, piece);
    }
}

static int replace_buffers(struct live_instance *instance, struct buffer_shape shape, bool has_new_clock,
                           struct error *error)
{
    /* First, since a lack of memory must not end the work while the old buffers are closed to writers. */
    AUTO_FREE struct ring_piece *piece = allocate_zeroed(1, sizeof *piece);
    struct buffer_set old = instance->buffers;
    struct buffer_set buffers = {0};
    struct buffer_place place = plan_buffer(instance, shape);
    place.created = has_new_clock ? place.created : instance->buffer.place.created;
    int result = add_buffers(instance, place, true, &buffers, error);
    if (result < 0)
        return result;
    uint32_t current = hold_still(instance, true);
    for (uint32_t i = 0; !has_new_clock && i < min_u64(buffers.count, old.count); i++)
        move_buffer(instance->live, &old.items[(current + i) % old.count], &buffers.items[i], piece);
    if (has_new_clock && instance->index == TOP_INSTANCE)
        call_counters_clear(&instance->live->trail);
    if (has_new_clock) {
        instance->head->dropped_seen = LOAD(instance->head->dropped);
        instance->settings.thresh_ticks = instance->settings.rate.ticks_per_ns = 0;
        instance->head->swapped_at = instance->head->switches = 0;
        memset(instance->head->max_latency, 0, sizeof instance->head->max_latency);
    }
    store_buffers(instance, buffers);
    unmap_buffers(&old);
    live_instance_settle(instance);
    return 0;
}

/*
 * The spare trace buffer keeps its place in the file, so processes need not map it again when it is refilled.
 */
static const struct trace_buffer *empty_spare_buffer(struct live_instance *instance)
{
    const struct trace_buffer *spare =
        &instance->buffers.items[(hold_still(instance, false) + 1) % instance->buffers.count];
    const struct buffer_shape *shape = &spare->place.shape;
    FETCH_ADD(instance->head->dropped, buffer_dropped(spare));
    for (uint32_t stream = 0; stream < spare->streams; stream++)
        *buffer_cursor(spare, stream) = (struct stream_cursor){.closed = UINT64_C(1) << COMMIT_CLOSED_SHIFT};
    live_free_extent(instance->live, spare->place.offset + buffer_bytes(shape, 0),
                     buffer_bytes(shape, spare->streams) - buffer_bytes(shape, 0));
    return spare;
}

static int refill_spare_buffer(struct live_instance *instance, struct error *error)
{
    struct live_trail *live = instance->live;
    const struct trace_buffer *spare = empty_spare_buffer(instance);
    const struct buffer_shape *shape = &spare->place.shape;
    uint64_t pool_start = buffer_bytes(shape, buffer_ready_streams(shape));
    uint64_t pool_bytes =
        LOAD(live->trail.header->needs_pool) ? buffer_bytes(shape, spare->streams) - pool_start : 0;
    uint64_t size = ready_bytes(shape, &instance->settings) + pool_bytes;
    int result =
        live_has_room(live, size) ? growth_begin_buffer(spare, live->fd, &instance->settings, true) : -ENOSPC;
    if (result == 0 && pool_bytes)
        result = -posix_fallocate(live->fd, (off_t)(spare->place.offset + pool_start), (off_t)pool_bytes);
    return result < 0 ? live_fail_for_room(live, result, size, error) : 0;
}

int live_instance_store_with_buffers(struct live_instance *instance, const struct settings *before,
                                     struct error *error)
{
    struct settings *settings = &instance->settings;
    struct buffer_set buffers = instance->buffers;
    struct buffer_shape shape = sizes_differ(settings, before)
                                    ? round_sizes(settings, settings->buffer.shape.cpus)
                                    : settings->buffer.shape;
    if (settings->clock != before->clock || sizes_differ(settings, before))
        return replace_buffers(instance, shape, settings->clock != before->clock, error);
    int result = 0;
    if (settings->spare_buffers >= buffers.count) {
        if ((result = add_buffers(instance, settings->buffer, true, &buffers, error)) == 0)
            store_buffers(instance, buffers);
        return result;
    }
    if (settings->spare_buffers > before->spare_buffers)
        result = refill_spare_buffer(instance, error);
    if (result == 0)
        live_instance_store(instance);
    if (settings->spare_buffers < before->spare_buffers)
        empty_spare_buffer(instance);
    return result;
}

void live_instance_settle(struct live_instance *instance)
{
    struct instance_head *head = instance->head;
    const struct buffer_set *buffers = &instance->buffers;
    for (struct buffer_place *place = head->unsettled; place < head->unsettled + COUNT_OF(head->unsettled);
         place++) {
        if (place->serial && !buffer_set_find(buffers, place->serial))
            free_place(instance->live, *place);
        place->serial = 0;
    }
    /* No process can swap buffers while `choice.set` differs from its own id, so a plain store is safe. */
    union buffer_choice choice = instance_choice(head);
    uint16_t set = buffers->id | (instance->settings.spare_buffers ? 0 : SET_IS_DORMANT);
    if (choice.set != set) {
        choice.serial =
            buffer_set_find(buffers, choice.serial) ? choice.serial : buffers->items[0].place.serial;
        choice.set = set;
        STORE_RELEASE(head->buffer.word, choice.word);
    }
    instance_update_cursors(head, buffers);
}

void live_instance_remove(struct live_instance *instance)
{
    STORE(instance->head->on, false);
    hold_still(instance, true);
    instance->settings.buffer.serial = 0;
    instance->settings.name[0] = '\0';
    live_instance_store(instance);
    for (uint32_t i = 0; i < instance->buffers.count; i++)
        free_place(instance->live, instance->buffers.items[i].place);
    unmap_buffers(&instance->buffers);
    live_hists_free(instance->live, &instance->settings, NULL);
}
