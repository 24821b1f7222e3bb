/* Makes room for a jump at a function's start, by running a copy of its first instructions elsewhere. */
#pragma once

#include "arch/x86_64/elf/decoder.h"
#include "elf/functions.h"

/* A loop that starts within the jump's bytes is moved whole, if its last instruction starts within these. */
#define RELOCATION_WINDOW_BYTES 32
#define RELOCATED_CODE_MAX_BYTES 44

/* For each byte of a copy: how far its original lies before the end of those, and what it has pushed. */
#define PLACE_DISTANCE_MASK 63
#define PLACE_WORDS_SHIFT 6

struct move {
    const uint8_t *code; /* at the site */
    size_t size;
    uint64_t from;
    uint64_t to;
    uint64_t resume_word; /* the address of a word that holds `from + size` */
};

/*
 * How many bytes from the site on have to move, or 0 with the function's obstacle set. `code` runs from the
 * site to the next function. Whether code beyond the window leads into them is for the caller to know.
 */
size_t relocation_measure(const struct decoder *decoder, struct function *function, struct cursor code);

/* Both arrays have RELOCATED_CODE_MAX_BYTES. False if the copy does not fit, or cannot reach what it needs.
 */
bool relocation_copy(const struct decoder *decoder, const struct move *move, uint8_t *copy, uint8_t *places);
