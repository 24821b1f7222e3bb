/* The process-wide variables of runtime/unwind. */
#pragma once

#include "runtime/core/variables.h"
#include "runtime/patch/code_ranges.h"

#define RULE_CACHE_BITS 12

struct unwind_state {
    /*
     * The modules for which rule_index.c has made an index. The list is changed under the runtime's lock, and
     * hooks read it without the lock, as code_ranges.h allows.
     */
    struct code_ranges indexed;

    /* Each word is a union cached_rule (caller_frame.c), which any hook replaces with one relaxed store. */
    OWN_CACHE_LINE uint64_t rule_cache[1 << RULE_CACHE_BITS];
};

RUNTIME_VARIABLE struct unwind_state unwind_state;
