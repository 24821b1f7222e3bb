/* Makes, replaces and frees an instance's banks. */
#include "base/memory.h"
#include "ring/ring_reader.h"
#include "shm/growth.h"
#include "shm/live_instance.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* A writer that has passed the gate is done in nanoseconds, unless it is preempted, which restarts it. */
#define WRITERS_SETTLE_NS (200 * NS_PER_US)
/* Added to the id of a set whose spare bank has no memory, so that nobody takes a snapshot. */
#define SET_IS_DORMANT 0x8000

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

static void unmap_banks(struct bank_set *banks)
{
    while (banks->count)
        bank_unmap(&banks->items[--banks->count]);
}

/* Filling a tmpfs only to find it too small would starve everyone else meanwhile. */
static bool has_room(const struct live_trail *live, uint64_t bytes)
{
    struct statvfs status;
    return fstatvfs(live->fd, &status) < 0 || !status.f_blocks ||
           (uint64_t)status.f_bavail * status.f_frsize >= bytes;
}

/* live_instance_settle() frees those of them that the settings do not have. */
static void note_unsettled(struct instance_head *head, const struct bank_set *banks, bool are_new)
{
    for (uint32_t i = 0; i < banks->count; i++)
        head->unsettled[(are_new ? BANK_SET_LIMIT : 0) + i] = banks->items[i].place;
}

/* Adds banks like `place` to the set, until it has as many as the settings ask for. */
static int add_banks(struct live_instance *instance, struct bank_place place, bool all_at_once,
                     struct bank_set *banks, struct error *error)
{
    struct live_trail *live = instance->live;
    if (!bank_valid(&place.shape))
        return FAIL(error, ENOMEM,
                    "%" PRIu64
                    " KB for each of %u CPUs and the pool passes the cap of %zu MB on ring memory; "
                    "choose a smaller size (-b)",
                    instance->settings.buffer_kb, place.shape.cpus, BANK_MAX_BYTES / MB);
    uint32_t first = banks->count;
    uint32_t wanted = instance->settings.spare_banks + 1;
    uint64_t needed = (wanted - first) * bank_bytes(&place.shape, bank_ready_streams(&place.shape));
    int result = all_at_once && !has_room(live, needed) ? -ENOSPC : 0;
    while (result == 0 && banks->count < wanted) {
        int64_t offset = live_add_extent(live, bank_bytes(&place.shape, bank_streams(&place.shape)));
        place.offset = (uint64_t)offset;
        place.serial = FETCH_ADD(live->trail.header->banks_named, 1) + 1;
        struct bank *bank = &banks->items[banks->count];
        result = offset < 0 ? (int)offset : bank_map(bank, &live->trail, live->fd, place, true) ? 0 : -ENOMEM;
        banks->count += result == 0;
        note_unsettled(instance->head, banks, true);
        result = result < 0 ? result : growth_begin_bank(bank, live->fd, all_at_once);
    }
    while (result < 0 && banks->count > first) {
        free_place(live, banks->items[--banks->count].place);
        bank_unmap(&banks->items[banks->count]);
    }
    return result < 0 ? live_fail_for_room(live, result, needed, error) : 0;
}

static struct bank_place plan_bank(const struct live_instance *instance, uint32_t cpus)
{
    struct bank_place place = {.shape = bank_shape_for(cpus, instance->settings.buffer_kb),
                               .clock = clock_plan_for(instance->settings.clock)};
    place.created = live_clock_point(instance->live, place.clock);
    return place;
}

static void store_banks(struct live_instance *instance, struct bank_set banks)
{
    struct settings *settings = &instance->settings;
    /* Trail-wide, so that a process which lags cannot take a later instance's set for its own. */
    settings->bank_set = FETCH_ADD(instance->live->trail.header->banks_named, 1) % (SET_IS_DORMANT - 1) + 1;
    settings->last_bank = banks.count - 1;
    banks.id = (uint16_t)settings->bank_set;
    instance->banks = banks;
    for (uint32_t i = 0; i < BANK_SET_LIMIT; i++)
        settings->banks[i] = i < banks.count ? banks.items[i].place : (struct bank_place){0};
    settings->buffer_kb = (uint64_t)settings->bank.shape.sub_bytes * settings->bank.shape.subs_per_cpu / KB;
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
    struct bank_set banks = {0};
    int result =
        failure ? live_fail_for_room(live, -failure, TRAIL_SETTINGS_BYTES, error)
                : add_banks(instance, plan_bank(instance, live_count_cpus()), all_at_once, &banks, error);
    if (result < 0)
        return result;
    memset(&instance->head->excludes_cpus, 0,
           sizeof *instance->head - offsetof(struct instance_head, excludes_cpus));
    instance->head->on = true;
    store_banks(instance, banks);
    STORE(instance->head->bank.word, 0);
    live_instance_settle(instance);
    return 0;
}

/* Stops snapshots, and with `closes`, all writing. Returns the index of the bank that was taking records. */
static uint32_t hold_still(struct live_instance *instance, bool closes)
{
    union bank_choice old;
    union bank_choice new;
    do {
        new = old = instance_choice(instance->head);
        new.set = 0;
        new.serial = closes ? 0 : old.serial;
    } while (!REPLACE_IF(instance->head->bank.word, old.word, new.word));
    note_unsettled(instance->head, &instance->banks, false);
    instance_update_cursors(instance->head, &instance->banks);
    nanosleep(&(struct timespec){.tv_nsec = WRITERS_SETTLE_NS}, NULL);
    const struct bank *current = bank_set_find(&instance->banks, old.serial);
    return current ? (uint32_t)(current - instance->banks.items) : 0;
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

static void move_bank(struct live_trail *live, const struct bank *old, const struct bank *bank)
{
    AUTO_FREE struct ring_piece *piece = allocate_zeroed(1, sizeof *piece);
    for (uint32_t stream = 0; stream < bank->streams; stream++) {
        struct ring from = bank_ring(old, stream);
        struct ring to = bank_ring(bank, stream);
        to.cursor->read_until = LOAD(from.cursor->read_until);
        /* Most of the pool has memory only once it has been needed. */
        if (ring_newest(&from) && !posix_fallocate(live->fd, (off_t)(bank->place.offset + to.offset),
                                                   (off_t)to.sub_bytes * to.sub_count))
            move_records(&from, &to, piece);
    }
}

static int replace_banks(struct live_instance *instance, bool has_new_clock, struct error *error)
{
    struct bank_set old = instance->banks;
    struct bank_set banks = {0};
    struct bank_place place = plan_bank(instance, instance->bank.place.shape.cpus);
    place.created = has_new_clock ? place.created : instance->bank.place.created;
    int result = add_banks(instance, place, true, &banks, error);
    if (result < 0)
        return result;
    uint32_t current = hold_still(instance, true);
    for (uint32_t i = 0; !has_new_clock && i < min_u64(banks.count, old.count); i++)
        move_bank(instance->live, &old.items[(current + i) % old.count], &banks.items[i]);
    if (has_new_clock) {
        instance->head->dropped_seen = LOAD(instance->head->dropped);
        instance->settings.thresh_ticks = instance->settings.rate.ticks_per_ns = 0;
        instance->head->turned_at = instance->head->switches = 0;
        memset(instance->head->longest, 0, sizeof instance->head->longest);
    }
    store_banks(instance, banks);
    unmap_banks(&old);
    live_instance_settle(instance);
    return 0;
}

/* It keeps its place, so that allocating and freeing it again and again costs the processes nothing. */
static const struct bank *empty_spare_bank(struct live_instance *instance)
{
    const struct bank *spare =
        &instance->banks.items[(hold_still(instance, false) + 1) % instance->banks.count];
    const struct bank_shape *shape = &spare->place.shape;
    FETCH_ADD(instance->head->dropped, bank_dropped(spare));
    for (uint32_t stream = 0; stream < spare->streams; stream++)
        *bank_cursor(spare, stream) = (struct stream_cursor){.closed = UINT64_C(1) << COMMIT_CLOSED_SHIFT};
    live_free_extent(instance->live, spare->place.offset + bank_bytes(shape, 0),
                     bank_bytes(shape, spare->streams) - bank_bytes(shape, 0));
    return spare;
}

static int refill_spare_bank(struct live_instance *instance, struct error *error)
{
    struct live_trail *live = instance->live;
    const struct bank *spare = empty_spare_bank(instance);
    const struct bank_shape *shape = &spare->place.shape;
    uint64_t size =
        bank_bytes(shape, LOAD(live->trail.header->needs_pool) ? spare->streams : bank_ready_streams(shape));
    int failure =
        has_room(live, size) ? posix_fallocate(live->fd, (off_t)spare->place.offset, (off_t)size) : ENOSPC;
    return failure ? live_fail_for_room(live, -failure, size, error) : 0;
}

int live_instance_store_with_banks(struct live_instance *instance, const struct settings *before,
                                   struct error *error)
{
    struct settings *settings = &instance->settings;
    struct bank_set banks = instance->banks;
    struct bank_shape shape = bank_shape_for(settings->bank.shape.cpus, settings->buffer_kb);
    if (settings->clock != before->clock || memcmp(&shape, &settings->bank.shape, sizeof shape) != 0)
        return replace_banks(instance, settings->clock != before->clock, error);
    settings->buffer_kb = before->buffer_kb;
    int result = 0;
    if (settings->spare_banks >= banks.count) {
        if ((result = add_banks(instance, settings->bank, true, &banks, error)) == 0)
            store_banks(instance, banks);
        return result;
    }
    if (settings->spare_banks > before->spare_banks)
        result = refill_spare_bank(instance, error);
    if (result == 0)
        live_instance_store(instance);
    if (settings->spare_banks < before->spare_banks)
        empty_spare_bank(instance);
    return result;
}

void live_instance_settle(struct live_instance *instance)
{
    struct instance_head *head = instance->head;
    const struct bank_set *banks = &instance->banks;
    for (struct bank_place *place = head->unsettled; place < head->unsettled + COUNT_OF(head->unsettled);
         place++) {
        if (place->serial && !bank_set_find(banks, place->serial))
            free_place(instance->live, *place);
        place->serial = 0;
    }
    /* No snapshot can move the word while its set is another. */
    union bank_choice choice = instance_choice(head);
    uint16_t set = banks->id | (instance->settings.spare_banks ? 0 : SET_IS_DORMANT);
    if (choice.set != set) {
        choice.serial = bank_set_find(banks, choice.serial) ? choice.serial : banks->items[0].place.serial;
        choice.set = set;
        STORE_RELEASE(head->bank.word, choice.word);
    }
    instance_update_cursors(head, banks);
}

void live_instance_remove(struct live_instance *instance)
{
    STORE(instance->head->on, false);
    hold_still(instance, true);
    instance->settings.bank.serial = 0;
    instance->settings.name[0] = '\0';
    live_instance_store(instance);
    for (uint32_t i = 0; i < instance->banks.count; i++)
        free_place(instance->live, instance->banks.items[i].place);
    unmap_banks(&instance->banks);
}
