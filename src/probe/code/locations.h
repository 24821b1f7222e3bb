/* Traces the place that debug information first gives a parameter back to where it was at the entry. */
#pragma once

#include "arch/calling_convention.h"
#include "probe/code/callee.h"
#include "probe/code/prologue.h"

struct locator {
    struct callee *callee;
    struct prologue whole;
    struct prologue part;
    /* As the function's body has them. */
    struct content stack_pointer;
    struct content frame_pointer;
    struct content frame_base;
};

void locator_init(struct locator *locator, struct callee *callee);
/* Sets *is_spilled if the place is a stack slot. The parameter is then taken to be what was first stored
 * there. */
struct placement locator_trace(struct locator *locator, Dwarf_Die *parameter, Dwarf_Die *type,
                               bool *is_spilled);
