/*
 * Deciding whether instructions can be relocated to make room for a jump. The copy is made by
 * trampoline_write() in arch/trampoline.h. See arch/arch.h.
 */
#pragma once

#include "arch/decoder.h"

#include <stddef.h>

/*
 * relocation_measure() answers for all jumps that both start and end within this many bytes of the site. So
 * it can relocate the whole of a short loop that starts within the jump's bytes.
 */
PORT_NUMBER(RELOCATION_WINDOW_BYTES);

/* The longest window that trampoline_write() takes. */
PORT_NUMBER(RELOCATED_MAX_BYTES);

struct function;

/* Whether the port can rewrite the instruction to run at another address. */
bool relocation_accepts(const struct instruction *instruction);

/*
 * Returns how many bytes from the function's site on must be relocated; or 0, having set the function's
 * `obstacle`. `code` runs from the site to the next function. The caller must check that no code beyond the
 * window leads into those bytes.
 */
size_t relocation_measure(const struct decoder *decoder, struct function *function, struct cursor code);
