/*
 * The reader's fast path. Nearly all of a large trace is *plain calls*: timed, exact, and entered and left by
 * short records of one run. A sink that only adds calls up can take them in batches, with no events.
 *
 * Nothing else can happen to a thread within a run, except what a collector has seen. So a batch goes on up
 * to the horizon, past the records of other threads. It stops at any other record. The calls that are then
 * open become ordinary ones, whose exits have their arguments, and the sink gets their EVENT_ENTRY before it
 * gets the batch.
 */
#pragma once

#include "read/calls.h"

#define PLAIN_MOST_OPEN 128
#define PLAIN_BATCH_CALLS 1024

/* The members are those of struct event. */
struct plain_call {
    uint64_t start;
    uint32_t function;
    uint32_t duration;
    uint32_t self;
    uint32_t overhead;
    uint32_t self_overhead;
};

ALWAYS_INLINE bool calls_want_values_of(const struct calls *calls, uint32_t function)
{
    const bool *wanted = calls->sink->wants_values_of;
    return wanted && function < calls->trace->symbols.id_limit && wanted[function];
}

/* Whether the stream's head, which is an entry, may start a batch. */
ALWAYS_INLINE bool plain_calls_may_start(const struct calls *calls, const struct thread_state *thread,
                                         const struct stream *stream)
{
    const struct call_stack *stack = &thread->stack;
    return calls->takes_plain_calls && !calls->estimates && !stream->head.is_untimed && !thread->flags &&
           !(stream->sync.flags & SYNC_BY_TID) && stack->last_time >= calls->from &&
           stream->head.time >= stack->last_time && !stack->name.word && !stack->doubted_until &&
           !stack->may_be_shared && stack->open.count < CALLS_MAX_OPEN - PLAIN_MOST_OPEN &&
           !(stream->head.has_values && calls_want_values_of(calls, stream->head.function));
}

/* Takes the stream's head, and as many more records as it can. */
void plain_calls_take(struct calls *calls, struct thread_state *thread, struct stream *stream);
