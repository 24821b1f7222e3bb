/* Keeps the hooks' cost within overhead_budget, by no longer tracing the functions that are called most. */
#pragma once

#include "base/base.h"

/*
 * Runs one round, on the control thread. Returns how many nanoseconds may pass before the next call, or 0 if
 * there is no budget.
 */
uint64_t budget_keep(void);
/* Under the runtime's lock, when the budget has changed: traces the dropped functions again. */
void budget_reset(void);
/* Under the runtime's lock. */
void budget_after_fork_in_parent(void);
