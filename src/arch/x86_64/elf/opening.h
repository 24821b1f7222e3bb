/* The decoded instructions at the start of a window. */
#pragma once

#include "arch/relocation.h"
#include "base/cursor.h"

struct opening {
    uint64_t address;
    size_t count;
    uint8_t offsets[RELOCATED_MAX_BYTES + 1]; /* with that of the end */
    struct instruction items[RELOCATED_MAX_BYTES];
};

/* Reads the instructions that start within the first `size` bytes, which are RELOCATED_MAX_BYTES at most. */
void opening_read(const struct decoder *decoder, struct cursor code, uint64_t address, size_t size,
                  struct opening *opening);
/* The index of the instruction that starts at `address`; `count` if it is none of the first `count`. */
size_t opening_index_at(const struct opening *opening, size_t count, uint64_t address);
/* Whether the instruction jumps into the first `count`. */
bool opening_jumps_within(const struct opening *opening, size_t index, size_t count);
/* Whether none of the first `count` instructions leads to this one, so that only other code could. */
bool opening_is_dead(const struct opening *opening, size_t index, size_t count);
