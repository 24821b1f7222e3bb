/* Decides, from their record numbers, which pieces of a recording's files make up one stream of the whole. */
#pragma once

#include "read/files/splice.h"

struct joined_piece {
    struct piece_facts facts; /* in the joined stream */
    bool is_spliced;          /* then it owns its outline */
    uint32_t from;            /* the part, or the splice */
    uint64_t number;          /* among the pieces of that */
};

struct joined_stream {
    ARRAY(struct joined_piece) pieces;
    ARRAY(struct splice_plan) splices;
    struct file_extent extent;
    uint64_t missing;        /* records that lie between the parts' extents */
    uint64_t longest_splice; /* in pieces */
};

/* It reads only the pieces that must be spliced. */
void joined_stream_init(struct joined_stream *joined, struct trace *const *parts, size_t count,
                        uint32_t stream);
void joined_stream_deinit(struct joined_stream *joined);
