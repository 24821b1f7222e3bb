/*
 * The times in a stream do not always rise, so the selected part is defined by its ends. It starts at the
 * first record that is not before `from`, and stops at the first that is after `to`. A loss goes with the
 * record after it.
 */
#include "read/files/cut.h"

#include "format/outline.h"
#include "read/files/runs.h"

/* A call that was entered in the current run, and is still open. */
struct run_call {
    uint64_t time;
    uint64_t position;
    uint32_t word;
    uint32_t depth;
    bool is_kept;
};

struct cut {
    struct piece_reader reader;
    struct run_reader input;
    const struct cut_choice *selection;
    struct cut_result *result;
    bool has_skipped; /* some record lies before the selected time */
    bool has_started;
    bool is_over;
    uint64_t passed; /* the position after the last record that has been taken or left */

    /* These are of the input's current run. */
    bool is_selected;
    bool is_written; /* its sync record is in the output */
    bool is_resumed; /* in the output */
    uint32_t depth;
    ARRAY(struct run_call) open;

    struct piece_builder output;
    uint64_t number; /* of the output piece's first record */
    uint64_t lost;   /* since the last record in the output */
};

static bool is_sparse(const struct cut *cut)
{
    return cut->result->extent.flags & EXTENT_IS_SPARSE;
}

static bool selects_thread(const struct cut_choice *selection, const struct sync_payload *sync)
{
    return !selection->threads || id_map_find(selection->threads, sync->thread) ||
           ((sync->flags & SYNC_BY_TID) && id_map_find(selection->tids, sync->tid));
}

static uint32_t depth_of(const struct sync_payload *sync)
{
    return sync->flags & SYNC_HAS_CONTEXT ? (uint16_t)sync->depth : sync->depth;
}

static void start_run(struct cut *cut)
{
    const struct sync_payload *sync = &cut->input.run.sync;
    cut->is_selected = selects_thread(cut->selection, sync);
    cut->is_written = cut->is_resumed = false;
    cut->depth = depth_of(sync);
    cut->open.count = 0;
}

/* Keeps the run's depth and its open calls up to date. */
static void follow(struct cut *cut, bool is_kept)
{
    const struct placed_record *head = &cut->input.head;
    const struct stored_record *record = &head->stored;
    if (record->kind == RECORD_ENTRY)
        ARRAY_PUSH(cut->open,
                   (struct run_call){record->time, head->position, record->word, cut->depth++, is_kept});
    else if (record->kind == RECORD_EXIT)
        cut->depth = (uint32_t)excess_over(cut->depth, 1);
    else if (stored_has_span(record))
        cut->depth = stored_is_wide(record, WIDE_SLOW_CALL)
                         ? span_depth(record->value)
                         : (uint32_t)min_u64(cut->depth, span_depth(record->value));
    else if (stored_is_wide(record, WIDE_DEEP_EXIT))
        cut->depth = (uint32_t)min_u64(cut->depth, record->value);
    while (cut->open.count && cut->open.items[cut->open.count - 1].depth >= cut->depth)
        cut->open.count--;
}

static void write_run_start(struct cut *cut)
{
    const struct placed_record *head = &cut->input.head;
    struct run run = cut->input.run;
    if (!head->starts_run) {
        run.is_resumed = true;
        run.waited = run.sync.dropped = 0;
        run.sync.time = head->stored.time;
        if (!(run.sync.flags & SYNC_BY_TID))
            run.sync.depth += cut->depth - depth_of(&run.sync);
    }
    run_write_start(&cut->output, &run, head, is_sparse(cut));
    cut->is_written = true;
    cut->is_resumed = run.is_resumed;
}

/* A collector's run does not state its depth, which a wide exit would need. */
static void write_record(struct cut *cut)
{
    struct placed_record record = cut->input.head;
    const struct run_call *call = cut->open.count ? &cut->open.items[cut->open.count - 1] : NULL;
    if (record.stored.kind == RECORD_EXIT && call && !call->is_kept &&
        !(cut->input.run.sync.flags & SYNC_BY_TID)) {
        uint64_t time = record.stored.time;
        record.mark = call->position + 1;
        record.stored = call->depth < SHADOW_STACK_FRAMES
                            ? stored_wide(time, WIDE_EXIT, call->word,
                                          span_make(excess_over(time, call->time), call->depth))
                            : stored_wide(time, WIDE_DEEP_EXIT, call->word, call->depth);
    }
    run_write_record(&cut->output, &record);
}

static bool give_piece(struct cut *cut, struct stream_piece *piece)
{
    *piece = piece_finish(&cut->output, cut->number);
    cut->number += piece->records;
    return true;
}

/*
 * The output's pieces end where the input's do, so that overlapping cuts have the same ones. But a resumed
 * run stays in one piece, since only that one will be spliced.
 */
static bool ends_piece(const struct cut *cut)
{
    const struct placed_record *head = &cut->input.head;
    return piece_bytes(&cut->output) && (cut->lost || !run_has_room(&cut->output, head) ||
                                         (head->starts_piece && (head->starts_run || !cut->is_resumed)));
}

static void finish(struct cut *cut)
{
    struct cut_result *result = cut->result;
    result->has_more = cut->input.has_head;
    bool has_rest = !result->has_more &&
                    (cut->has_started || !cut->has_skipped || cut->selection->range.to == UINT64_MAX);
    if (!cut->has_started)
        result->extent.first = cut->passed;
    if (has_rest)
        cut->lost += cut->input.lost;
    else
        result->extent.end = cut->passed;
    cut->is_over = true;
}

static void leave_record(struct cut *cut, bool is_kept)
{
    struct run_reader *input = &cut->input;
    if (input->head.starts_run)
        *(cut->has_started ? &cut->result->dropped : &cut->result->dropped_before) += input->run.sync.dropped;
    follow(cut, is_kept);
    cut->passed = input->position;
    run_reader_advance(input);
}

static bool next_piece(struct piece_reader *reader, struct stream_piece *piece)
{
    struct cut *cut = (struct cut *)reader;
    struct run_reader *input = &cut->input;
    const struct placed_record *head = &input->head;
    while (!cut->is_over) {
        /* A record whose sync record is gone is as good as lost. */
        for (; input->has_head && !input->in_run; run_reader_advance(input))
            input->lost += stored_is_counted(&head->stored);
        if (!input->has_head || head->stored.time > cut->selection->range.to) {
            finish(cut);
            break;
        }
        if (head->starts_run)
            start_run(cut);
        bool is_hidden = trace_hides(input->trace, input->run.sync.cpu, head->stored.time);
        if (!cut->has_started && (head->stored.time < cut->selection->range.from || is_hidden)) {
            cut->has_skipped = true;
            input->lost = 0;
            leave_record(cut, false);
            continue;
        }
        if (!cut->has_started)
            cut->result->extent.first = cut->passed;
        cut->has_started = true;
        cut->lost += input->lost;
        input->lost = 0;
        /* The CPUs that share a ring of the pool each have their own hidden time. */
        bool is_kept = cut->is_selected && (cut->is_written || !is_hidden || !is_sparse(cut));
        if (is_kept && ends_piece(cut))
            return give_piece(cut, piece);
        if (is_kept) {
            cut->number += cut->lost;
            cut->lost = 0;
            if (!cut->is_written)
                write_run_start(cut);
            write_record(cut);
        }
        leave_record(cut, is_kept);
    }
    if (piece_bytes(&cut->output))
        return give_piece(cut, piece);
    /* An empty piece reports the losses that have no record after them. */
    bool has_losses = cut->lost;
    cut->number += cut->lost;
    cut->lost = 0;
    return has_losses && give_piece(cut, piece);
}

static void destroy(struct piece_reader *reader)
{
    struct cut *cut = (struct cut *)reader;
    run_reader_deinit(&cut->input);
    piece_builder_deinit(&cut->output);
    free(cut->open.items);
    free(cut);
}

/* The last piece that starts a run, among those that are known to lie before `from`; or else 0. */
static uint64_t find_start(struct trace *trace, uint32_t stream, uint64_t from)
{
    /* Drops are counted from the start. */
    if (!from || trace->end.dropped || !trace->source->operations->describe_piece)
        return 0;
    AUTO_FREE struct series *series = allocate_zeroed(OUTLINE_MAX_SERIES, sizeof *series);
    uint64_t start = 0;
    for (uint64_t number = 0; number < trace->streams.items[stream].pieces; number++) {
        struct cursor outline = piece_facts_of(trace, stream, number).outline;
        struct outline_head head;
        if (!cursor_left(&outline) || !outline_decode(outline, &head, series))
            break;
        if (!head.count || !series[head.last].thread)
            continue;
        if (series[head.last].last_time >= from)
            break;
        start = number;
    }
    return start;
}

struct piece_reader *cut_open(struct trace *trace, uint32_t stream, const struct cut_choice *selection,
                              struct cut_result *result)
{
    struct cut *cut = allocate_zeroed(1, sizeof *cut);
    *result = (struct cut_result){.extent = trace_extent(trace, stream)};
    *cut = (struct cut){.reader = {.next = next_piece, .destroy = destroy},
                        .selection = selection,
                        .result = result,
                        .passed = result->extent.first};
    bool hides_some = trace->shown_from.count && stream >= trace->info.cpus;
    result->extent.flags |= EXTENT_IS_CUT | (selection->threads || hides_some ? EXTENT_IS_SPARSE : 0);
    uint64_t pieces = stream < trace->streams.count ? trace->streams.items[stream].pieces : 0;
    uint64_t first = pieces ? find_start(trace, stream, selection->range.from) : 0;
    run_reader_init(&cut->input, trace, stream, first, pieces - first);
    return &cut->reader;
}
