/* The process-wide variables of runtime/usdt. */
#pragma once

#include "runtime/core/variables.h"

#include <stdint.h>

struct usdt_state {
    /*
     * The Python functions that have been called, as a hash table of chains. It is changed under the
     * runtime's lock, and nothing in it is freed. Hooks read it without the lock: the releases in
     * look_up_on_own_stack() pair with the acquires in find_function(). The pointer is set before any site is
     * graphed.
     */
    struct python_function **python_functions;
    /* Raised under the runtime's lock when the settings change. Each function then gets a new choice. */
    uint32_t python_generation;
};

RUNTIME_VARIABLE struct usdt_state usdt_state;
