/* What a patched function hands to its hook. */
#pragma once

#include "base/base.h"

struct site {
    void (*hook)(void);
    uintptr_t body; /* the first instruction after the patch */
    uint32_t function;
    uint32_t choice; /* enum function_choice */
    /* Stands for the body and the function together: another library may be loaded where this one was. */
    uint64_t key;
    uint8_t *patch; /* the jump that leads here */
    /* What a later filter needs to name it. */
    const char *symbol;
    uint64_t address;
};
