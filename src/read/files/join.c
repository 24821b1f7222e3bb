#include "read/files/join.h"

#include "read/files/combined.h"
#include "read/files/join_plan.h"

#include <string.h>

/* A reader that seeks into a splice has to make all of its pieces up to there. */
#define LONGEST_QUICK_SPLICE 64

struct join {
    struct combined_source combined;
    ARRAY(struct joined_stream) streams;
};

struct join_reader {
    struct piece_reader reader;
    const struct join *join;
    uint32_t stream;
    uint64_t next;
    struct piece_reader *inner; /* of a part or of a splice */
    struct joined_piece ready;  /* the piece that `inner` gives next */
};

static void close_inner(struct join_reader *reader)
{
    if (reader->inner)
        reader->inner->destroy(reader->inner);
    reader->inner = NULL;
}

static void read_spliced(struct join_reader *reader, const struct joined_piece *wanted,
                         struct stream_piece *piece)
{
    if (!reader->inner || reader->ready.number > wanted->number) {
        close_inner(reader);
        reader->inner = splice_open(&reader->join->streams.items[reader->stream].splices.items[wanted->from]);
        reader->ready.number = 0;
    }
    for (; reader->ready.number <= wanted->number; reader->ready.number++)
        if (!reader->inner->next(reader->inner, piece))
            *piece = (struct stream_piece){0};
}

static void read_passed(struct join_reader *reader, const struct joined_piece *wanted,
                        struct stream_piece *piece)
{
    struct trace *part = reader->join->combined.parts[wanted->from];
    if (!reader->inner)
        reader->inner = part->source->operations->open_stream(part->source, reader->stream);
    reader->inner->seek(reader->inner, wanted->number);
    combined_read_piece(part, reader->inner, piece);
}

static bool next_piece(struct piece_reader *base, struct stream_piece *piece)
{
    struct join_reader *reader = (struct join_reader *)base;
    const struct joined_stream *stream = &reader->join->streams.items[reader->stream];
    if (reader->next >= stream->pieces.count) {
        close_inner(reader);
        return false;
    }
    const struct joined_piece *wanted = &stream->pieces.items[reader->next++];
    if (wanted->is_spliced != reader->ready.is_spliced || wanted->from != reader->ready.from)
        close_inner(reader);
    reader->ready.is_spliced = wanted->is_spliced;
    reader->ready.from = wanted->from;
    (wanted->is_spliced ? read_spliced : read_passed)(reader, wanted, piece);
    piece->first_record = wanted->facts.first_record;
    piece->records = wanted->facts.records;
    return true;
}

static void seek_piece(struct piece_reader *reader, uint64_t number)
{
    ((struct join_reader *)reader)->next = number;
}

static void close_stream(struct piece_reader *reader)
{
    close_inner((struct join_reader *)reader);
    free(reader);
}

static struct piece_reader *open_stream(struct trace_source *source, uint32_t stream)
{
    struct join_reader *reader = allocate_zeroed(1, sizeof *reader);
    *reader =
        (struct join_reader){{next_piece, close_stream, seek_piece}, (struct join *)source, .stream = stream};
    return &reader->reader;
}

static struct piece_facts describe_piece(struct trace_source *source, uint32_t stream, uint64_t number)
{
    return ((struct join *)source)->streams.items[stream].pieces.items[number].facts;
}

static ssize_t read_stack(struct trace_source *source, size_t index, struct shadow_stack *shadow)
{
    const struct combined_source *combined = (struct combined_source *)source;
    struct part_stack stack = combined->stacks.items[index];
    struct trace_source *part = combined->parts[stack.part]->source;
    return part->operations->read_stack(part, stack.index, shadow);
}

static void destroy(struct trace_source *source)
{
    struct join *join = (struct join *)source;
    for (size_t i = 0; i < join->streams.count; i++)
        joined_stream_deinit(&join->streams.items[i]);
    free(join->streams.items);
    free(join->combined.stacks.items);
    free(join);
}

/* Whether a file that has its End chunk reaches the stream's end. */
static bool is_finished(const struct trace *trace, struct file_extent extent)
{
    for (size_t i = 0; i < trace->parts.count; i++)
        if (trace->parts.items[i]->has_end &&
            trace_extent(trace->parts.items[i], extent.stream).end >= extent.end)
            return true;
    return false;
}

static void join_streams(struct trace *trace, struct join *join)
{
    size_t count = 0;
    for (size_t i = 0; i < trace->parts.count; i++)
        count = max_u64(count,
                        max_u64(trace->parts.items[i]->streams.count, trace->parts.items[i]->extents.count));
    for (uint32_t number = 0; number < count; number++) {
        struct joined_stream stream;
        joined_stream_init(&stream, trace->parts.items, trace->parts.count, number);
        ARRAY_PUSH(join->streams, stream);
        ARRAY_PUSH(trace->extents, stream.extent);
        for (size_t i = 0; i < stream.pieces.count; i++) {
            const struct piece_facts *facts = &stream.pieces.items[i].facts;
            trace_count_piece(trace, &(struct chunk_header){.stream = (uint16_t)number,
                                                            .first_record = facts->first_record,
                                                            .records = facts->records});
        }
        trace->missing += stream.missing;
        trace->has_end &= is_finished(trace, stream.extent);
        join->combined.seeks_slowly |= stream.longest_splice > LONGEST_QUICK_SPLICE;
    }
    /* The splices may have met damage. */
    for (size_t i = 0; i < trace->parts.count; i++)
        source_note_damage(trace->source, trace->parts.items[i]->source->first_damage);
}

static void join_stacks(struct trace *trace, struct join *join)
{
    struct id_map threads = {0};
    struct shadow_stack shadow;
    for (size_t part = 0; part < trace->parts.count; part++) {
        for (size_t i = 0; i < trace->parts.items[part]->stack_count; i++) {
            if (!trace_stack(trace->parts.items[part], i, &shadow) || !shadow.head.thread ||
                id_map_find(&threads, shadow.head.thread))
                continue;
            id_map_add(&threads, shadow.head.thread, 0);
            ARRAY_PUSH(join->combined.stacks, (struct part_stack){part, i});
        }
    }
    trace->stack_count = join->combined.stacks.count;
    id_map_deinit(&threads);
}

/* Both kinds of item start with their time in ticks. */
static int compare_ticks(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a;
    uint64_t second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

static void join_timelines(struct trace *trace)
{
    struct timeline all = {0};
    for (size_t i = 0; i < trace->parts.count; i++) {
        const struct timeline *timeline = &trace->parts.items[i]->timeline;
        /* A trace with no points has been given one at zero. */
        for (size_t at = 0; at < timeline->points.count; at++)
            if (timeline->points.count > 1 || timeline->points.items[at].ns)
                ARRAY_PUSH(all.points, timeline->points.items[at]);
        for (size_t at = 0; at < timeline->epochs.count; at++)
            ARRAY_PUSH(all.epochs, timeline->epochs.items[at]);
        trace->timeline.has_gone_back |= timeline->has_gone_back;
    }
    if (all.points.count)
        qsort(all.points.items, all.points.count, sizeof *all.points.items, compare_ticks);
    if (all.epochs.count)
        qsort(all.epochs.items, all.epochs.count, sizeof *all.epochs.items, compare_ticks);
    for (size_t i = 0; i < all.points.count; i++)
        timeline_add(&trace->timeline, all.points.items[i]);
    for (size_t i = 0; i < all.epochs.count; i++)
        timeline_add_epoch(&trace->timeline, all.epochs.items[i]);
    timeline_deinit(&all);
}

/* The pool has made equal entries the very same, so their addresses tell them apart. */
static void join_catalogs(struct trace *trace)
{
    struct entry_pool seen = {0};
    for (size_t part = 0; part < trace->parts.count; part++) {
        for (size_t i = 0; i < trace->parts.items[part]->catalog.count; i++) {
            struct cursor entry = trace->parts.items[part]->catalog.items[i];
            const uint64_t address[] = {0, (uintptr_t)entry.at};
            if (entry_pool_add(&seen, cursor_over(address, sizeof address)) == trace->catalog.count)
                ARRAY_PUSH(trace->catalog, entry);
        }
    }
    entry_pool_deinit(&seen);
}

/* A file's drops are those since the file before it, and its other figures are from the recording's start. */
static void join_ends(struct trace *trace)
{
    uint64_t dropped_by_end = 0;
    trace->identity.dropped_before = UINT64_MAX;
    for (size_t i = 0; i < trace->parts.count; i++) {
        const struct trace *part = trace->parts.items[i];
        trace->has_end |= part->has_end;
        trace->identity.dropped_before =
            min_u64(trace->identity.dropped_before, part->identity.dropped_before);
        dropped_by_end = max_u64(dropped_by_end, part->identity.dropped_before + part->end.dropped);
        if (part->end.ending != ENDING_UNKNOWN) {
            trace->end.ending = part->end.ending;
            trace->end.code = part->end.code;
        }
        for (size_t counter = 0; counter < LOSS_COUNTER_ROOM; counter++)
            trace->end.loss_counters[counter] =
                max_u64(trace->end.loss_counters[counter], part->end.loss_counters[counter]);
    }
    trace->end.dropped = excess_over(dropped_by_end, trace->identity.dropped_before);
}

/* Takes the counts of the latest file that has any, which are the largest. */
static void join_counts(struct trace *trace)
{
    uint64_t most = 0;
    for (size_t i = 0; i < trace->parts.count; i++) {
        const struct trace *part = trace->parts.items[i];
        const struct file_count *counts =
            part->counts.count ? part->counts.items : part->withheld_counts.items;
        size_t count = part->counts.count + part->withheld_counts.count;
        uint64_t calls = count;
        for (size_t at = 0; at < count; at++)
            calls += counts[at].calls;
        if (!count || calls < most || (calls == most && part->identity.counted_records))
            continue;
        most = calls;
        trace->identity.counted_records = part->identity.counted_records;
        trace->counts.count = 0;
        for (size_t at = 0; at < count; at++)
            ARRAY_PUSH(trace->counts, counts[at]);
    }
}

/* Takes the tables of the file that was saved last, of those that have any. */
static void join_hists(struct trace *trace)
{
    const struct trace *latest = NULL;
    uint64_t latest_ticks = 0;
    for (size_t i = 0; i < trace->parts.count; i++) {
        const struct trace *part = trace->parts.items[i];
        const struct timeline *timeline = &part->timeline;
        uint64_t ticks =
            timeline->points.count ? timeline->points.items[timeline->points.count - 1].ticks : 0;
        if (part->hists.count && ticks >= latest_ticks) {
            latest = part;
            latest_ticks = ticks;
        }
    }
    if (latest)
        trace_add_hists(trace, latest, 0);
}

/* The files agree on these, but some may lack them. Only a live trail's threshold can change. */
static void join_descriptions(struct trace *trace, const struct trace *part)
{
    if (!trace->command) {
        trace->info = part->info;
        trace->command = string_copy(part->command);
        trace->kernel_release = string_copy(part->kernel_release);
        trace->max_latency = part->max_latency;
    }
    trace->info.thresh_ns = max_u64(trace->info.thresh_ns, part->info.thresh_ns);
    if (!trace->host.name[0])
        trace->host = part->host;
    calibration_complete(&trace->calibration, &part->calibration);
    if (!trace->expects_untimed) {
        trace->expects_untimed = part->expects_untimed;
        trace->clock_cost = part->clock_cost;
    }
    for (size_t i = trace->recordings.count; i < part->recordings.count; i++)
        ARRAY_PUSH(trace->recordings,
                   (struct trace_recording){part->recordings.items[i].head,
                                            string_copy(part->recordings.items[i].command)});
    for (size_t i = 0; i < part->remarks.count; i++)
        combined_add_remark(trace, part->remarks.items[i]);
}

void trace_open_joined(struct trace *trace, struct trace **parts, size_t count)
{
    struct join *join = allocate_zeroed(1, sizeof *join);
    combined_init(trace, &join->combined,
                  (struct source_operations){open_stream, read_stack, destroy, describe_piece}, parts, count);
    trace->identity.recording = trace_recording_id(parts[0]);
    for (size_t i = 0; i < count; i++)
        join_descriptions(trace, parts[i]);
    join_ends(trace);
    join_streams(trace, join);
    join_stacks(trace, join);
    join_timelines(trace);
    join_catalogs(trace);
    join_counts(trace);
    join_hists(trace);
    trace_finish(trace);
}

/* Equal only for copies of a file. */
static uint64_t hash_contents(struct trace *trace)
{
    uint64_t hash = hash_bytes(HASH_SEED, &trace->records, sizeof trace->records);
    for (uint32_t stream = 0; stream < trace->streams.count; stream++) {
        struct piece_reader *reader = trace->source->operations->open_stream(trace->source, stream);
        struct stream_piece piece;
        if (reader->next(reader, &piece) && piece.columns)
            hash = hash_bytes(hash, piece.columns, piece.size);
        reader->destroy(reader);
    }
    return hash;
}

/*
 * A file of version 1 states no recording. Its records have their positions, unless it is a copy of a live
 * trail or holds one delay.
 */
uint64_t trace_recording_id(struct trace *trace)
{
    if (trace->identity.recording)
        return trace->identity.recording;
    uint64_t id = recording_origin(trace->host.name, trace->timeline.points.items[0]);
    if (!trace->host.name[0] || !trace->has_end || trace->shown_from.count || trace->max_latency.number)
        id ^= hash_contents(trace);
    return trace->identity.recording = max_u64(id, 1);
}
