/* Reads and writes the records of a piece one at a time, exactly as they are stored, in order to copy them.
 */
#pragma once

#include "base/memory.h"
#include "format/columns.h"
#include "read/source.h"

struct stored_record {
    uint32_t kind; /* a RECORD_ value */
    uint32_t word; /* an entry's function word, a wide record's `function_and_type`, or a sized one's type */
    uint64_t time;
    uint64_t value;        /* of a wide record, or the size of `fields` */
    const uint8_t *fields; /* of a sized record */
};

static inline struct stored_record stored_wide(uint64_t time, enum wide_type type, uint32_t function,
                                               uint64_t value)
{
    return (struct stored_record){RECORD_WIDE, function | (uint32_t)type << FUNCTION_ID_BITS, time, value,
                                  NULL};
}

static inline uint32_t stored_wide_type(const struct stored_record *record)
{
    return wide_type_of((struct wide_record){record->word, 0});
}

static inline bool stored_is_wide(const struct stored_record *record, enum wide_type type)
{
    return record->kind == RECORD_WIDE && stored_wide_type(record) == type;
}

static inline bool stored_is_sync(const struct stored_record *record)
{
    return record->kind == RECORD_SIZED && record->word == SIZED_SYNC;
}

static inline bool stored_is_counted(const struct stored_record *record)
{
    if (record->kind == RECORD_SIZED)
        return sized_is_counted(record->word);
    return record->kind != RECORD_WIDE || wide_is_counted(stored_wide_type(record));
}

static inline bool stored_is_values(const struct stored_record *record)
{
    return record->kind == RECORD_SIZED && (record->word & SIZED_VALUES);
}

/* Whether its value is a span. */
static inline bool stored_has_span(const struct stored_record *record)
{
    return stored_is_wide(record, WIDE_EXIT) || stored_is_wide(record, WIDE_SLOW_CALL) ||
           stored_is_wide(record, WIDE_ABANDONED) || stored_is_wide(record, WIDE_INFERRED);
}

/* False if the record is not a whole sync record. */
static inline bool stored_read_sync(const struct stored_record *record, struct sync_payload *sync)
{
    struct cursor payload = cursor_over(record->fields, stored_is_sync(record) ? record->value : 0);
    return cursor_read(&payload, sizeof *sync, sync);
}

static inline uint64_t time_in_run(uint64_t run_start, uint64_t low_time)
{
    return run_start + ((low_time - run_start) & RECORD_TIME_MASK);
}

/*
 * Returns whether there is another record. `run_start` is the time of the last sync record, and is kept up to
 * date. If that is not known, only the low bits of the records' times are right.
 */
bool stored_next(struct column_decoder *columns, uint64_t *run_start, struct stored_record *record);

static inline bool columns_have_failed(const struct column_decoder *columns)
{
    return columns->ops.failed || columns->steps.failed || columns->payloads.failed;
}

/* A zeroed struct is an empty piece. */
struct piece_builder {
    ARRAY(uint8_t) ops; /* they follow room for the columns' sizes, and the whole piece ends up here */
    ARRAY(uint8_t) steps;
    ARRAY(uint8_t) payloads;
    uint32_t last_time;
    uint32_t records;
    bool ends_with_values; /* so the record that they belong to must go in the same piece */
};

void piece_builder_deinit(struct piece_builder *builder);
void piece_add(struct piece_builder *builder, const struct stored_record *record);

static inline size_t piece_bytes(const struct piece_builder *builder)
{
    return builder->ops.count + builder->steps.count + builder->payloads.count;
}

/* Returns the piece, which is valid until the next piece_add(), and starts an empty one. */
struct stream_piece piece_finish(struct piece_builder *builder, uint64_t first_record);
