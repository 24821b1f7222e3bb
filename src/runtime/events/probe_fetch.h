/* Fires the probes of a call. These are safe in a hook. */
#pragma once

#include "arch/call.h"
#include "runtime/core/thread.h"

/* Under the runtime's lock: maps the memory in which calls' arguments are kept for their return probes. */
void fetch_prepare_arguments(void);

/* Both are for a hook's slow path, which has saved the registers of the call. */
void fetch_at_entry(struct thread *thread, uint32_t function, const struct hooked_call *hooked);
void fetch_at_return(struct thread *thread, const struct frame *frame, const struct hooked_call *hooked);
/* For a frame with FRAME_PROBED that has just been stored. */
void fetch_keep_arguments(const struct frame *frame, const struct hooked_call *hooked);

/* The arguments that are kept for a stored frame, to be copied along with it. NULL if there are none. */
void *fetch_kept_arguments(const struct frame *frame, size_t *size);
