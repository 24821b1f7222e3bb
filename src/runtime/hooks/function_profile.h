/* Adds calls to the totals that trace_stat shows, and flags the totals that they make inexact. */
#pragma once

#include "runtime/core/thread.h"

/*
 * For use under the runtime's lock. Maps what the options nograph-time and nosleep-time need, if one of them
 * is set. Returns 0 or -ENOMEM.
 */
int function_profile_prepare(const struct settings *settings);

/* For a thread that profiles, once the frame at `index` has been pushed. */
void function_profile_begin_call(const struct thread *thread, uint32_t index);
/* For a thread that profiles. `is_abandoned` says that the call's end was not seen, but found out later. */
void function_profile_end_call(const struct thread *thread, const struct frame *frame, bool is_abandoned);
/* For any thread, at the entry of a call beyond its shadow stack, whose end cannot be timed. */
void function_profile_count_unstored(const struct thread *thread, const struct frame *frame);
