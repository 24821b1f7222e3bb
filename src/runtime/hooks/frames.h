/*
 * A thread's shadow stack can go stale: longjmp and some unwinders leave calls without passing a hook. Each
 * hook compares its stack pointer with the stored ones, and records the calls that it finds dead as
 * abandoned. But first it makes sure that they are the calls of the stack that it runs on
 * (coroutine/switches.h).
 *
 * A call whose return address must stay as it is (return_address.h) ends in the same way, but is recorded as
 * inferred. While it is the innermost, every hook and event comes here to check whether it is over.
 *
 * A frame is pushed before its entry is recorded and popped after its exit is, so a signal handler in between
 * finds a whole stack. The handler's sync record may then count one call more than the records show, so
 * readers go by the records.
 */
#pragma once

#include "runtime/hooks/graph.h"
#include "runtime/hooks/writer.h"

#define FRAME_NO_ENTRY (FRAME_HIDDEN | FRAME_UNANNOUNCED | FRAME_SILENT)

static inline struct writer_state *graph_writer(struct thread *thread)
{
    return &thread->writers[thread->mode.instance];
}

static inline uint64_t graph_now(const struct thread *thread)
{
    return writer_now(thread, thread->mode.instance);
}

void frame_record(struct thread *thread, struct pending_record pending);
/*
 * Records the end of the stored frame at `depth` - 1, and pops it together with any frames above it.
 * `returned` has the call's result, and is NULL if the call has not returned.
 */
void frame_end(struct thread *thread, uint32_t depth, uint8_t type, const struct hooked_call *returned);

static inline void frame_close(struct thread *thread, uint32_t depth, uint8_t type)
{
    frame_end(thread, depth, type, NULL);
}

/* Ends a call beyond the shadow stack, of which only the depth is known. */
void frame_close_unstored(struct thread *thread, uint32_t depth);
void frames_abandon_down_to(struct thread *thread, uint32_t depth);

/* Marks the frames of a tail chain, from the one at `depth` - 1 outwards. */
void frames_infer_ends(struct thread *thread, uint32_t depth, uintptr_t stack_pointer);

/* Whether the frame at `index` has the return address. An assembly hook may have taken a stub's for the true
 * one. */
bool frame_has_return_address(const struct thread *thread, uint32_t index, uintptr_t address);
/*
 * The depth at which the call that returns through `stack_pointer` is the top one; 0 if it is not stored. The
 * return address is 0 if it is not known. A call whose end is inferred may have returned long ago.
 */
uint32_t frames_find(const struct thread *thread, uintptr_t stack_pointer, uintptr_t return_address);
/* As frames_find(), on whichever stack the call is. */
uint32_t frames_follow_to(struct thread *thread, uintptr_t stack_pointer, uintptr_t return_address);

/* Ends the calls that an exception has left on its way to the frame with this stack pointer. */
void frames_end_unwound(struct thread *thread, uintptr_t stack_pointer);
