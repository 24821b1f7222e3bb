/* Where a function's parameters are at its entry, by the System V ABI. */
#pragma once

#include "control/probe_site.h"

#define PARAMETER_LIMIT 64

enum passing {
    PASSED_UNKNOWN,
    PASSED_IN_REGISTER, /* `number` counts the argument registers from 0 */
    PASSED_ON_STACK,    /* `number` is the offset from the stack pointer */
    PASSED_IN_VECTORS,
};

struct parameter {
    const char *name; /* may be NULL */
    Dwarf_Die type;
    enum passing passing;
    uint64_t number;
};

/* Returns how many there are. */
size_t parameters_locate(struct probe_site *site, struct parameter parameters[PARAMETER_LIMIT]);
