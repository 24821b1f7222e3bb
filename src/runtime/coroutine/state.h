/* The process-wide variables of runtime/coroutine. */
#pragma once

#include "runtime/core/loader.h"
#include "runtime/core/variables.h"

enum boost_function {
    BOOST_JUMP,
    BOOST_JUMP_ON_TOP,
    BOOST_FUNCTION_COUNT,
};

/* Changed under the runtime's lock. */
struct boost_target {
    void *next; /* what the wrapper calls; set once, before any import leads to the wrapper */
    struct definition definition; /* as it is now */
};

struct coroutine_state {
    /* Set once, by a compare-exchange that pairs with the acquire in parking_is_reserved(). */
    struct parking *parking;
    /* Any thread sets it if that memory cannot be mapped, so that no hook tries again. */
    bool parking_has_failed;

    struct boost_target boost[BOOST_FUNCTION_COUNT];
};

RUNTIME_VARIABLE struct coroutine_state coroutine_state;
