/* Names the kernel's code for .sym and .sym-offset. A table is named when it is saved, as the next boot moves
 * that code. */
#pragma once

#include "base/memory.h"

#include <stdint.h>

struct kernel_symbol {
    uint64_t address;
    char *name;
};

/* Zeroed at first. The symbols are read when the first address is named. */
struct kernel_symbols {
    bool is_loaded;
    ARRAY(struct kernel_symbol) all;
};

void kernel_symbols_deinit(struct kernel_symbols *symbols);

/* NULL if the address is not the kernel's, or if the kernel hides its addresses. The caller frees the result.
 */
char *kernel_symbols_name(struct kernel_symbols *symbols, uint64_t address, bool with_offset);
