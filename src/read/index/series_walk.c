#include "read/index/series_walk.h"

#include <string.h>

struct walked_stream {
    struct placed_series head;   /* its next series, with the members that need no thread */
    ARRAY(struct series) series; /* of head.piece */
    size_t next;
    uint64_t pieces;
    uint64_t accounted;
    /* The run that the next piece may continue. Its `thread` is 0 if there is none. */
    struct series open_run;
    uint64_t open_run_time;
    bool has_unreported_loss;
    uint32_t interrupted; /* as in struct stream */
};

struct track {
    uint32_t next_run;
    uint32_t depth;
    uint32_t floor;
    uint32_t unseen_depth; /* the calls below it were entered before the thread's first record */
    uint64_t began;
    uint64_t last_time;
    bool has_ended;
};

struct series_walk {
    const struct trace *trace;
    struct walked_stream *streams;
    ARRAY(struct walked_stream *) queue; /* those with series left, the earliest last */
    struct id_map track_numbers;
    ARRAY(struct track) tracks;
    struct placed_series current;
    struct series decoded[OUTLINE_MAX_SERIES];
};

/* Makes a series of the records that continue the last piece's run. It has no runs of its own. */
static void adopt_continuation(const struct walked_stream *stream, struct series *series)
{
    uint64_t base = stream->open_run_time;
    series->thread = stream->open_run.thread;
    series->tid = stream->open_run.tid;
    series->flags |= stream->open_run.flags & SERIES_BY_TID;
    series->last_time = series->thread ? base + ((series->last_time - base) & RECORD_TIME_MASK) : 0;
    /* A short exit may end a call from anywhere in the run. */
    series->longest = max_u64(series->longest, excess_over(series->last_time, base));
    series->first_time = series->runs = 0;
}

static void read_piece(struct series_walk *walk, struct walked_stream *stream)
{
    struct placed_series *head = &stream->head;
    struct piece_facts facts = index_piece(walk->trace, head->stream, head->piece);
    struct outline_head outline;
    bool is_sound = outline_decode(facts.outline, &outline, walk->decoded);
    bool has_loss = !is_sound || facts.first_record > stream->accounted;
    stream->accounted = facts.first_record + facts.records;
    if (has_loss && stream->open_run.thread && !(stream->open_run.flags & SERIES_BY_TID))
        stream->interrupted = stream->open_run.thread;
    if (has_loss)
        stream->open_run.thread = 0;
    if (!is_sound || !outline.count) {
        outline = (struct outline_head){.count = 1};
        walk->decoded[0] =
            (struct series){.floor = NO_DEPTH, .anchor = NO_DEPTH, .last_time = stream->open_run_time};
    }
    bool starts_runs = outline.count > 1 || walk->decoded[0].thread;
    if (!walk->decoded[0].thread)
        adopt_continuation(stream, &walk->decoded[0]);
    if (starts_runs) {
        stream->open_run = walk->decoded[outline.last];
        stream->open_run_time = outline.last_sync_time;
    }
    head->follows_loss = has_loss || stream->has_unreported_loss || !walk->decoded[0].thread;
    stream->has_unreported_loss = head->follows_loss && !starts_runs;
    head->new_records = facts.records;

    uint64_t earliest = head->piece_end;
    for (uint32_t i = 0; i < outline.count; i++) {
        struct series *series = &walk->decoded[i];
        series->first_time = earliest = max_u64(series->first_time, earliest);
        series->last_time = max_u64(series->last_time, earliest);
        earliest = series->runs ? earliest : series->last_time;
        head->piece_end = max_u64(head->piece_end, series->last_time);
    }
    stream->series.count = stream->next = 0;
    ARRAY_APPEND(stream->series, walk->decoded, outline.count);
}

static bool comes_before(const struct walked_stream *a, const struct walked_stream *b)
{
    uint64_t first = a->head.series.first_time;
    uint64_t second = b->head.series.first_time;
    return first != second ? first < second : a < b;
}

/* Gives the stream its next head, and a place in the queue if there is one. */
static void advance(struct series_walk *walk, struct walked_stream *stream)
{
    stream->head.new_records = 0;
    if (stream->next == stream->series.count) {
        stream->head.piece += stream->series.count != 0;
        if (stream->head.piece == stream->pieces)
            return;
        read_piece(walk, stream);
    }
    stream->head.series = stream->series.items[stream->next++];
    ARRAY_PUSH(walk->queue, stream);
    size_t at = walk->queue.count - 1;
    for (; at && comes_before(walk->queue.items[at - 1], stream); at--)
        walk->queue.items[at] = walk->queue.items[at - 1];
    walk->queue.items[at] = stream;
}

struct series_walk *series_walk_create(const struct trace *trace)
{
    struct series_walk *walk = allocate_zeroed(1, sizeof *walk);
    walk->trace = trace;
    walk->streams = allocate_zeroed(trace->streams.count, sizeof *walk->streams);
    for (uint32_t i = 0; i < trace->streams.count; i++) {
        walk->streams[i] = (struct walked_stream){.head.stream = i, .pieces = trace->streams.items[i].pieces};
        advance(walk, &walk->streams[i]);
    }
    return walk;
}

void series_walk_destroy(struct series_walk *walk)
{
    for (size_t i = 0; i < walk->trace->streams.count; i++)
        free(walk->streams[i].series.items);
    free(walk->streams);
    free(walk->queue.items);
    free(walk->tracks.items);
    id_map_deinit(&walk->track_numbers);
    free(walk);
}

static enum joint joint_of(const struct track *track, const struct series *series)
{
    if (!series->runs)
        return track->has_ended ? JOINT_GAP : JOINT_TIGHT;
    if (series->flags & SERIES_BY_TID)
        return JOINT_SMOOTH;
    if (track->has_ended || series->first_run != track->next_run || series->first_time < track->last_time)
        return JOINT_GAP;
    /* A signal handler may have written the sync record halfway through a hook, with a wrong depth. */
    return series->depth == track->depth && (series->flags & SERIES_PASSES_TIME) ? JOINT_SMOOTH : JOINT_TIGHT;
}

/* As runs_start(), this believes a sync record's depth only after a gap. */
static void follow(struct track *track, struct placed_series *placed)
{
    const struct series *series = &placed->series;
    if (placed->joint == JOINT_FIRST || track->has_ended) {
        *track = (struct track){series->first_run, series->depth, NO_DEPTH, series->depth,
                                .began = series->first_time};
    } else if (series->runs && (int32_t)(series->first_run - track->next_run) > 0) {
        track->next_run = series->first_run;
        track->depth = series->depth;
    }
    placed->previous = track->last_time;
    placed->thread_began = track->began;
    placed->floor = (uint32_t)min_u64(track->depth, series->floor);
    track->depth = (series->anchor == NO_DEPTH ? track->depth : series->anchor) + series->rise;
    placed->floor = (uint32_t)min_u64(placed->floor, track->depth);
    placed->ends_unseen_call = placed->floor < track->unseen_depth;
    track->unseen_depth = (uint32_t)min_u64(track->unseen_depth, placed->floor);
    if (placed->joint == JOINT_TIGHT)
        placed->floor = (uint32_t)min_u64(placed->floor, track->floor);
    track->floor = placed->floor;
    track->next_run += series->runs;
    track->last_time = max_u64(track->last_time, series->last_time);
    track->has_ended = (series->flags & (SERIES_ENDS_THREAD | SERIES_BY_TID)) == SERIES_ENDS_THREAD;
}

static void place(struct series_walk *walk, struct placed_series *placed)
{
    const struct id_map_cell *number = id_map_find(&walk->track_numbers, placed->series.thread);
    placed->track = number ? number->value : (uint32_t)walk->tracks.count;
    placed->joint = number ? joint_of(&walk->tracks.items[placed->track], &placed->series) : JOINT_FIRST;
    if (!number) {
        id_map_add(&walk->track_numbers, placed->series.thread, placed->track);
        ARRAY_PUSH(walk->tracks, (struct track){0});
    }
    follow(&walk->tracks.items[placed->track], placed);
}

const struct placed_series *series_walk_next(struct series_walk *walk, uint64_t limit)
{
    struct walked_stream *stream = walk->queue.count ? walk->queue.items[walk->queue.count - 1] : NULL;
    if (!stream || stream->head.series.first_time >= limit)
        return NULL;
    walk->queue.count--;
    walk->current = stream->head;
    if (walk->current.series.thread)
        place(walk, &walk->current);
    advance(walk, stream);
    const struct id_map_cell *number =
        stream->interrupted ? id_map_find(&walk->track_numbers, stream->interrupted) : NULL;
    if (number)
        walk->tracks.items[number->value].next_run--;
    stream->interrupted = 0;
    return &walk->current;
}

uint64_t series_walk_position(const struct series_walk *walk, uint32_t stream)
{
    return walk->streams[stream].head.piece;
}
