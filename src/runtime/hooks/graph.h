/*
 * The function_graph tracer. The assembly hooks do its common cases themselves, and call these for the rest.
 */
#pragma once

/* A chain of tail calls nests this deep; after that, each call takes the place of the last. */
#define TAIL_CHAIN_MAX 16
/* Between two timed samples lie from 2 ** this many untimed calls, up to twice as many. */
#define SAMPLE_GAP_BITS 5

#ifndef __ASSEMBLER__

#include "arch/call.h"
#include "runtime/core/thread.h"
#include "runtime/hooks/site.h"

enum frame_use {
    USE_FOR_GRAPH,
    USE_FOR_TIMING, /* the call is not recorded, but the function profile, a trigger or a probe awaits its end
                     */
    USE_FOR_SECONDARY, /* the primary instance wants nothing of it */
};

/*
 * The shadow stack must be up to date for `call`, by switches_follow() and graph_end_dead_calls(). Returns
 * whether the call has got a stored frame.
 */
bool graph_enter(struct thread *thread, const struct site *site, struct hooked_call *call,
                 enum frame_use use);
/* Two of its steps, for a call that has no return address. The second needs room for the frame. */
uint16_t graph_frame_flags(const struct site *site, enum frame_use use);
void graph_open_frame(struct thread *thread, struct frame frame, uint32_t fingerprint);
/* Whether the call continues the one that has the top frame, or that has a stub. */
bool graph_is_tail_call(const struct thread *thread, const struct site *site, const struct hooked_call *call);
/* Whether the graph's filters admit a call of the site now. The shadow stack must be up to date, as above. */
bool graph_would_show(const struct thread *thread, const struct site *site);
/*
 * Sees to it that the open call will end, though no window will see it return: by a stub, or else by
 * inference. `site` is the call's own, or NULL.
 */
void graph_watch_return(struct hooked_call *call, const struct site *site);

/* Ends the call and its tail callers. It may have no frame, and nothing is recorded then. */
void graph_return(const struct hooked_call *call);
/* The same for a call whose stub is passed over, as by an exception. The calls within it end as well. */
void graph_leave(uintptr_t stack_pointer);
/* For an exception that an unwinder, running at `from`, will deliver to the frame with the stack pointer
 * `to`. */
void graph_unwind(uintptr_t from, uintptr_t to);
/* The same at the landing pad, whose stack pointer stands in for the call's. */
void graph_land(const struct hooked_call *call);

/*
 * Ends the calls that cannot be open at `stack_pointer`. A call with that very stack pointer stays open only
 * if `is_tail_call`. While thread_infers_an_end(), this must be called before any record is written.
 */
void graph_end_dead_calls(struct thread *thread, uintptr_t stack_pointer, bool is_tail_call);

/*
 * Brings the shadow stack up to date before a longjmp or a switch of stacks at `from`. Calls that have
 * already returned unseen end here, or they would count as abandoned or suspended by the jump.
 */
void graph_prepare_jump(struct thread *thread, uintptr_t from);

/* For longjmp, between two stack pointers. `to` is 0 if it is not known. */
void graph_jump(uintptr_t from, uintptr_t to);

/* For makecontext(). It notes a coroutine's stack if that is a local array within the thread's own stack. */
void graph_note_context_stack(uintptr_t start, size_t size);

/* Makes a run start now, so that readers learn what its sync record says. */
void graph_start_run(struct thread *thread);

void graph_abandon_all(struct thread *thread);

#endif
