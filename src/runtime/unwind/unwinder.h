/* One walk's state, and its access to memory. */
#pragma once

#include "elf/frame_rules.h"
#include "runtime/core/thread.h"

struct unwinder {
    struct thread *thread;
    uintptr_t registers[DWARF_REGISTERS];
    uintptr_t lowest_in_use; /* the lowest address in use on the thread's own stack */
    uintptr_t readable_page; /* the last page that was found to be readable */
    bool failed;
};

/* On failure, these give 0 and set `failed`. */
uintptr_t unwinder_read(struct unwinder *unwinder, uintptr_t address, size_t size);
uintptr_t unwinder_register(struct unwinder *unwinder, uint64_t number);
/* `expression` starts with its length. `first` is pushed before it runs. */
uintptr_t unwinder_evaluate(struct unwinder *unwinder, const uint8_t *expression, uintptr_t first);
