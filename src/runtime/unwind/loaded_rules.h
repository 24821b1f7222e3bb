/* The unwind rules of the code that the process has loaded. Safe in a hook. */
#pragma once

#include "elf/frame_rules.h"

/* The module that the last lookup found, so that the next one need not ask the loader. Zero it before the
 * first. */
struct loaded_module {
    uintptr_t start;
    uintptr_t end;
    const uint8_t *index;
};

/* False if the instruction at `address` lies in no module, or has no rules that are understood. */
bool loaded_rules_find(struct loaded_module *module, uintptr_t address, struct frame_rules *rules);
