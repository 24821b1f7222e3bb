/* The process-wide variables of runtime/fetch. */
#pragma once

#include "runtime/core/variables.h"
#include "runtime/patch/code_ranges.h"

#define DOUBTED_PAGE_BITS ((size_t)1 << 16)
#define SURE_READER_SHARDS 16
#define GUESS_ROWS 64
#define GUESSES_PER_ROW 4

/* sure_memory.c explains the protocol. */
struct sure_memory { // NOLINT(clang-analyzer-optin.performance.Padding): the readers have their own lines
    /* Changed by atomic addition: sure_memory_enter() and sure_memory_leave() pair with wait_for_readers().
     */
    struct {
        OWN_CACHE_LINE uint32_t count;
    } readers[SURE_READER_SHARDS];

    /* Any thread sets these without a lock, and nothing clears them. */
    uint64_t doubted_pages[DOUBTED_PAGE_BITS / 64]; /* by the low bits of a page's number */
    bool has_unseen_changes;
    bool has_stuck_reader;

    /* Set under the runtime's lock. The release of `is_ready` pairs with the acquire in sure_memory_bytes().
     */
    bool is_ready;
    bool is_joined_at_start;
    uintptr_t heap_start;
    void *const *heap_end; /* libc's variable; NULL if it is not known */
    uintptr_t environment_end;
    /* The extent of the thread-local variables that every thread has from its start, from the thread pointer.
     */
    ptrdiff_t thread_locals_start;
    ptrdiff_t thread_locals_end;

    /* Under the runtime's lock. A range's data is its module's address if that can be unloaded, or else NULL.
     */
    struct code_ranges constants;
    struct code_ranges variables;
};

struct fetch_state {
    struct sure_memory sure;

    /* See memory_reader.c. They are only hints, which any thread reads and stores without a lock. */
    struct {
        OWN_CACHE_LINE uint64_t excerpts[GUESSES_PER_ROW];
    } guesses[GUESS_ROWS];
};

RUNTIME_VARIABLE struct fetch_state fetch_state;
