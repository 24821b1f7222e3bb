/*
 * The runtime's code that has to be in assembly, because it runs in the middle of the program's calls. See
 * arch/arch.h. All of it needs unwind rules. Besides what is declared here, a port defines:
 *
 * - `stub_code` (runtime/hooks/stubs.h): STUB_COUNT stubs. Each calls the body that its struct stub names,
 *   with the stack as the function expects it. It then records the exit, or has graph_return() do that, and
 *   goes to the stub's return address. An exception must be able to pass a stub, and calls graph_leave()
 * then.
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

PORT_NUMBER(STUB_CODE_BYTES); /* the distance from one stub to the next, a power of two */
PORT_NUMBER(THUNK_BYTES);     /* the distance from one signal thunk to the next */

/*
 * The entry hooks. A trampoline jumps to one with a struct site, and nothing calls them. Each goes on to the
 * site's body, directly or through a stub, with all of the program's registers but the flags unchanged.
 */

/* Calls function_enter(), and goes on to the stub that it returns, or to the body if it returns 0. */
void hook_general(void);
/*
 * The fast paths: for function_graph, for the same with a threshold, and for the tracer function. Each falls
 * back on hook_general() for any case that it does not handle, so a new port may begin by always doing that.
 */
void hook_graph(void);
void hook_threshold(void);
void hook_function(void);
/* Adds one to the site's `calls`, and goes on to its `counted_hook`. */
void hook_counting(void);
/* Goes straight on to the body. */
void hook_nothing(void);

/* The fast path that writes an event to the top instance. It falls back on C in the same way. */
ftrail_writer arch_write_event;

/* How far a stub has lowered the stack pointer when it is at this offset in its code. */
size_t arch_stub_frame_bytes(size_t offset);

/* The stack pointer that a context will run with. */
uintptr_t arch_context_stack_pointer(const ucontext_t *context);

/* Finds out how libc stores the stack pointer in a jmp_buf. It is called when the process joins a trail. */
void arch_learn_jump_buffers(void);
/* The stack pointer that a jmp_buf holds, or 0 if libc's buffers cannot be read. */
uintptr_t arch_jump_stack_pointer(const long *buffer);

#endif
