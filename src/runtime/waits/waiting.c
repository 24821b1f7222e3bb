/*
 * A wait has one record, at its end, and only if it was long enough to matter. A wake has a record only if
 * some thread is waiting for its object. For that, a waiter counts itself in a slot of a hash table, which
 * all of the trail's processes share. The slot also tells it whether it was the only waiter, in which case
 * the first wake is known to be the one that ended its wait.
 *
 * The table is only a hint. A collision, or a waiter that is cancelled or killed and so stays counted, causes
 * needless records, but never a wrong one.
 */
#include "runtime/waits/waiting.h"

#include "runtime/core/confinement.h"
#include "runtime/hooks/writer.h"

/* A system call that does not block is usually over in less, even if it sends a packet. */
#define SHORTEST_WAIT_NS (20 * NS_PER_US)

struct slot_place {
    union waiter_slot *slot;
    uint16_t tag;
};

static struct slot_place place_of(struct wait_object object)
{
    uint64_t owner = object.flags & WAIT_IS_SHARED ? 0 : LOAD(process.pid);
    /* A channel's reader is woken by a write or by a close. */
    uint64_t action = object.action == WAKE_CLOSE ? WAKE_WRITE : object.action;
    uint64_t hash = hash_mix(object.id ^ hash_mix(owner << 8 | action));
    return (struct slot_place){&runtime.trail.header->waiters.slots[hash >> (64 - WAITER_SLOT_BITS)],
                               (uint16_t)hash | 1};
}

static bool is_awaited(union waiter_slot slot, uint16_t tag)
{
    return slot.waiters && (slot.tag == tag || !slot.tag);
}

void waiter_enter(struct waiter *waiter, struct wait_object object, bool takes)
{
    struct slot_place place = place_of(object);
    union waiter_slot old;
    union waiter_slot new;
    do {
        new.word = old.word = LOAD(place.slot->word);
        new.tag = !old.waiters || old.tag == place.tag ? place.tag : 0;
        new.waiters += old.waiters < UINT16_MAX;
        new.takers += takes &&old.takers < UINT8_MAX;
        new.arrivals += takes;
    } while (!COMPARE_EXCHANGE(place.slot->word, old.word, new.word));
    *waiter = (struct waiter){place.slot, new, takes};
}

void waiter_leave(struct waiter *waiter, struct wait_record *record)
{
    union waiter_slot old;
    union waiter_slot new;
    do {
        new.word = old.word = LOAD(waiter->slot->word);
        new.waiters -= old.waiters > 0;
        /* A count that has reached its limit is no longer exact, and stays there until the last has left. */
        new.takers = new.waiters ? old.takers - (waiter->takes && old.takers && old.takers < UINT8_MAX) : 0;
    } while (!COMPARE_EXCHANGE(waiter->slot->word, old.word, new.word));
    if (!record)
        return;
    uint16_t wakes = old.wakes - waiter->seen.wakes;
    record->wakes = old.tag ? wakes : 0;
    /* The count of arrivals wraps. Each taker that went away satisfied needed a wake, so those bound it. */
    if (waiter->seen.takers == waiter->takes && old.arrivals == waiter->seen.arrivals && wakes < UINT8_MAX)
        record->flags |= WAIT_WAS_ALONE;
}

/* Returns whether the object has waiters. */
static bool count_in_slot(struct wait_object object, uint8_t arrivals, uint16_t wakes)
{
    struct slot_place place = place_of(object);
    union waiter_slot old;
    union waiter_slot new;
    do {
        new.word = old.word = LOAD(place.slot->word);
        if (!is_awaited(old, place.tag))
            return false;
        new.arrivals += arrivals;
        new.wakes += wakes;
    } while (!COMPARE_EXCHANGE(place.slot->word, old.word, new.word));
    return true;
}

void wait_note_taker(struct wait_object object)
{
    count_in_slot(object, 1, 0);
}

bool wait_has_waiters(struct wait_object object)
{
    struct slot_place place = place_of(object);
    return is_awaited((union waiter_slot){LOAD(place.slot->word)}, place.tag);
}

void wake_record(struct wait_object object)
{
    struct wake_record record = {.object = object.id, .action = object.action, .flags = object.flags};
    interpose_fire(BUILTIN_WAKE, &record, WAKE_RECORD_BYTES);
}

void wake_if_awaited(struct wait_object object)
{
    if (count_in_slot(object, 0, object.action != WAKE_CLOSE))
        wake_record(object);
}

/* 0 if the clock cannot be read. Without a vDSO that takes a system call, which a filter may forbid. */
static uint64_t now_ns(void)
{
    return LIKELY(loader.clock_gettime) || !confinement_is_likely() ? writer_monotonic_ns() : 0;
}

enum wait_outcome wait_outcome_of(long result)
{
    if (result >= 0)
        return OUTCOME_WOKEN;
    return errno == EINTR ? OUTCOME_INTERRUPTED : OUTCOME_UNWOKEN;
}

void wait_begin(struct timed_wait *wait, enum wait_call call, enum wait_kind kind)
{
    *wait = (struct timed_wait){.record = {.call = call, .kind = kind}, .signals_taken = tls.signals_taken};
    wait->start_ns = now_ns();
}

void wait_name(struct timed_wait *wait, struct wait_object object)
{
    wait->record.object = object.id;
    wait->record.action = object.action;
    wait->record.flags = object.flags;
}

void wait_watch(struct timed_wait *wait, struct wait_object object)
{
    wait_name(wait, object);
    waiter_enter(&wait->waiter, object, true);
}

void wait_end(struct timed_wait *wait, enum wait_outcome outcome)
{
    struct wait_record *record = &wait->record;
    if (wait->waiter.slot)
        waiter_leave(&wait->waiter, record);
    if (outcome != OUTCOME_WOKEN)
        record->action = WAKE_NONE;
    if (outcome == OUTCOME_INTERRUPTED && LOAD(tls.signals_taken) != wait->signals_taken) {
        wait_name(wait, wait_object_of_signals(UINT64_C(1) << (LOAD(tls.last_signal) - 1) % 64));
        record->flags |= WAIT_RAN_HANDLER;
        record->wakes = 0;
    }
    /* A reader must learn that this wait used up a wake, or it would give that wake to another waiter. */
    bool has_taken_wake =
        wait->waiter.slot && record->action && record->wakes && !(record->flags & WAIT_WAS_ALONE);
    record->wait_ns = wait->start_ns ? excess_over(now_ns(), wait->start_ns) : 0;
    if (record->wait_ns >= SHORTEST_WAIT_NS || wait->is_certain || has_taken_wake)
        interpose_fire(BUILTIN_WAIT_END, record, sizeof *record);
}
