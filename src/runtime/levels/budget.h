/* Keeps the hooks' cost within overhead_budget. For use under the runtime's lock. */
#pragma once

#include "runtime/levels/sample.h"

/* Opens the account. `parts` is the budget, in BUDGET_PARTS. */
void budget_begin(uint32_t parts);
/* The CPU time that the process has used since the last round. */
uint64_t budget_time_used(void);
/* `sample` is this round's, or NULL if none has been taken. Returns whether the next round should come soon.
 */
bool budget_round(uint32_t parts, const struct sample_size *sample);
