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

/* What the parameters so far have used up. Once that is unknown, so are the places of all later ones. */
struct argument_usage {
    unsigned integers;
    unsigned vectors;
    uint64_t stack_bytes;
    bool is_unknown;
};

/* Call this first, with `usage` zeroed, because a result in memory may take a register for its address. */
struct placement abi_place_result(Dwarf_Die *type, struct argument_usage *usage);
/* Call this for each parameter in order. */
struct placement abi_place_parameter(Dwarf_Die *type, struct argument_usage *usage);

static inline bool placements_equal(struct placement a, struct placement b)
{
    return a.passing == b.passing && a.number == b.number && a.is_indirect == b.is_indirect;
}
