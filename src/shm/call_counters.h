/*
 * The calls of functions at LEVEL_COUNTED. Each such function has a column, which it shares with the same
 * function in other processes. Each shadow stack has a row, to which only the thread that owns the shadow
 * stack adds. So a hook counts with one instruction that a signal cannot split, and needs neither a lock
 * prefix nor rseq. The next owner goes on adding, and a function's count is the sum of its column.
 *
 * A thread whose row has no memory yet, or that has no shadow stack, adds atomically to a shared row.
 */
#pragma once

#include "shm/shadow_stack.h"

#define CALL_COUNTER_LIMIT 2048

typedef uint64_t call_counter_row[CALL_COUNTER_LIMIT];

/* In the trail's header. */
struct call_counter_index {
    /* The function of each column. They are claimed in order with a compare-exchange, and never freed. */
    uint32_t functions[CALL_COUNTER_LIMIT];
    /* Set for each of `own` once it has memory. The release pairs with the acquire before a first access. */
    uint8_t has_memory[SHADOW_STACK_COUNT];
};

struct call_counters {
    /* These two get their memory before the first column is claimed. */
    call_counter_row shared;
    call_counter_row cleared; /* the sums when the trace was last cleared */
    call_counter_row own[SHADOW_STACK_COUNT];
};

struct trail;

/* The column of `function`, which is claimed if need be. -ENOSPC if columns or memory have run out. */
int call_counters_claim(const struct trail *trail, uint32_t function);
/* Gives memory to the row of the shadow stack numbered `row`, if it can. Hooks must not call this. */
void call_counters_provide_row(const struct trail *trail, uint32_t row);
/* How many columns have been claimed. */
uint32_t call_counters_in_use(const struct trail *trail);
/* Adds up each of those, less what has been cleared. Returns how many they are. */
uint32_t call_counters_sum(const struct trail *trail, call_counter_row sums);
/* Under the trail's lock. */
void call_counters_clear(const struct trail *trail);
