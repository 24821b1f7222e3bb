/*
 * The inputs are merged by position, and a record that several of them have is written once. A record that is
 * not counted has no position of its own, and is told from others by its time.
 */
#include "read/files/splice.h"

#include "read/files/runs.h"

/* About what a sub-buffer comes to. */
#define USUAL_PIECE_BYTES (32 * KB)

struct splice {
    struct piece_reader reader;
    const struct splice_plan *plan;
    struct join_point at;
    bool is_adjacent;         /* the output has the record just before `at` */
    struct sync_payload sync; /* of the output's last run; its thread is 0 if that began before the splice */
    uint64_t lost;            /* since the last record in the output */
    struct piece_builder output;
    /* Only the inputs that are being read have readers, so that hundreds in a row need no more than two. */
    size_t opened;
    ARRAY(struct run_reader) readers;
    ARRAY(const struct splice_input *) read_inputs;
};

static int compare_heads(const struct run_reader *a, const struct run_reader *b)
{
    if (a->head.position != b->head.position)
        return a->head.position < b->head.position ? -1 : 1;
    bool is_counted = stored_is_counted(&a->head.stored);
    if (is_counted || stored_is_counted(&b->head.stored))
        return is_counted - stored_is_counted(&b->head.stored);
    uint64_t later_by = a->head.stored.time - b->head.stored.time;
    /* Outside a run, only the low bits of a time are known. */
    int64_t order = (int64_t)(a->in_run && b->in_run ? later_by : later_by << (64 - RECORD_TIME_BITS));
    return (order > 0) - (order < 0);
}

/* Of equal records, it takes one that comes with a sync record. NULL if there are no more. */
static struct run_reader *earliest_open(const struct splice *splice)
{
    struct run_reader *best = NULL;
    for (size_t i = 0; i < splice->readers.count; i++) {
        struct run_reader *reader = &splice->readers.items[i];
        int order = best && reader->has_head ? compare_heads(reader, best) : -1;
        if (reader->has_head && (order < 0 || (order == 0 && reader->head.starts_run)))
            best = reader;
    }
    return best;
}

static void close_finished(struct splice *splice)
{
    for (size_t i = splice->readers.count; i-- > 0;) {
        if (splice->readers.items[i].has_head || splice->read_inputs.items[i]->end > splice->at.position)
            continue;
        run_reader_deinit(&splice->readers.items[i]);
        splice->readers.items[i] = splice->readers.items[--splice->readers.count];
        splice->read_inputs.items[i] = splice->read_inputs.items[--splice->read_inputs.count];
    }
}

static struct run_reader *earliest(struct splice *splice)
{
    const struct splice_plan *plan = splice->plan;
    struct run_reader *best = earliest_open(splice);
    while (splice->opened < plan->inputs.count &&
           (!best || plan->inputs.items[splice->opened].first <= best->head.position)) {
        const struct splice_input *input = &plan->inputs.items[splice->opened++];
        close_finished(splice);
        ARRAY_PUSH(splice->read_inputs, input);
        ARRAY_PUSH(splice->readers, (struct run_reader){0});
        run_reader_init(&splice->readers.items[splice->readers.count - 1], input->trace, plan->stream,
                        input->first_piece, input->pieces);
        best = earliest_open(splice);
    }
    return best;
}

/* How many of the positions from `from` to `to` no input accounts for. */
static uint64_t uncovered(const struct splice_plan *plan, uint64_t from, uint64_t to)
{
    uint64_t count = 0;
    for (size_t i = 0; i < plan->inputs.count && from < to; i++) {
        const struct splice_input *input = &plan->inputs.items[i];
        count += excess_over(min_u64(input->first, to), from);
        from = max_u64(from, max_u64(input->first, input->end));
    }
    return count + excess_over(to, from);
}

/*
 * How many of the records up to `position`, which no input has, are lost. In a sparse stream, the others are
 * of threads that were not selected. Each input reports the stream's losses, so those count only once all
 * agree.
 */
static uint64_t count_lost(struct splice *splice, uint64_t position)
{
    uint64_t hole = position - splice->at.position;
    if (!splice->plan->is_sparse)
        return hole;
    uint64_t missing = uncovered(splice->plan, splice->at.position, position);
    uint64_t reported = hole - missing;
    for (size_t i = 0; i < splice->readers.count; i++)
        if (splice->read_inputs.items[i]->first <= splice->at.position &&
            splice->read_inputs.items[i]->end >= position)
            reported = min_u64(reported, splice->readers.items[i].lost);
    uint64_t pending = 0;
    for (size_t i = 0; i < splice->readers.count; i++) {
        pending += splice->readers.items[i].lost;
        splice->readers.items[i].lost = excess_over(splice->readers.items[i].lost, reported);
    }
    return missing + min_u64(reported, pending);
}

static void skip_to(struct splice *splice, uint64_t position)
{
    if (position <= splice->at.position)
        return;
    splice->lost += count_lost(splice, position);
    splice->at.position = splice->at.whole_from = position;
    splice->is_adjacent = false;
}

static bool continues_run(const struct splice *splice, const struct run *run)
{
    return run->is_resumed && splice->is_adjacent &&
           (!splice->sync.thread ||
            (splice->sync.thread == run->sync.thread && splice->sync.run == run->sync.run));
}

static void write_head(struct splice *splice, const struct run_reader *reader)
{
    struct placed_record record = reader->head;
    if (record.starts_run && !continues_run(splice, &reader->run)) {
        run_write_start(&splice->output, &reader->run, &record, splice->plan->is_sparse);
        splice->sync = reader->run.sync;
    }
    if (record.mark > splice->at.whole_from) {
        record.mark = 0;
        record.stored = (struct stored_record){.kind = RECORD_EXIT, .time = record.stored.time};
    }
    run_write_record(&splice->output, &record);
    splice->at.position += stored_is_counted(&record.stored);
    splice->is_adjacent = true;
}

static void advance_past(struct splice *splice, struct run_reader *taken)
{
    for (struct run_reader *reader = splice->readers.items;
         reader < splice->readers.items + splice->readers.count; reader++) {
        if (reader != taken && reader->has_head && compare_heads(reader, taken) == 0) {
            reader->lost = 0;
            run_reader_advance(reader);
        }
    }
    taken->lost = 0;
    run_reader_advance(taken);
}

static bool give_piece(struct splice *splice, struct stream_piece *piece)
{
    *piece = piece_finish(&splice->output, splice->at.number);
    splice->at.number += piece->records;
    return true;
}

static bool next_piece(struct piece_reader *base, struct stream_piece *piece)
{
    struct splice *splice = (struct splice *)base;
    for (struct run_reader *reader; (reader = earliest(splice)); advance_past(splice, reader)) {
        const struct placed_record *head = &reader->head;
        if (head->position < splice->at.position)
            continue;
        skip_to(splice, head->position);
        /* A record whose sync record is gone would seem to belong to the run before the hole. */
        if (!head->starts_run && !splice->is_adjacent && splice->plan->is_sparse)
            splice->lost = max_u64(splice->lost, 1);
        size_t bytes = piece_bytes(&splice->output);
        bool is_large = bytes >= USUAL_PIECE_BYTES && !splice->output.ends_with_values;
        if (bytes && (splice->lost || is_large || !run_has_room(&splice->output, head)))
            return give_piece(splice, piece);
        splice->at.number += splice->lost;
        splice->lost = 0;
        write_head(splice, reader);
    }
    if (piece_bytes(&splice->output))
        return give_piece(splice, piece);
    /* An empty piece reports the losses that have no record after them. */
    skip_to(splice, splice->plan->end);
    bool has_losses = splice->lost;
    splice->at.number += splice->lost;
    splice->lost = 0;
    return has_losses && give_piece(splice, piece);
}

static void destroy(struct piece_reader *base)
{
    struct splice *splice = (struct splice *)base;
    for (size_t i = 0; i < splice->readers.count; i++)
        run_reader_deinit(&splice->readers.items[i]);
    free(splice->readers.items);
    free(splice->read_inputs.items);
    piece_builder_deinit(&splice->output);
    free(splice);
}

struct piece_reader *splice_open(const struct splice_plan *plan)
{
    struct splice *splice = allocate_zeroed(1, sizeof *splice);
    *splice = (struct splice){.reader = {.next = next_piece, .destroy = destroy},
                              .plan = plan,
                              .at = plan->start,
                              .is_adjacent = plan->start.whole_from < plan->start.position};
    return &splice->reader;
}

struct join_point splice_reached(const struct piece_reader *reader)
{
    return ((const struct splice *)reader)->at;
}
