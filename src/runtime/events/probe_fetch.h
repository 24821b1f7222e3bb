/* Fires the probes of a call. Safe in a hook; it makes a system call for each read of memory. */
#pragma once

#include "runtime/core/thread.h"

/* Under the runtime's lock: makes the room in which arguments wait for a return. */
void fetch_prepare_arguments(void);

/* Both are for a hook's slow path, which has saved the registers below the return slot. */
void fetch_at_entry(struct thread *thread, uint32_t function, const uintptr_t *return_slot);
void fetch_at_return(struct thread *thread, const struct frame *frame, const uintptr_t *return_slot);
/* For a frame with FRAME_PROBED that has just been stored. */
void fetch_keep_arguments(const struct frame *frame, const uintptr_t *return_slot);

/* What is kept for a stored frame, to be copied along with it. NULL if nothing is. */
void *fetch_kept_arguments(const struct frame *frame, size_t *size);
