/* The function command `usage`: records what the kernel has counted for a thread, just inside a call. */
#pragma once

#include "runtime/core/thread.h"

/* Whether any of these timing triggers, as a bit for each slot, is that command. */
bool usage_is_among(uint64_t triggers);

/* Call after the entry of a frame with FRAME_TIMED has been recorded, and before its exit is. Safe in a hook.
 */
void usage_record(struct thread *thread, const struct frame *frame, bool is_exit);
