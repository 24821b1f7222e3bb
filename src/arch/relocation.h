/*
 * Deciding whether a function's first instructions can be relocated to make room for a jump. The copy is made
 * by wide_trampoline_write() in arch/patch.h. See arch/arch.h.
 */
#pragma once

#include "arch/decoder.h"

#include <stddef.h>

/*
 * relocation_measure() answers for all jumps that both start and end within this many bytes of the site. So
 * it can relocate the whole of a short loop that starts within the jump's bytes.
 */
PORT_NUMBER(RELOCATION_WINDOW_BYTES);

struct function;

/*
 * Returns how many bytes from the function's site on must be relocated; or 0, having set the function's
 * `obstacle`. `code` runs from the site to the next function. The caller must check that no code beyond the
 * window leads into those bytes.
 */
size_t relocation_measure(const struct decoder *decoder, struct function *function, struct cursor code);
