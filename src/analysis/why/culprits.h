/* Finds what the threads that held up the slow calls were doing, and who held up those in turn. */
#pragma once

#include "analysis/why/causes.h"
#include "analysis/why/ledger.h"

void culprits_find(struct ledger_context *context, struct causes *causes);
