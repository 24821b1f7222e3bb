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
/* The same for each part of a struct that is passed by value. Those that cannot be traced are left out. */
void locator_trace_pieces(struct locator *locator, Dwarf_Die *parameter, Dwarf_Die *type,
                          struct pieces *pieces);
/* Whether the parameter, or its address, has one place in the frame for the whole of the function. */
bool locator_is_in_frame(Dwarf_Die *parameter);
