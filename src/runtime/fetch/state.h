/* The process-wide variables of runtime/fetch. */
#pragma once

#include "runtime/core/variables.h"
#include "runtime/patch/code_ranges.h"

/* The size of the longest constant of which a copy is kept. */
#define CONSTANT_WORDS 28
#define GUESS_LIMIT 7
/* Primes, so that blocks of one size spread over all rows. */
#define ROWS_BY_ADDRESS 251
#define ROWS_BY_THREAD 61

struct constants {
    /* Any thread sets it without a lock, and nothing clears it. */
    bool may_change;

    /* The rest are set under the runtime's lock. The release of `copies` pairs with the acquire in row_of().
     */
    bool is_joined_at_start;
    struct constant_copy *copies;
    /* It rises once a module's segments are gone. The release pairs with constants_generation(). */
    uint32_t generation;
    /* The read-only ones. A range's data is its module's address if that can be unloaded, or else NULL. */
    struct code_ranges segments;
};

/* See memory_reader.c. These are only hints, which any thread reads and stores without a lock. */
struct guess_row {
    OWN_CACHE_LINE uint64_t tag;
    uint64_t guesses[GUESS_LIMIT];
};

struct fetch_state {
    struct guess_row guesses_by_address[ROWS_BY_ADDRESS];
    struct guess_row guesses_by_thread[ROWS_BY_THREAD];
    struct constants constants;
};

RUNTIME_VARIABLE struct fetch_state fetch_state;
