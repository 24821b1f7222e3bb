#include "read/files/runs.h"

/* More than a run's start, a mark, and the op and the step of a record. */
#define MOST_EXTRA_BYTES 256
/* Values stay in the piece of the record that they belong to, and a result may follow the arguments. */
#define MOST_BYTES_AFTER_VALUES (VALUES_MAX_BYTES + 2 * MOST_EXTRA_BYTES)

void run_reader_init(struct run_reader *reader, struct trace *trace, uint32_t stream, uint64_t first,
                     uint64_t count)
{
    struct file_extent extent = trace_extent(trace, stream);
    *reader = (struct run_reader){
        .trace = trace,
        .pieces = count ? trace->source->operations->open_stream(trace->source, stream) : NULL,
        .pieces_left = count,
        .is_sparse = extent.flags & EXTENT_IS_SPARSE,
        .first_position = extent.first};
    if (first && count) {
        struct piece_facts before = piece_facts_of(trace, stream, first - 1);
        reader->accounted = before.first_record + before.records;
        reader->pieces->seek(reader->pieces, first);
    }
    reader->position = extent.first + reader->accounted;
    run_reader_advance(reader);
}

void run_reader_deinit(struct run_reader *reader)
{
    if (reader->pieces)
        reader->pieces->destroy(reader->pieces);
}

/* Opens the next piece that is sound. The records of a damaged one count as lost. */
static bool next_piece(struct run_reader *reader)
{
    if (columns_have_failed(&reader->columns)) {
        source_note_damage(reader->trace->source, reader->piece_offset);
        reader->in_run = false;
    }
    reader->columns = (struct column_decoder){0};
    for (struct stream_piece piece; reader->pieces_left && reader->pieces->next(reader->pieces, &piece);) {
        if (reader->trace->before_each_piece)
            reader->trace->before_each_piece();
        reader->pieces_left--;
        reader->piece_offset = piece.offset;
        bool is_sound = piece.columns && columns_open(&reader->columns, piece.columns, piece.size) == 0;
        if (!is_sound)
            source_note_damage(reader->trace->source, piece.offset);
        uint64_t lost = excess_over(piece.first_record, reader->accounted) + (is_sound ? 0 : piece.records);
        reader->accounted = piece.first_record + piece.records;
        reader->lost += lost;
        reader->in_run &= is_sound && !lost;
        reader->position = reader->is_sparse
                               ? reader->position + lost
                               : reader->first_position + (is_sound ? piece.first_record : reader->accounted);
        if (is_sound)
            return true;
    }
    return false;
}

static void take_sync(struct run_reader *reader, const struct stored_record *record)
{
    struct cursor payload = cursor_over(record->fields, record->value);
    struct sync_extension extension;
    reader->run = (struct run){0};
    reader->in_run =
        cursor_read(&payload, sizeof reader->run.sync, &reader->run.sync) && reader->run.sync.thread;
    if (cursor_read(&payload, sizeof extension, &extension) && reader->is_sparse)
        reader->position = extension.position;
    reader->run.is_resumed = extension.is_resumed;
}

void run_reader_advance(struct run_reader *reader)
{
    struct placed_record *head = &reader->head;
    const struct stored_record *record = &head->stored;
    *head = (struct placed_record){0};
    for (;;) {
        if (!stored_next(&reader->columns, &reader->run_start, &head->stored)) {
            reader->has_head = head->starts_piece = next_piece(reader);
            if (!reader->has_head)
                return;
        } else if (stored_is_sync(record)) {
            take_sync(reader, record);
            head->starts_run = true;
        } else if (stored_is_wide(record, WIDE_STACK)) {
            reader->run.has_stack = true;
            reader->run.stack = record->value;
        } else if (stored_is_wide(record, WIDE_WAITED)) {
            reader->run.waited = record->value;
        } else if (stored_is_wide(record, WIDE_NOTHING) && record->value) {
            head->mark = record->value;
        } else {
            head->starts_run &= reader->in_run;
            head->position = reader->position;
            reader->position += stored_is_counted(record);
            return;
        }
    }
}

static void add_wide(struct piece_builder *builder, uint64_t time, enum wide_type type, uint64_t value)
{
    struct stored_record record = stored_wide(time, type, 0, value);
    piece_add(builder, &record);
}

void run_write_start(struct piece_builder *builder, const struct run *run, const struct placed_record *first,
                     bool is_sparse)
{
    struct {
        struct sync_payload sync;
        struct sync_extension extension;
    } payload = {run->sync, {.position = first->position, .is_resumed = run->is_resumed}};
    piece_add(builder,
              &(struct stored_record){RECORD_SIZED, SIZED_SYNC, run->sync.time,
                                      is_sparse || run->is_resumed ? sizeof payload : sizeof payload.sync,
                                      (const uint8_t *)&payload});
    if (run->has_stack)
        add_wide(builder, run->sync.time, WIDE_STACK, run->stack);
    if (run->waited)
        add_wide(builder, run->sync.time, WIDE_WAITED, run->waited);
}

void run_write_record(struct piece_builder *builder, const struct placed_record *record)
{
    if (record->mark)
        add_wide(builder, record->stored.time, WIDE_NOTHING, record->mark);
    piece_add(builder, &record->stored);
}

bool run_has_room(const struct piece_builder *builder, const struct placed_record *record)
{
    size_t fields = record->stored.kind == RECORD_SIZED ? record->stored.value : 0;
    if (stored_is_values(&record->stored) && !builder->ends_with_values)
        fields += MOST_BYTES_AFTER_VALUES;
    return piece_bytes(builder) + fields + MOST_EXTRA_BYTES <= (size_t)COLUMNS_MAX_BYTES;
}
