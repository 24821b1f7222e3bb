/* Writes the unwind tables of trampolines, row by row. */
#pragma once

#include "arch/trampoline.h"

/* The most that the tables take for one row; for one trampoline besides its rows; and once for the space. */
#define TABLES_ROW_BYTES 16
#define TABLES_TRAMPOLINE_BYTES 32
#define TABLES_FIXED_BYTES 64

struct unwind_row {
    /*
     * What to add to the program counter to get the return address of the call that the trampoline seems to
     * be. 0 where it stands for the function itself, and the stack has the function's own return address.
     */
    int64_t distance;
    int32_t pushed; /* how far the stack pointer has sunk since that call. It may have risen */
};

/* Call before the first row of each trampoline. */
void tables_begin_trampoline(struct trampoline_space *space);
/* The row holds from that offset in the space's code, which must never decrease. */
void tables_add_row(struct trampoline_space *space, size_t offset, struct unwind_row row);
