/*
 * An optimiser that sees every caller drops a result that none of them uses, and debug information goes on
 * naming its type. This looks in the code for signs that the register `number` still carries it.
 */
#pragma once

#include "probe/code/callee.h"

bool result_is_kept(const struct callee *callee, unsigned number);

/* For a function without debug information: NULL, unless the code shows that RESULT_REGISTER does not hold
 * its result. */
const char *result_register_refusal(struct callee_file *file, uint64_t address);
