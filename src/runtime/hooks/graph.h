/*
 * The function_graph tracer. The assembly hooks do its common cases themselves, and call these for the rest.
 */
#pragma once

/* A chain of tail calls nests this deep; after that, each call takes the place of the last. */
#define TAIL_CHAIN_MAX 16

#ifndef __ASSEMBLER__

#include "arch/call.h"
#include "runtime/core/thread.h"
#include "runtime/hooks/site.h"

/*
 * The shadow stack must be up to date for `call`, by switches_follow() and graph_end_dead_calls(). A `silent`
 * call is only timed, for the function profile or a trigger.
 */
uintptr_t graph_enter(struct thread *thread, const struct site *site, const struct hooked_call *call,
                      bool silent);
/* Whether the graph's filters admit a call of the site now. The shadow stack must be up to date, as above. */
bool graph_would_show(const struct thread *thread, const struct site *site);
/* `function` is that of the stub. Any calls that it has reached by tail calls end here too. */
void graph_return(uint32_t function, const struct hooked_call *call);
/* The same for a call that has no result, as when an exception ends it. */
void graph_leave(uint32_t function, uintptr_t stack_pointer);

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
