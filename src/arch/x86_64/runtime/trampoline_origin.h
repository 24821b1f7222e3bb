/* Chooses the instruction of the program whose unwind rules hold at a place in a trampoline. */
#pragma once

#include "arch/trampoline.h"
#include "arch/x86_64/elf/opening.h"

struct unwind_origin {
    uintptr_t address;
    int32_t sunk; /* how far the stack pointer has sunk since that instruction began. It may have risen */
};

/* There is no frame, and the function's return address is on top of the stack. */
#define FUNCTION_ITSELF ((struct unwind_origin){0})

/* For the copy of the instruction at an offset in the window, or for the window's end. `opening` may be NULL.
 */
struct unwind_origin origin_at(const struct trampoline_plan *plan, const struct decoder *decoder,
                               const struct opening *opening, size_t at);
/* Whether origin_at() gives a better answer with the instructions of a window that goes on past its end. */
bool origin_needs_opening(const struct trampoline_plan *plan);
