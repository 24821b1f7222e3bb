/* The flags with which "ftrail report" shows one call. */
#pragma once

#include "read/time_choice.h"

/* The two threads are those that began and ended it, which for a span may differ. The caller frees the text.
 */
char *flags_for_call(struct trace *trace, struct time_range range, uint32_t first_tid, uint32_t tid);
