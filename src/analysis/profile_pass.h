/* The sink that adds calls to a profile's rows. The rows are in no order, and lack what holds for all of
 * them. */
#pragma once

#include "analysis/profile.h"
#include "base/name_table.h"
#include "read/parents.h"

#include <pthread.h>

struct plain_sums;
struct thread_times;

struct profile_pass {
    struct sink sink;
    struct trace *trace;
    struct profile *profile;
    uint64_t from;
    uint64_t to;
    uint16_t switch_id;
    const bool *chosen;
    uint32_t id_limit;
    uint32_t *name_numbers;  /* by function id: its number in `names` plus 1, or 0 */
    struct name_table names; /* except in PROFILE_PER_THREAD, a name's number is its row */
    ARRAY(struct thread_times) threads;
    struct plain_sums *sums;
    struct parents *parents;
    pthread_mutex_t *labels_lock; /* set it if passes on other threads use the same trace */
    /* For PROFILE_PER_THREAD. The first maps a thread's id to an index into the second, whose maps lead from
     * a name's number, plus 1, to that thread's row. */
    struct id_map thread_places;
    ARRAY(struct id_map) thread_rows;
};

/* `chosen` and `parents` are for PROFILE_CALLERS and PROFILE_CALLEES. */
void profile_pass_init(struct profile_pass *pass, struct profile *profile, struct time_range range,
                       const bool *chosen, struct parents *parents);
void profile_pass_deinit(struct profile_pass *pass);

/* Returns the index of the function's row, which it adds if need be. Not for PROFILE_PER_THREAD. */
uint32_t profile_pass_row(struct profile_pass *pass, uint32_t function);

struct counted_time {
    uint64_t counted;
    uint64_t overhead; /* what was left out of `counted` */
};

/*
 * These add to a row that the caller has chosen. `call` is an EVENT_CALL, or an exit whose entry was not
 * seen. `nested` is the part of the former that the row has already.
 */
void profile_pass_add_call(struct profile_pass *pass, uint32_t number, const struct event *call,
                           struct counted_time nested);
void profile_pass_add_span(struct profile_pass *pass, uint32_t number, const struct marker_payload *marker,
                           const struct event *span);

/* Call it after each checkpoint, when all calls have had their exits. */
void profile_pass_forget_stacks(struct profile_pass *pass);
