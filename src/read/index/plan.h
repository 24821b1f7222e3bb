/* A *plan* says which series a replay must read. The replay passes over the others without unpacking them. */
#pragma once

#include "read/index/index.h"

struct wanted_series {
    uint64_t piece;
    uint32_t thread; /* 0 for all of the piece */
    uint32_t first_run;
    uint32_t runs;
    /*
     * NO_DEPTH if the thread's series before it is read too. Otherwise the calls that seem to be open at this
     * depth and deeper are over by its end, if not before.
     */
    uint32_t skipped_to;
};

struct stream_plan {
    ARRAY(struct wanted_series) wanted; /* in order of piece */
    uint64_t all_from;                  /* this piece and the later ones are read whole */
};

struct plan {
    struct stream_plan *streams;
    size_t stream_count;
};

/* Each of these needs a complete index, and may be called on any thread. */

/* A replay by this plan has, at `time`, the same threads and open calls as one that reads everything. */
struct plan *plan_seek(const struct trace *trace, uint64_t time);
/*
 * The same for `to`, and from `from` on it also meets every call and pause that lasts `ticks` or more. The
 * calls' self times mean nothing. Returns NULL if the trace does not allow that.
 */
struct plan *plan_long_calls(const struct trace *trace, uint64_t from, uint64_t to, uint64_t ticks);
/* It has each piece in which a thread first appears in its stream, or has another name, pid or image. */
struct plan *plan_new_threads(const struct trace *trace);
void plan_destroy(struct plan *plan);

/* How many pieces have a wanted series. */
uint64_t plan_count_wanted(const struct plan *plan);
/* The first piece from `number` on that is to be read. `at` is a place in `wanted`, and starts at 0. */
uint64_t plan_next_piece(const struct stream_plan *plan, uint64_t number, size_t *at);
/* Whether a run of that piece is wanted. If so, `skipped_to` says what has been passed over before it. */
bool plan_wants_run(const struct stream_plan *plan, uint64_t piece, size_t at,
                    const struct sync_payload *sync, uint32_t *skipped_to);
