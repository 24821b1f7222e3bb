/* What the register that funcgraph-retval has recorded says of a call's result. */
#pragma once

#include "read/caveats.h"
#include "read/event.h"

struct call_result {
    uint64_t bits;    /* the register, cut to the width of the result's type */
    int64_t negative; /* its value if it is below 0, or seems to be; else 0 */
};

/* False if the call has no result, or none in that register. */
bool results_read(struct symbols *symbols, const struct event *event, struct call_result *result);
/* Says whether results_read() has left out any result, or has met one of no known type. */
void results_say_caveats(const struct symbols *symbols, caveat_callback *say);
