/* Says how to fetch each of a function's parameters, and its result, by what debug information tells. */
#pragma once

#include "probe/code/callee.h"

/* A parameter or the result. */
struct function_value {
    char *name;
    /*
     * Its fetches, for fetches_parse(), such as "id=$arg1:s32". A struct has one for each member, and a slice
     * has one for its length too. What cannot be fetched is UNKNOWN_VALUE.
     */
    char *fetches;
    size_t fetch_count;
    const char *refusal; /* why it cannot be fetched, or NULL */
};

struct function_values {
    ARRAY(struct function_value) parameters; /* together they fit in one list */
    bool has_more;                           /* there are further arguments, of which nothing is known */
    struct function_value result;            /* it is called "retval"; all NULL if there is none */
};

void function_values_init(struct function_values *values, struct callee *callee);
void function_values_deinit(struct function_values *values);
