/* Reads those records of a stream that lie in a stretch of time, and are of some threads. */
#pragma once

#include "read/replay.h"

struct cut_choice {
    struct time_range range;
    const struct id_map *threads; /* NULL for all */
    const struct id_map *tids;    /* of those threads, for the runs that a collector wrote for them */
};

/* What a cut has made of one stream. It is complete once the last piece has been read. */
struct cut_result {
    struct file_extent extent;
    uint64_t dropped_before; /* the drops that sync records report before the selected time */
    uint64_t dropped;        /* and within it */
    bool has_more;           /* records follow the selected time */
};

/*
 * The pieces stand alone, and number their records from 0. Cuts whose times follow each other share out the
 * stream's records and losses between them.
 */
struct piece_reader *cut_open(struct trace *trace, uint32_t stream, const struct cut_choice *selection,
                              struct cut_result *result);
