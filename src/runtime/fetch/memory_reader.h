/*
 * Reads the program's memory for one record, in such a way that no address can crash it. Memory that is sure
 * to be readable is read directly. The rest is only noted, and memory_reader_load() then copies all of it in
 * one system call. Safe in a hook and in a signal handler.
 */
#pragma once

#include "base/span.h"
#include "runtime/core/thread.h"
#include "runtime/fetch/state.h"

#define EXCERPT_LIMIT 16
#define EXCERPT_POOL_BYTES (3 * KB)
/* The most that can be asked for at once. */
#define VIEW_MAX_BYTES KB

enum read_outcome {
    READ_DONE,
    READ_FAULT,
    READ_LATER, /* ask again after memory_reader_load() */
};

/* A piece of the program's memory that is wanted, or that has been copied. */
struct excerpt {
    uintptr_t address;
    uint16_t size;
    uint16_t start; /* in the pool */
    bool is_text;   /* it may end anywhere, so a part is worth having */
    bool is_guess;
    bool ends_in_fault;
};

/* Where a thread was when a hook was called. */
struct reading_place {
    const struct thread *thread; /* the caller's */
    uintptr_t stack_pointer;
    uintptr_t function; /* an address in the module that is running; 0 if that is not known */
};

struct memory_reader {
    struct reading_place place;
    uintptr_t key;
    uintptr_t first_address; /* that the kernel had to be asked for */
    uint32_t generation;     /* of the constants, before any load */
    uint16_t loads;
    uint8_t guess_count;
    uint8_t wanted_count;
    uint8_t loaded_count;
    bool has_guessed;
    bool needs_whole_texts;
    uint64_t guesses[GUESS_LIMIT]; /* for later records */
    struct excerpt wanted[EXCERPT_LIMIT];
    struct excerpt loaded[EXCERPT_LIMIT + GUESS_LIMIT];
    uint64_t constant[CONSTANT_WORDS];
    char pool[EXCERPT_POOL_BYTES];
};

/* `key` is the same for records that are likely to read the same addresses. */
void memory_reader_init(struct memory_reader *reader, struct reading_place place, const void *key);
void memory_reader_deinit(struct memory_reader *reader);

/*
 * Sets `view` to the `size` bytes at `address`, which can be read until the next view or load. With
 * `is_text`, it ends before the first NUL, and what lies after that need not be readable.
 */
enum read_outcome memory_reader_view(struct memory_reader *reader, uintptr_t address, size_t size,
                                     bool is_text, struct span *view);
void memory_reader_load(struct memory_reader *reader);

/* One read, with a system call unless the memory is sure. False if it is not readable. */
bool memory_read(struct reading_place place, uintptr_t address, size_t size, void *out);
