/* Makes one series of pieces from those of several files that overlap, or that meet inside a run. */
#pragma once

#include "read/trace.h"

struct splice_input {
    struct trace *trace;
    uint64_t first_piece;
    uint64_t pieces;
    uint64_t first; /* the positions that it accounts for */
    uint64_t end;
};

/* How far a joined stream has come. */
struct join_point {
    uint64_t position;
    uint64_t number;     /* of the record at that position, in the joined stream */
    uint64_t whole_from; /* the position since which no record is missing */
};

struct splice_plan {
    uint32_t stream;
    bool is_sparse;
    struct join_point start;
    uint64_t end; /* the position up to which it reports losses, even after its last record */
    ARRAY(struct splice_input) inputs; /* in order of `first` */
};

/* `plan` must outlive the reader. */
struct piece_reader *splice_open(const struct splice_plan *plan);
struct join_point splice_reached(const struct piece_reader *reader);
