/*
 * Goes through the series of an index in the order in which a replay meets them, and follows each thread's
 * depth as the replay would. Times are those by which the streams are merged: the latest so far in the
 * stream.
 */
#pragma once

#include "read/index/index.h"

/* How a series follows the one before it of the same thread. */
enum joint {
    JOINT_FIRST,
    JOINT_SMOOTH, /* a replay can start afresh here, from the sync record */
    JOINT_TIGHT,  /* it makes sense only straight after the other */
    JOINT_GAP,    /* records are missing, or out of order, so the open calls are in doubt */
};

struct placed_series {
    struct series
        series; /* `thread` is 0 if nothing is known of it: its piece is damaged, or follows a loss */
    uint32_t stream;
    uint64_t piece;
    uint64_t piece_end;
    uint32_t new_records; /* its piece's, if it is the first there */
    bool follows_loss;    /* its piece has a loss to report */
    /* The rest is set only for a series that has a thread. */
    uint32_t track; /* numbers the threads from 0. A collector's records for a tid count as another thread */
    enum joint joint;
    uint32_t floor;    /* the calls that were open below this depth stay open throughout */
    uint64_t previous; /* when the thread's last series ended */
    uint64_t thread_began;
    bool ends_unseen_call; /* one whose entry came before the thread's first record */
};

struct series_walk;

struct series_walk *series_walk_create(const struct trace *trace);
void series_walk_destroy(struct series_walk *walk);

/* Returns the next series, which is valid until the next call; or NULL if none starts before `limit`. */
const struct placed_series *series_walk_next(struct series_walk *walk, uint64_t limit);
/* The stream's first piece that has a series which has not been returned. */
uint64_t series_walk_position(const struct series_walk *walk, uint32_t stream);
