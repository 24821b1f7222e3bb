#include "read/stream.h"

void stream_init(struct stream *stream, struct trace *trace, uint32_t number, const struct plan *plan)
{
    *stream = (struct stream){.trace = trace,
                              .number = number,
                              .skipped_to = NO_DEPTH,
                              .plan = plan ? &plan->streams[number] : NULL,
                              .costs = trace_costs(trace, number).of_calls,
                              .value_costs = trace_costs(trace, number).of_values,
                              .pieces = trace->source->operations->open_stream(trace->source, number)};
    stream_refill(stream);
}

void stream_deinit(struct stream *stream)
{
    stream->pieces->destroy(stream->pieces);
}

/* Passes over the pieces that the plan does not want. None of those follows a loss. */
static void follow_plan(struct stream *stream)
{
    uint64_t number = plan_next_piece(stream->plan, stream->pieces_read, &stream->plan_at);
    if (number == stream->pieces_read)
        return;
    struct piece_facts last = index_piece(stream->trace, stream->number, number - 1);
    stream->accounted = last.first_record + last.records;
    stream->pieces_read = number;
    stream->is_passing = true;
    stream->pieces->seek(stream->pieces, number);
}

static bool read_piece(struct stream *stream, struct stream_piece *piece)
{
    if (stream->plan)
        follow_plan(stream);
    return stream->pieces->next(stream->pieces, piece);
}

/* Opens the next piece that is sound. The records of a damaged one count as lost. */
static bool next_piece(struct stream *stream)
{
    struct trace_source *source = stream->trace->source;
    if (stream->columns.ops.failed || stream->columns.steps.failed || stream->columns.payloads.failed)
        source_note_damage(source, stream->piece_offset);
    stream->columns = (struct column_decoder){0};
    stream->head.has_values = false;

    for (struct stream_piece piece; read_piece(stream, &piece);) {
        if (stream->trace->before_each_piece)
            stream->trace->before_each_piece();
        uint64_t missing = excess_over(piece.first_record, stream->accounted);
        stream->accounted = piece.first_record + piece.records;
        stream->piece_offset = piece.offset;
        stream->pieces_read++;
        bool sound = piece.columns && columns_open(&stream->columns, piece.columns, piece.size) == 0;
        if (!sound)
            source_note_damage(source, piece.offset);
        stream->lost += missing + (sound ? 0 : piece.records);
        if ((!sound || missing) && stream->in_run && !stream->is_passing &&
            !(stream->sync.flags & SYNC_BY_TID))
            stream->interrupted = stream->sync.thread;
        stream->in_run &= sound && !missing;
        stream->is_passing &= sound && !missing;
        if (sound)
            return true;
    }
    return false;
}

static void take_values(struct stream *stream, const uint8_t *record, uint16_t type)
{
    if (!stream->head.has_values)
        stream->values = (struct value_records){0};
    *(type & VALUES_OF_RESULT ? &stream->values.result : &stream->values.arguments) = record;
    stream->head.has_values = stream->has_had_values = true;
}

/* Returns whether it is an event. */
static bool take_sized(struct stream *stream)
{
    struct cursor *payloads = &stream->columns.payloads;
    struct sized_record sized;
    cursor_read(payloads, sizeof sized, &sized);
    const uint8_t *bytes = cursor_take(payloads, sized.payload_bytes);
    if (!bytes || payloads->failed)
        return false;
    if (sized.type & SIZED_VALUES) {
        take_values(stream, bytes - sizeof sized, sized.type);
        return false;
    }
    stream->head.has_values = false;
    if (sized.type != SIZED_SYNC) {
        stream->head = (struct raw_record){
            stream_time(stream), sized.payload_bytes, bytes,
            sized.type,          RAW_EVENT,           .starts_run = stream->head.starts_run};
        return true;
    }
    struct cursor payload = cursor_over(bytes, sized.payload_bytes);
    stream->in_run = cursor_read(&payload, sizeof stream->sync, &stream->sync) && stream->sync.thread;
    stream->sync.name[THREAD_NAME_BYTES - 1] = '\0';
    stream->context =
        stream->sync.flags & SYNC_HAS_CONTEXT ? (uint16_t)(stream->sync.depth >> SYNC_CONTEXT_SHIFT) : 0;
    stream->sync.depth -= (uint32_t)stream->context << SYNC_CONTEXT_SHIFT;
    stream->stack.word = 0;
    stream->waited = 0;
    stream->head.starts_run = true;
    stream->has_passed = stream->is_passing;
    stream->is_passing = stream->plan && !plan_wants_run(stream->plan, stream->pieces_read - 1,
                                                         stream->plan_at, &stream->sync, &stream->skipped_to);
    return false;
}

/* Makes the head from `op`. False if that gives no record for the stream's user. */
static bool take(struct stream *stream, uint32_t op)
{
    if (op == OP_SIZED) {
        if (!take_sized(stream))
            return false;
    } else if (op == OP_WIDE) {
        struct wide_record wide;
        if (!cursor_read(&stream->columns.payloads, sizeof wide, &wide))
            return false;
        if (wide_type_of(wide) == WIDE_STACK) {
            stream->stack.word = wide.value;
            return false;
        }
        if (wide_type_of(wide) == WIDE_WAITED) {
            stream->waited = wide.value;
            return false;
        }
        /* A cut puts its mark between a result and its exit. */
        if (wide_type_of(wide) == WIDE_NOTHING && stream->head.has_values)
            return false;
        stream->head.time = stream_time(stream);
        stream->head.type = (uint8_t)wide_type_of(wide);
        stream->head.is_untimed = wide.function_and_type & RECORD_UNTIMED;
        stream->head.function = wide.function_and_type & FUNCTION_ID_MASK;
        stream->head.value = wide.value;
    } else {
        stream_take_short(stream, op);
    }
    stream->head.has_values &= !stream->is_passing && stream->in_run;
    if (stream->is_passing)
        return false;
    /* Without its sync record, nobody knows whose record this is. */
    stream->lost += !stream->in_run && wide_is_counted(stream->head.type);
    return stream->in_run;
}

void stream_refill(struct stream *stream)
{
    do {
        while (!cursor_left(&stream->columns.ops)) {
            if (!next_piece(stream)) {
                stream->head = (struct raw_record){.type = RAW_NONE, .time = UINT64_MAX};
                return;
            }
        }
    } while (!take(stream, columns_next_op(&stream->columns)));
}

void stream_advance_slowly(struct stream *stream, uint32_t op)
{
    if (!take(stream, op))
        stream_refill(stream);
}

uint64_t stream_records_taken(const struct stream *stream)
{
    struct stream rest = *stream;
    uint64_t left = 0;
    for (bool is_record = rest.head.type != RAW_NONE;;
         is_record = take(&rest, columns_next_op(&rest.columns))) {
        left += is_record && wide_is_counted(rest.head.type);
        rest.head.has_values &= !is_record;
        if (!cursor_left(&rest.columns.ops))
            return excess_over(stream->accounted, left);
    }
}
