/* Follows a function's first instructions, to learn where the arguments that it was called with have gone. */
#pragma once

#include "probe/code/machine_code.h"

#define PROLOGUE_MAX_STEPS 256

enum content_kind {
    CONTENT_UNKNOWN,
    CONTENT_REGISTER,        /* what the register `number` held at the entry */
    CONTENT_STACK_WORD,      /* what lay at `number` from the entry's stack pointer */
    CONTENT_ADDRESS,         /* `number` plus the entry's stack pointer */
    CONTENT_ALIGNED_ADDRESS, /* `number` plus the stack pointer as the function has realigned it */
};

struct content {
    enum content_kind kind;
    int64_t number;
    unsigned bits;    /* how many of the lowest bits still hold that value */
    unsigned skipped; /* of a register: how many of its lowest bytes have been shifted out */
};

/* Zero it before its first use. */
struct prologue {
    uint64_t entry;
    uint64_t stop;
    uint64_t end; /* the first instruction that was not followed */
    struct content registers[FOLLOWED_REGISTERS];
    struct content
        upper_words[FOLLOWED_REGISTERS]; /* of the vectors, through which two words are copied at once */
    bool is_realigned;
    size_t store_count;
    struct store {
        struct content address;
        unsigned bytes;
        bool is_push;
        struct content content;
    } stores[2 * PROLOGUE_MAX_STEPS];
};

/* Goes up to the address `stop`, or to the first branch. */
void prologue_follow(struct prologue *prologue, const struct machine_code *code, uint64_t entry,
                     uint64_t stop);

/* What the stack holds at `address` now, or with `earliest` what was first stored there. A push does not
 * count for that, since it may only make room. */
struct content prologue_load(const struct prologue *prologue, struct content address, bool earliest);

/* What is left without the lowest `bytes`. */
struct content content_after(struct content content, uint64_t bytes);
/* The sum is unknown unless `base` is an address. */
struct content content_plus(struct content base, int64_t offset);
