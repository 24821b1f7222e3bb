/* Where a function's parameters are at its entry, and its result at its return, as far as that is sure. */
#pragma once

#include "arch/calling_convention.h"
#include "probe/code/callee.h"

#define PARAMETER_LIMIT 64

struct parameter {
    const char *name; /* may be NULL */
    Dwarf_Die type;
    struct placement placement;
    /* Of a struct that is passed by value, those that are sure. There may be some without a `placement`. */
    struct pieces pieces;
    /* LLVM has left it in the frame, as in a debug build. So it had to assume that what it points to is read.
     */
    bool is_in_frame;
    bool has_length;       /* if it points to characters, the next parameter says how many they are at most */
    bool is_only_at_entry; /* a result whose address is the first argument, but may not be returned */
};

struct parameters {
    struct parameter items[PARAMETER_LIMIT];
    size_t count;
    bool has_more;   /* it is variadic, or has more than there is room for */
    bool lacks_some; /* debug information omits some, and their positions are not known */
};

void parameters_locate(struct callee *callee, struct parameters *parameters);
/* Whether the function returns anything. */
bool result_locate(struct callee *callee, struct parameter *result);
