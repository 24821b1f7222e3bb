/*
 * Keeps the open calls of suspended stacks, so that any thread of the process can resume them. Such a stack
 * is *parked*, and a *ticket* is the handle of its calls.
 */
#pragma once

#include "runtime/core/thread.h"

/*
 * Maps the memory at its first call. If this fails, the functions that
 * take or return tickets must not be called.
 */
int parking_reserve(void);
bool parking_is_reserved(void);
/* False only if no call of the function has ever been parked. */
bool parking_may_hold(uint32_t function);

/*
 * Copies the thread's stack state and its stored calls. `position` is the lowest address that the stack was
 * known to use, and `context` where the program has saved it, or 0. Returns a ticket, or 0 if there is no
 * room.
 */
uint32_t parking_store(const struct thread *thread, uintptr_t position, uintptr_t context);
/* Puts the calls back on a thread's empty shadow stack, and frees the ticket. */
void parking_restore(struct thread *thread, uint32_t ticket);
void parking_discard(uint32_t ticket);

/* Lets any thread find the ticket by an address on its stack. Returns -ENOSPC if there is no room. */
int parking_publish(uint32_t ticket);

struct parked_match {
    uint32_t ticket; /* 0 if none was found */
    uintptr_t position;
    /* The stack pointers of its stored calls. */
    uintptr_t innermost;
    uintptr_t outermost;
    bool has_context; /* it was saved in the context that was asked for */
    uint64_t *place;
};

/* The routine that switches stacks saves at most this much beside the place at which it was called. */
#define SWITCH_FRAME_BYTES 128

/* Whether a switch to `address` resumes the stack at the very place where it was left. */
static inline bool parked_was_left_at(const struct parked_match *match, uintptr_t address)
{
    return address - match->position + SWITCH_FRAME_BYTES <= 2 * SWITCH_FRAME_BYTES;
}

/*
 * Finds the published stack that was saved in `context`, which may be 0. Failing that, it finds the one that
 * was left at `address`, or whose calls lie around that, or the nearest one above it.
 */
struct parked_match parking_find(uintptr_t address, uintptr_t context);
/* Makes the ticket the caller's. False if another thread has taken it. */
bool parking_claim(const struct parked_match *match);

/* For a stored frame with FRAME_WAS_SUSPENDED: for how long in all, in ticks. */
uint64_t parking_time_suspended(const struct thread *thread, uint32_t index);
