/* Adds up a batch of plain calls (read/plain_calls.h) by the rows of a profile. It is a profile's inner loop.
 */
#pragma once

#include "analysis/histogram.h"
#include "read/plain_calls.h"

/* A batch lies within a run, so its times fit in 32 bits. Unlike a row's, these still have their overhead in.
 */
struct row_sums {
    uint64_t nested_from; /* a call that starts then or later lies within another of the row */
    uint32_t row;
    uint32_t calls;
    uint32_t self;
    uint32_t self_overhead;
    uint32_t total;
    uint32_t overhead;
    struct histogram durations; /* the row's own, which is lent for the batch */
};

/* Returns the function's row, with its histogram and `nested_from`, and no calls. */
typedef struct row_sums row_sums_starter(void *context, const struct thread_state *thread, uint32_t function);

struct plain_sums;

struct plain_sums *plain_sums_create(uint32_t id_limit, row_sums_starter *start, void *context);
void plain_sums_destroy(struct plain_sums *sums);

/* Returns for how many rows there are `results`. They are valid until the next batch. */
size_t plain_sums_add_up(struct plain_sums *sums, const struct thread_state *thread,
                         const struct plain_call *calls, size_t count, const struct row_sums **results);
