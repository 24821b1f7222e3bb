/* Lets a call of the library fail when memory runs out, where the command would exit. */
#pragma once

#include "base/base.h"

/*
 * Returns what `work` returns. If memory runs out, it may instead abandon the work at an allocation, release
 * all that the work holds, restore the signal mask, and return -ENOMEM.
 *
 * `work` may also run to its end although memory was refused, if it took that for another failure or could
 * do without. *was_refused is set in both cases.
 */
long recovery_run(long (*work)(void *context), void *context, bool *was_refused);
