/*
 * The deepest stack that the stack tracer has seen. A thread claims a free copy through `is_taken`, fills it,
 * and then points `deepest` at it with a compare-exchange.
 */
#pragma once

#include "ring/record.h"

#define DEEP_STACK_COPIES 8
#define DEEP_STACK_FRAMES 256

struct deep_stack {
    uint32_t is_taken;
    uint32_t function; /* the one that was being entered; the addresses are those of its callers */
    uint32_t image;
    uint32_t count;
    uint64_t bytes;
    uint64_t addresses[DEEP_STACK_FRAMES];
    uint32_t depths[DEEP_STACK_FRAMES]; /* the bytes in use, including each frame */
};

struct deep_stacks {
    uint64_t deepest; /* bytes << 8 | the number of its copy, from 1, or 0 for none */
    struct deep_stack copies[DEEP_STACK_COPIES];
};

static inline uint64_t deep_stack_bytes(uint64_t deepest)
{
    return deepest >> 8;
}

static inline struct deep_stack *deep_stack_copy(struct deep_stacks *stacks, uint64_t deepest)
{
    return (uint8_t)deepest - 1U < DEEP_STACK_COPIES ? &stacks->copies[(uint8_t)deepest - 1] : NULL;
}

/*
 * If `deepest` is still `old`, points it at `copy`, which may be NULL, and frees the copy that it replaces.
 */
static inline bool deep_stack_replace(struct deep_stacks *stacks, uint64_t old, uint64_t bytes,
                                      const struct deep_stack *copy)
{
    if (!COMPARE_EXCHANGE(stacks->deepest, old,
                          bytes << 8 | (copy ? (uint64_t)(copy - stacks->copies) + 1 : 0)))
        return false;
    if (deep_stack_copy(stacks, old) && deep_stack_copy(stacks, old) != copy)
        STORE_RELEASE(deep_stack_copy(stacks, old)->is_taken, false);
    return true;
}
