/* The process-wide variables of this port. */
#pragma once

#include "runtime/core/variables.h"

struct arch_state {
    /* Set by the join, before the release of `runtime.joined`. */
    uintptr_t jump_buffer_secret;
    bool knows_jump_buffer_secret;
    bool has_rdpid;

    /* An enum save_instruction (vectors.c). Any thread may store it, and all store the same value. */
    uint8_t save_instruction;
};

RUNTIME_VARIABLE struct arch_state arch_state;
