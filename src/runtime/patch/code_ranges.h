/* A short list of address ranges, which changes under the runtime's lock, and which hooks search without it.
 */
#pragma once

#include "base/base.h"

/* An entry is never freed. One with no size is free to be used again. */
struct code_range {
    struct code_range *next;
    uintptr_t start;
    size_t size; /* stored last, with a release that pairs with the acquire in code_ranges_find() */
    const void *data;
};

struct code_ranges {
    struct code_range *first; /* likewise */
};

/* Returns 0 or -ENOMEM. */
int code_ranges_add(struct code_ranges *ranges, uintptr_t start, size_t size, const void *data);
void code_ranges_remove(struct code_ranges *ranges, uintptr_t start);

/* The range that holds `address`, or NULL. */
const struct code_range *code_ranges_find(const struct code_ranges *ranges, uintptr_t address);
