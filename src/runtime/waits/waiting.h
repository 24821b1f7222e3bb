/* Records the events of the system `wait`. All of this is safe in a signal handler, and keeps errno. */
#pragma once

#include "runtime/core/process.h"
#include "runtime/core/tls.h"
#include "runtime/interpose/interpose.h"
#include "shm/waiters.h"

struct wait_object {
    uint64_t id;
    uint8_t action; /* enum wake_action */
    uint8_t flags;  /* enum wait_flag */
};

/* A thread's request to have the wakes of one object recorded. */
struct waiter {
    union waiter_slot *slot; /* NULL if it has made none */
    union waiter_slot seen;
    bool takes;
};

struct timed_wait {
    struct wait_record record;
    struct waiter waiter;
    uint64_t start_ns;
    uint8_t signals_taken;
    bool is_certain; /* the call is known to block, so it is recorded however short it is */
};

enum wait_outcome {
    OUTCOME_WOKEN,
    OUTCOME_UNWOKEN, /* it failed or timed out */
    OUTCOME_INTERRUPTED,
};

/* A child on its parent's memory has other descriptors than the parent, and so is left out. */
static inline bool waits_are_on(void)
{
    return (interpose_is_on(BUILTIN_WAIT_END) || interpose_is_on(BUILTIN_WAKE)) && !tls.borrowers;
}

static inline struct wait_object wait_object_at(uintptr_t address, enum wake_action action, bool is_shared)
{
    return (struct wait_object){address, action, is_shared ? WAIT_IS_SHARED : 0};
}

static inline struct wait_object wait_object_of_signals(uint64_t signals)
{
    return wait_object_at(signal_object(LOAD(process.pid), signals), WAKE_SIGNAL, true);
}

/* For a function that fails with -1 and errno. */
enum wait_outcome wait_outcome_of(long result);

void wait_begin(struct timed_wait *wait, enum wait_call call, enum wait_kind kind);
/* Says what can end the wait. wait_watch() also asks for its wakes, and so comes before the call. */
void wait_name(struct timed_wait *wait, struct wait_object object);
void wait_watch(struct timed_wait *wait, struct wait_object object);
void wait_end(struct timed_wait *wait, enum wait_outcome outcome);

/* For a poll, which has several waiters. `record` is NULL unless this object has ended the wait. */
void waiter_enter(struct waiter *waiter, struct wait_object object, bool takes);
void waiter_leave(struct waiter *waiter, struct wait_record *record);

/* Tells the object's waiters, if it has any, that another thread has taken from it. */
void wait_note_taker(struct wait_object object);
bool wait_has_waiters(struct wait_object object);
void wake_if_awaited(struct wait_object object);
void wake_record(struct wait_object object);
