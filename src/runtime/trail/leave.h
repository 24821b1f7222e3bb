/* Leaving a trail, so that the process is as it was, and can join another. */
#pragma once

#include "base/base.h"

/* Under the runtime's lock: notes a part of the trail that has been mapped. */
void leave_note_mapping(void *start, size_t size);

/*
 * Switches everything off, and restores the code. Returns how many jumps could not be removed without
 * stopping the threads. No lock may be held.
 */
size_t leave_stop_tracing(void);
/* Call when an attach has removed those jumps, or another trail has taken them over. */
void leave_forget_jumps(void);
/* After leave_stop_tracing(): gives the trail's memory back. */
void leave_trail(void);
/*
 * Frees the address ranges of trails that were left long ago. Call it only after a stop at which no thread
 * was inside the runtime.
 */
void leave_free_addresses(void);
