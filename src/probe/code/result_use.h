/*
 * An optimiser that sees every caller drops a result that none of them uses, and debug information goes on
 * naming its type. This looks in the code for signs that the register `number` still carries it.
 */
#pragma once

#include "probe/code/callee.h"

bool result_is_kept(const struct callee *callee, unsigned number);

/* What the code alone proves about a result. */
enum result_sign {
    SIGN_NONE,
    SIGN_INTEGER, /* or a pointer: a caller reads RESULT_REGISTER, or the function sets it for no other use */
    SIGN_REAL,
    SIGN_NO_INTEGER, /* the function never sets RESULT_REGISTER */
};

/* For a function without debug information. `is_shared_code` says that others may have been folded into it.
 */
enum result_sign result_sign_of(struct callee_file *file, uint64_t address, bool is_shared_code);
