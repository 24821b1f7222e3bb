/* Decodes one stream of a trace, a record at a time. Sync records and records of values are folded into the
 * record after them. */
#pragma once

#include "format/columns.h"
#include "read/index/plan.h"
#include "read/value_records.h"

enum {
    RAW_ENTRY = 128, /* above every enum wide_type */
    RAW_EXIT,
    RAW_EVENT, /* `function` is its id, and `value` the size of its fields */
    RAW_NONE,  /* the stream has ended */
};

struct raw_record {
    uint64_t time;
    uint64_t value;
    const uint8_t *fields; /* valid until the stream advances */
    uint32_t function;
    uint8_t type;    /* a RAW_ value, or an enum wide_type */
    bool is_untimed; /* for RAW_ENTRY and wide records: it has RECORD_UNTIMED */
    bool starts_run; /* the stream's `sync` and `lost` belong to it */
    bool has_values; /* so do the stream's `values` */
};

/*
 * Whether the record is of a call whose end was noticed only afterwards. Such a call ended at some time since
 * the thread's last record.
 */
static inline bool is_late_end(const struct raw_record *record)
{
    return record->type == WIDE_INFERRED || record->type == WIDE_ABANDONED;
}

struct stream {
    struct raw_record head;
    struct column_decoder columns;
    struct value_records values; /* valid until the stream advances */
    struct sync_payload sync;
    union stack_name stack; /* of the run; 0 if it names none */
    uint16_t context;       /* of the run, with SYNC_HAS_CONTEXT; else 0 */
    uint64_t waited;        /* for how long the run's thread waited for the recorder, just before the run */
    uint64_t lost;          /* records missing before the head; the user of the stream resets it */
    /* The thread whose run a loss has interrupted, or 0. The user of the stream resets it. */
    uint32_t interrupted;
    uint32_t skipped_to; /* NO_DEPTH unless the plan has passed over the runs before this one; see plan.h */

    struct trace *trace;
    const struct call_cost *costs;       /* of its calls, by level */
    const struct call_cost *value_costs; /* by enum values_kind */
    struct piece_reader *pieces;
    const struct stream_plan *plan; /* NULL if all is read */
    size_t plan_at;
    bool is_passing; /* over a run that the plan does not want */
    bool has_had_values;
    bool has_passed; /* over records just before this run */
    uint32_t number;
    uint64_t pieces_read; /* or passed over */
    uint64_t piece_offset;
    uint64_t accounted; /* the records up to the end of the current piece, lost ones included */
    bool in_run;        /* `sync` is that of the next record: nothing has been lost since it was read */
};

/* Reads the first record. `plan` is NULL for all of them. */
void stream_init(struct stream *stream, struct trace *trace, uint32_t number, const struct plan *plan);
void stream_deinit(struct stream *stream);

void stream_advance_slowly(struct stream *stream, uint32_t op);
/* Makes the next record the head. It may be called on an ended stream, whose source may have more by now. */
void stream_refill(struct stream *stream);
/* How many of the stream's records, lost ones included, come before its head. */
uint64_t stream_records_taken(const struct stream *stream);

ALWAYS_INLINE uint64_t stream_time(const struct stream *stream)
{
    return stream->sync.time + ((stream->columns.low_time - (uint32_t)stream->sync.time) & RECORD_TIME_MASK);
}

ALWAYS_INLINE void stream_take_short(struct stream *stream, uint32_t op)
{
    stream->head.time = stream_time(stream);
    stream->head.type = op == OP_EXIT ? RAW_EXIT : RAW_ENTRY;
    stream->head.function = columns_function(&stream->columns, op);
    stream->head.is_untimed = columns_is_untimed(&stream->columns, op);
}

/* Replaces the head with the next record. */
ALWAYS_INLINE void stream_advance(struct stream *stream)
{
    stream->head.starts_run = stream->head.has_values = false;
    if (UNLIKELY(!cursor_left(&stream->columns.ops))) {
        stream_refill(stream);
        return;
    }
    uint32_t op = columns_next_op(&stream->columns);
    if (UNLIKELY(op == OP_WIDE || op == OP_SIZED))
        stream_advance_slowly(stream, op);
    else
        stream_take_short(stream, op);
}
