/* Fires the probes of a call. Safe in a hook; it makes a system call for each read of memory. */
#pragma once

#include "arch/call.h"
#include "runtime/core/thread.h"

/* Under the runtime's lock: makes the room in which arguments wait for a return. */
void fetch_prepare_arguments(void);

/* Both are for a hook's slow path, which has saved the registers of the call. */
void fetch_at_entry(struct thread *thread, uint32_t function, const struct hooked_call *hooked);
void fetch_at_return(struct thread *thread, const struct frame *frame, const struct hooked_call *hooked);
/* For a frame with FRAME_PROBED that has just been stored. */
void fetch_keep_arguments(const struct frame *frame, const struct hooked_call *hooked);

/* What is kept for a stored frame, to be copied along with it. NULL if nothing is. */
void *fetch_kept_arguments(const struct frame *frame, size_t *size);
