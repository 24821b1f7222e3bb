/*
 * The runtime's code that has to be in assembly, because it runs in the middle of the program's calls. See
 * arch/arch.h. All of it needs unwind rules. Besides what is declared here, a port defines:
 *
 * - `stub_code` (runtime/hooks/stubs.h): STUB_COUNT stubs. A function returns to one, which then does what
 *   hook_exit() does, and goes on to the return address in its struct stub. An exception must be able to pass
 * a stub, and calls graph_leave() then.
 * - `signal_thunks` (runtime/interpose/signals.h): THUNK_COUNT signal handlers. Each calls signal_deliver(),
 *   and jumps to the result with the stack and the arguments as the kernel left them.
 * - A function NAME for each wrapper_NAME in src/runtime. It calls wrapper_NAME with its struct hooked_call
 *   and an array of its argument registers, and jumps to the result with its arguments and its stack
 * unchanged.
 * - vfork(), which keeps its return address through wrapper_before_vfork() and wrapper_after_vfork().
 */
#pragma once

#include "arch/arch.h"

#ifndef __ASSEMBLER__

#include "arch/call.h"

#include <ftrail/abi.h>
#include <sys/ucontext.h>

PORT_NUMBER(STUB_CODE_BYTES);    /* the distance from one stub to the next, a power of two */
PORT_NUMBER(STUB_RETURN_OFFSET); /* where in a stub a function returns to */
PORT_NUMBER(
    STUB_HOOK_RETURN_OFFSET); /* the return address that graph_return() sees, if a stub has called it */
PORT_NUMBER(THUNK_BYTES);     /* the distance from one signal thunk to the next */

/*
 * Trampolines reach the hooks through slots (arch/trampoline.h), and C never calls them. Each leaves all of
 * the program's registers but the flags unchanged. The entry hooks come first.
 */

/* Calls function_enter(). If that returns an address, it goes on there in place of the function. */
void hook_general(void);
/*
 * The fast paths: for function_graph, for the same without the clock or with a threshold, for the tracer
 * function, and for LEVEL_COUNTED without a graph filter. Each falls back on hook_general() for any case that
 * it does not handle, so a new port may begin by always doing that. The same goes for each of their
 * lanes (runtime/hooks/lanes.h).
 */
void hook_graph(void);
void hook_untimed(void);
void hook_threshold(void);
void hook_function(void);
void hook_counted(void);
/* The same for a site with `values` that are all in registers (runtime/values/plan.h). */
void hook_graph_values(void);
void hook_threshold_values(void);
void hook_function_values(void);
/* For a budget. Each adds one to the site's `calls`, and then does what the hook of its name does. */
void hook_general_metered(void);
void hook_graph_metered(void);
void hook_untimed_metered(void);
void hook_threshold_metered(void);
void hook_function_metered(void);
void hook_graph_values_metered(void);
void hook_threshold_values_metered(void);
void hook_function_values_metered(void);
/* Goes on at the site's `diverted_to`, in place of the function. */
void hook_divert(void);
void hook_nothing(void);

/* Does what graph_return() does, or calls it, and returns from the function. */
void hook_exit(void);
/* The same if the stack pointer is within `lingering_calls` (runtime/patch/state.h), or else only returns. */
void hook_lingering_exit(void);
/* Only returns from the function. */
void hook_return(void);
/* Does what graph_watch_return() does for a tail call, or calls it. */
void hook_tail_call(void);
/* Calls graph_land(). */
void hook_landing(void);
/* Calls usdt_fire() with its slot and the program's registers. It preserves the flags too. */
void hook_usdt(void);

/* The fast paths of an event, for the top instance and for any. They fall back on event_write_slowly(). */
ftrail_writer arch_write_event;
void arch_write_event_to(const struct ftrail_site *site, void *record, size_t size, unsigned instance);

/*
 * A CPU's *tag* is a number that differs between CPUs, and that a hook can read without rseq or a call. It
 * need not be the number that the kernel gives the CPU. The first is for the join, and returns whether the
 * second may be used.
 */
bool arch_learn_cpu_tags(void);
uint32_t arch_cpu_tag(void);

/* The stack pointer that a context will run with. */
uintptr_t arch_context_stack_pointer(const ucontext_t *context);

/* Finds out how libc stores the stack pointer in a jmp_buf. It is called when the process joins a trail. */
void arch_learn_jump_buffers(void);
/* The stack pointer that a jmp_buf holds, or 0 if libc's buffers cannot be read. */
uintptr_t arch_jump_stack_pointer(const long *buffer);

#endif
