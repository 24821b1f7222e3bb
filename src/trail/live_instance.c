#include "trail/live_instance.h"

#include "base/memory.h"
#include "trail/growth.h"
#include "trail/ring_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* A writer that has passed the gate is done in nanoseconds, unless it is preempted, which restarts it. */
#define WRITERS_SETTLE_NS (200 * NS_PER_US)

struct live_instance *live_instance_draft(struct live_trail *live, unsigned index,
                                          const struct settings *settings)
{
    struct live_instance *instance = allocate_zeroed(1, sizeof *instance);
    instance->live = live;
    instance->index = index;
    instance->head = &live->trail.header->instances[index];
    if (settings)
        settings_copy(&instance->settings, settings);
    return instance;
}

int live_instance_open(struct live_trail *live, unsigned index, struct live_instance **instance,
                       struct error *error)
{
    struct live_instance *opened = live_instance_draft(live, index, NULL);
    opened->version = trail_read_settings(&live->trail, index, &opened->settings);
    if (bank_map(&opened->bank, &live->trail, live->fd, opened->settings.bank, true)) {
        *instance = opened;
        return 0;
    }
    bool is_gone = index != TOP_INSTANCE && !opened->settings.bank.serial;
    live_instance_close(opened);
    return is_gone ? FAIL(error, ENOENT, "the instance has been removed") : live_fail_for_damage(live, error);
}

void live_instance_close(struct live_instance *instance)
{
    if (instance)
        bank_unmap(&instance->bank);
    free(instance);
}

void live_instance_store(struct live_instance *instance)
{
    uint32_t version = LOAD(instance->head->version) + 1;
    version += version ? 0 : 2;
    STORE(instance->live->trail.header->is_unannounced, true);
    settings_copy(trail_settings(&instance->live->trail, instance->index, version), &instance->settings);
    STORE_RELEASE(instance->head->version, instance->version = version);
}

int64_t live_add_extent(struct live_trail *live, uint64_t size)
{
    struct stat status;
    if (fstat(live->fd, &status) < 0)
        return -errno;
    uint64_t offset = round_up((uint64_t)status.st_size, SUB_BUFFER_MAX_BYTES);
    if (!range_fits(offset, size, TRAIL_MAX_BYTES))
        return -EFBIG;
    return ftruncate(live->fd, (off_t)(offset + size)) < 0 ? -errno : (int64_t)offset;
}

void live_free_extent(struct live_trail *live, uint64_t offset, uint64_t size)
{
    fallocate(live->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)size);
}

/* A process that has not caught up still reads its CPU's cursor, so those keep their memory. */
static void free_place(struct live_trail *live, struct bank_place place)
{
    uint64_t kept = round_up(place.shape.cpus * sizeof(struct stream_cursor), PAGE_BYTES);
    if (bank_valid(&place.shape) && place.offset >= TRAIL_EXTENTS_OFFSET)
        live_free_extent(live, place.offset + kept,
                         bank_bytes(&place.shape, bank_streams(&place.shape)) - kept);
}

static void free_bank(struct live_trail *live, struct bank *bank)
{
    free_place(live, bank->place);
    bank_unmap(bank);
}

/* Filling a tmpfs only to find it too small would starve everyone else meanwhile. */
static bool has_room(const struct live_trail *live, uint64_t bytes)
{
    struct statvfs status;
    return fstatvfs(live->fd, &status) < 0 || !status.f_blocks ||
           (uint64_t)status.f_bavail * status.f_frsize >= bytes;
}

static int make_bank(struct live_instance *instance, bool all_at_once, struct bank *bank, struct error *error)
{
    struct live_trail *live = instance->live;
    uint32_t cpus = instance->bank.bytes ? instance->bank.place.shape.cpus : live_count_cpus();
    struct bank_place place = {.shape = bank_shape_for(cpus, instance->settings.buffer_kb)};
    if (!bank_valid(&place.shape))
        return FAIL(error, ENOMEM,
                    "%" PRIu64
                    " KB for each of %u CPUs and the pool passes the cap of %zu MB on ring memory; "
                    "choose a smaller size (-b)",
                    instance->settings.buffer_kb, cpus, BANK_MAX_BYTES / MB);
    uint64_t needed = bank_bytes(&place.shape, bank_ready_streams(&place.shape));
    int64_t offset = all_at_once && !has_room(live, needed)
                         ? -ENOSPC
                         : live_add_extent(live, bank_bytes(&place.shape, bank_streams(&place.shape)));
    place.offset = (uint64_t)offset;
    place.serial = FETCH_ADD(live->trail.header->banks_named, 1) + 1;
    place.clock = clock_plan_for(instance->settings.clock);
    place.created = clock_point_now(place.clock);
    if (offset >= 0) {
        instance->head->unsettled[0] = instance->bank.place;
        instance->head->unsettled[1] = place;
    }
    int result = offset < 0 ? (int)offset : bank_map(bank, &live->trail, live->fd, place, true) ? 0 : -ENOMEM;
    if (result == 0 && (result = growth_begin_bank(bank, live->fd, all_at_once)) < 0)
        free_bank(live, bank);
    return result < 0 ? live_fail_for_room(live, result, needed, error) : 0;
}

static void adopt_bank(struct live_instance *instance, struct bank bank)
{
    struct settings *settings = &instance->settings;
    instance->bank = bank;
    settings->bank = bank.place;
    settings->buffer_kb = (uint64_t)bank.place.shape.sub_bytes * bank.place.shape.subs_per_cpu / KB;
    settings->thresh_ticks = clock_ticks_in(bank.place.clock, settings->thresh_ns);
    live_instance_store(instance);
    STORE_RELEASE(instance->head->bank, bank.place.serial);
    instance_update_cursors(instance->head, &bank);
}

int live_instance_establish(struct live_instance *instance, bool all_at_once, struct error *error)
{
    struct live_trail *live = instance->live;
    /* Settings that never change need only the copy of version 1. */
    uint64_t skipped = live_is_changeable(live) ? 0 : TRAIL_SETTINGS_BYTES;
    uint64_t start = TRAIL_SETTINGS_OFFSET + 2 * TRAIL_SETTINGS_BYTES * instance->index;
    int failure =
        posix_fallocate(live->fd, (off_t)(start + skipped), (off_t)(2 * TRAIL_SETTINGS_BYTES - skipped));
    struct bank bank;
    int result = failure ? live_fail_for_room(live, -failure, TRAIL_SETTINGS_BYTES, error)
                         : make_bank(instance, all_at_once, &bank, error);
    if (result < 0)
        return result;
    memset(&instance->head->excludes_cpus, 0,
           sizeof *instance->head - offsetof(struct instance_head, excludes_cpus));
    instance->head->on = true;
    adopt_bank(instance, bank);
    return 0;
}

static void close_bank(struct live_instance *instance)
{
    STORE_RELEASE(instance->head->bank, 0);
    instance_update_cursors(instance->head, &instance->bank);
    nanosleep(&(struct timespec){.tv_nsec = WRITERS_SETTLE_NS}, NULL);
}

/* Each sub-buffer that is unread and fits becomes one of the new ring's. The counts go on, so losses stay
 * exact. */
static void move_records(const struct ring *from, const struct ring *to, struct ring_piece *piece)
{
    struct stream_cursor *cursor = to->cursor;
    cursor->records_read = LOAD(from->cursor->records_read);
    cursor->records_cleared = LOAD(from->cursor->records_cleared);
    cursor->records_consumed = LOAD(from->cursor->records_consumed);
    cursor->dropped_cleared = LOAD(from->cursor->dropped_cleared);
    cursor->dropped = LOAD(from->cursor->dropped);
    uint64_t last = ring_newest(from);
    struct ring_reader reader = {
        .ring = *from, .finished = max_u64(LOAD(from->cursor->consumed), excess_over(last, to->sub_count))};
    for (uint64_t number = 1; number <= to->sub_count && ring_read(&reader, last, piece); number++) {
        uint64_t opening = ring_opening(to, number);
        struct sub_buffer *sub = ring_current(to, opening);
        /* Of one that is too large, the sync record alone stays, through which readers learn of the loss. */
        bool fits = sizeof *sub + piece->size < to->sub_bytes;
        uint32_t size = fits ? piece->size : sizeof(struct sync_record);
        memcpy(sub + 1, piece->bytes, size);
        cursor->commit = commit_advance(opening, (uint32_t)sizeof *sub + size, fits ? piece->records : 0);
        *sub = (struct sub_buffer){number, piece->first_record + (fits ? 0 : piece->records), cursor->commit};
    }
}

int live_instance_replace_bank(struct live_instance *instance, bool keeps_records, struct error *error)
{
    struct bank old = instance->bank;
    struct bank bank = {0};
    int result = make_bank(instance, true, &bank, error);
    if (result < 0)
        return result;
    close_bank(instance);
    if (keeps_records) {
        AUTO_FREE struct ring_piece *piece = allocate_zeroed(1, sizeof *piece);
        bank.place.created = old.place.created;
        for (uint32_t stream = 0; stream < bank.streams; stream++) {
            struct ring from = bank_ring(&old, stream);
            struct ring to = bank_ring(&bank, stream);
            /* Most of the pool has memory only once it has been needed. */
            if (ring_newest(&from) &&
                !posix_fallocate(instance->live->fd, (off_t)(bank.place.offset + to.offset),
                                 (off_t)to.sub_bytes * to.sub_count))
                move_records(&from, &to, piece);
        }
    } else {
        memset(instance->head->read_until, 0, sizeof instance->head->read_until);
        instance->head->dropped_seen = LOAD(instance->head->dropped);
    }
    adopt_bank(instance, bank);
    bank_unmap(&old);
    live_instance_settle(instance);
    return 0;
}

void live_instance_settle(struct live_instance *instance)
{
    struct instance_head *head = instance->head;
    for (struct bank_place *place = head->unsettled; place < head->unsettled + COUNT_OF(head->unsettled);
         place++) {
        if (place->serial && place->serial != instance->bank.place.serial)
            free_place(instance->live, *place);
        place->serial = 0;
    }
    if (LOAD(head->bank) != instance->bank.place.serial && live_is_changeable(instance->live))
        STORE_RELEASE(head->bank, instance->bank.place.serial);
    instance_update_cursors(head, &instance->bank);
}

void live_instance_remove(struct live_instance *instance)
{
    STORE(instance->head->on, false);
    close_bank(instance);
    instance->settings.bank.serial = 0;
    instance->settings.name[0] = '\0';
    live_instance_store(instance);
    free_bank(instance->live, &instance->bank);
}

void live_instance_switch(struct live_instance *instance, bool on)
{
    STORE(instance->head->on, on);
    instance_update_cursors(instance->head, &instance->bank);
}

void live_instance_retire(struct live_instance *instance)
{
    live_instance_switch(instance, false);
    STORE_RELEASE(instance->head->bank, 0);
}

uint64_t live_instance_now(const struct live_instance *instance)
{
    struct clock_plan clock = instance->bank.place.clock;
    if (clock.source == TICKS_COUNTER)
        return LOAD(instance->head->counter_clock) + 1;
    return clock.source == TICKS_CPU ? cpu_ticks() : clock_ns(clock.posix_clock);
}

uint64_t live_instance_dropped(const struct live_instance *instance)
{
    uint64_t dropped = LOAD(instance->head->dropped);
    for (uint32_t stream = 0; stream < instance->bank.streams; stream++)
        dropped += LOAD(bank_cursor(&instance->bank, stream)->dropped);
    return dropped;
}

void live_instance_clear(struct live_instance *instance, uint32_t cpu)
{
    bool all = cpu == ALL_CPUS;
    for (uint32_t stream = 0; stream < instance->bank.streams; stream++) {
        if (!all && stream != cpu)
            continue;
        struct ring ring = bank_ring(&instance->bank, stream);
        uint64_t newest;
        uint64_t records = ring_count(&ring, &newest);
        STORE(ring.cursor->records_read, records);
        STORE(ring.cursor->records_cleared, records);
        STORE(ring.cursor->dropped_cleared, LOAD(ring.cursor->dropped));
        STORE(ring.cursor->records_consumed, 0);
        STORE_RELEASE(ring.cursor->consumed, excess_over(newest, 1));
    }
    uint64_t now = live_instance_now(instance);
    for (uint32_t each = 0; each <= instance->bank.place.shape.cpus; each++)
        if (all || each == cpu)
            STORE(instance->head->read_until[each], now);
    if (all)
        STORE(instance->head->dropped_seen, live_instance_dropped(instance));
}
