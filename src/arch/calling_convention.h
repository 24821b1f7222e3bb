/* Where the CPU's ABI puts a function's parameters and its result. See arch/arch.h. */
#pragma once

#include "arch/arch.h"

#include <elfutils/libdw.h>
#include <stdbool.h>
#include <stdint.h>

enum passing {
    PASSED_UNKNOWN,
    PASSED_IN_REGISTER, /* `number` counts the argument registers from 0 */
    PASSED_IN_VECTOR,
    PASSED_ON_STACK, /* `number` is the offset from the entry stack pointer; a result is out of reach */
};

/* Where a value's first word is passed. */
struct placement {
    enum passing passing;
    uint64_t number;
    bool is_indirect; /* what lies there is the value's address */
};

#define PIECE_LIMIT 8

/* Some bytes of a struct that is passed by value. For a result, the place counts the result registers. */
struct piece {
    uint32_t offset; /* in the struct */
    uint32_t bytes;
    uint32_t skipped; /* how many of the place's bytes come before them */
    struct placement place;
};

struct pieces {
    struct piece items[PIECE_LIMIT];
    size_t count;
};

/* What the parameters so far have used up. Once that is unknown, so are the places of all later ones. */
struct argument_usage {
    unsigned integers;
    unsigned vectors;
    uint64_t stack_bytes;
    bool is_unknown;
};

/*
 * Both also give the pieces of a value that is passed itself, and not by its address.
 *
 * Call this first, with `usage` zeroed, because a result in memory may take a register for its address.
 */
struct placement abi_place_result(Dwarf_Die *type, struct argument_usage *usage, struct pieces *pieces);
/* Call this for each parameter in order. */
struct placement abi_place_parameter(Dwarf_Die *type, struct argument_usage *usage, struct pieces *pieces);

static inline bool placements_equal(struct placement a, struct placement b)
{
    return a.passing == b.passing && a.number == b.number && a.is_indirect == b.is_indirect;
}
