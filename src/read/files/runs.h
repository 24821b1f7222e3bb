/*
 * Reads a stream's records with their runs and their positions (format/format.h), and writes runs again.
 *
 * A cut can fall inside a run. The later file then starts with a *resumed* run, which has a sync record of
 * its own. A short exit whose entry is in the earlier file is *widened*: it becomes a wide exit, after a mark
 * that gives the entry's position. A reader needs to know of neither. splice.c undoes both when the files
 * meet again.
 */
#pragma once

#include "read/files/stored.h"
#include "read/trace.h"

/* A sync record, and the records that say more of its run. */
struct run {
    struct sync_payload sync;
    bool is_resumed;
    bool has_stack;
    uint64_t stack;
    uint64_t waited;
};

struct placed_record {
    struct stored_record stored;
    uint64_t position; /* a record that is not counted has that of the next one that is */
    uint64_t mark;     /* for a widened exit, one more than its entry's position; else 0 */
    bool starts_run;
    bool starts_piece;
};

struct run_reader {
    struct placed_record head; /* valid until the next run_reader_advance() */
    bool has_head;
    struct run run; /* the head's, if `in_run` */
    bool in_run;    /* false if the head's sync record was lost, or lies before the pieces that are read */
    uint64_t lost;  /* records missing before the head; the user of the reader resets it */

    struct trace *trace;
    struct piece_reader *pieces;
    uint64_t pieces_left;
    uint64_t piece_offset;
    struct column_decoder columns;
    bool is_sparse;
    uint64_t run_start;
    uint64_t accounted; /* in the trace's own numbers, up to the end of the current piece */
    uint64_t position;  /* of the next record */
    uint64_t first_position;
};

static inline struct piece_facts piece_facts_of(const struct trace *trace, uint32_t stream, uint64_t number)
{
    return trace->source->operations->describe_piece(trace->source, stream, number);
}

/* Reads `count` pieces, from the one numbered `first`. Only a trace that describes its pieces can start past
 * 0. */
void run_reader_init(struct run_reader *reader, struct trace *trace, uint32_t stream, uint64_t first,
                     uint64_t count);
void run_reader_deinit(struct run_reader *reader);
void run_reader_advance(struct run_reader *reader);

/* Writes the records that start a run whose first record is `first`. */
void run_write_start(struct piece_builder *builder, const struct run *run, const struct placed_record *first,
                     bool is_sparse);
/* Writes the record, after its mark if it has one. */
void run_write_record(struct piece_builder *builder, const struct placed_record *record);
/* Whether the piece is sure to have room for both of those. */
bool run_has_room(const struct piece_builder *builder, const struct placed_record *record);
