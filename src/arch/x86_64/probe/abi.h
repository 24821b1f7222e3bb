/* Where the System V ABI puts a function's parameters and its result. */
#pragma once

#include "probe/site.h"

enum passing {
    PASSED_UNKNOWN,
    PASSED_IN_REGISTER, /* `number` counts the argument registers from 0 */
    PASSED_IN_VECTOR,
    PASSED_ON_STACK, /* `number` is the offset from the stack pointer; a result is on the x87's stack */
};

/* Of a value's first word. */
struct home {
    enum passing passing;
    uint64_t number;
    bool is_indirect; /* what lies there is the value's address */
};

/* What the parameters so far have taken. */
struct supply {
    unsigned integers;
    unsigned vectors;
    uint64_t stack_bytes;
    bool is_unknown;
};

/* Call this first, on a zeroed supply: a result in memory takes a register for its address. */
struct home abi_place_result(Dwarf_Die *type, struct supply *supply);
struct home abi_place_parameter(Dwarf_Die *type, struct supply *supply);

static inline bool homes_equal(struct home a, struct home b)
{
    return a.passing == b.passing && a.number == b.number && a.is_indirect == b.is_indirect;
}
