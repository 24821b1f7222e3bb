/*
 * Walks the calling thread's stack by its unwind tables, so frame pointers are not needed. It reads no
 * address before it knows that it can, and so makes a system call for each page that is not on the thread's
 * own stack.
 */
#pragma once

#include "runtime/core/thread.h"

/* Asks the kernel, by a system call. */
bool page_is_readable(uintptr_t address);

/* Is called for each frame, except for stubs and the runtime's own frames. Returning false ends the walk. */
typedef bool frame_visitor(void *context, uintptr_t return_address, uintptr_t stack_pointer);

/* Passes over the frames that lie wholly below the stack address `inner`, and over `skipped` more, and visits
 * the rest. Returns whether it came to the outermost frame.
 */
bool stack_walk(struct thread *thread, uintptr_t inner, unsigned skipped, frame_visitor *visit,
                void *context);
