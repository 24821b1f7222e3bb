/* What a patched function hands to its hook. */
#pragma once

#include "base/base.h"

struct site {
    void (*hook)(void);
    uintptr_t body; /* the first instruction after the patch */
    /* The hooks copy these two into a frame, as one word. */
    uint32_t function;
    uint32_t frame_flags; /* FRAME_TIMED and its triggers, or 0 */
    /* Stands for the body and the function together: another library may be loaded where this one was. */
    uint64_t key;
    uint32_t choice;   /* enum function_choice */
    uint64_t triggers; /* their slots */
    uint8_t *patch;    /* the jump that leads here */
    /* What a later filter needs to name it. */
    const char *symbol;
    uint64_t address;
};
