/* The copy of a function's first instructions that runs in a wide trampoline. */
#pragma once

#include "arch/relocation.h"

#define RELOCATED_CODE_MAX_BYTES 44

/*
 * Each byte of a copy has an origin. Its low bits say how far the original instruction lies before the end of
 * the relocated bytes, and its high bits how many words the copy has pushed by then.
 */
#define ORIGIN_DISTANCE_MASK 63
#define ORIGIN_WORDS_SHIFT 6

struct relocation {
    const uint8_t *code; /* the original instructions */
    size_t size;
    uint64_t from;        /* their address */
    uint64_t to;          /* the copy's address */
    uint64_t resume_word; /* the address of a word that holds `from + size` */
};

/*
 * Both arrays have RELOCATED_CODE_MAX_BYTES. Returns 0, or -ERANGE if the copy does not fit, or cannot reach
 * what it refers to.
 */
int relocation_copy(const struct decoder *decoder, const struct relocation *relocation, uint8_t *copy,
                    uint8_t *origins);
