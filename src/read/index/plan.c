/*
 * A call that is open at some moment was entered in the last series whose floor was at or below its depth. So
 * a thread's open calls come from a few series, each with a lower floor than all that follow it:
 *
 *     depth 3          ┌┐      ┌─┐   ┌┐ ┌──
 *           2    ┌─┐ ┌─┘└─┐  ┌─┘ └───┘└─┘
 *           1  ┌─┘ └─┘    └──┘
 *           0  ┘
 *     series   │  A  │  B  │  C  │  D  │ E │
 *     floor       0     1     1     2    2          A, C and E are kept
 *
 * The walk keeps them in a stack for each thread. A series is *pinned*, with all that is kept before it, if
 * the replay must meet it with the right calls open: it follows a gap, reports a loss, or ends a long call.
 */
#include "read/index/plan.h"

#include "read/index/series_walk.h"

struct kept_series {
    struct wanted_series wanted;
    uint32_t stream;
    uint32_t floor;
};

struct kept_track {
    ARRAY(struct kept_series) kept;
    size_t pinned; /* how many of them stay for good */
};

/* A collector names threads by tid, so all that have the same tid are kept or forgotten together. */
struct family {
    /* Both are track numbers plus 1, or 0. */
    uint32_t latest_thread;
    uint32_t collector;
    bool has_pins;
    uint64_t ends_at; /* when its latest thread ends, or 0. Series that start by then may yet come */
};

struct planner {
    struct plan *plan;
    uint64_t limit;
    uint64_t from;
    uint64_t long_ticks; /* 0 if no calls are wanted before the limit */
    uint16_t switch_id;
    uint64_t switches_end; /* with `long_ticks`, the time of the collector's last record */
    ARRAY(struct kept_track) tracks;
    struct id_map family_places;
    ARRAY(struct family) families;
};

static struct plan *plan_create(const struct trace *trace)
{
    struct plan *plan = allocate_zeroed(1, sizeof *plan);
    *plan = (struct plan){allocate_zeroed(trace->streams.count, sizeof *plan->streams), trace->streams.count};
    for (size_t i = 0; i < plan->stream_count; i++)
        plan->streams[i].all_from = trace->streams.items[i].pieces;
    return plan;
}

void plan_destroy(struct plan *plan)
{
    for (size_t i = 0; i < plan->stream_count; i++)
        free(plan->streams[i].wanted.items);
    free(plan->streams);
    free(plan);
}

static struct family *family_of(struct planner *planner, uint32_t tid)
{
    const struct id_map_cell *place = id_map_find(&planner->family_places, thread_id_from_tid(tid));
    if (place)
        return &planner->families.items[place->value];
    id_map_add(&planner->family_places, thread_id_from_tid(tid), (uint32_t)planner->families.count);
    ARRAY_PUSH(planner->families, (struct family){0});
    return &planner->families.items[planner->families.count - 1];
}

/* For a member of struct family. One that is 0 gives an empty track. */
static struct kept_track *track_at(struct planner *planner, uint32_t number)
{
    return ARRAY_AT(planner->tracks, number);
}

static void pin(struct planner *planner, struct family *family)
{
    family->has_pins = true;
    track_at(planner, family->latest_thread)->pinned = track_at(planner, family->latest_thread)->kept.count;
    track_at(planner, family->collector)->pinned = track_at(planner, family->collector)->kept.count;
}

/* Nothing is left of a thread that has ended. But a replay that has met it must also meet its end. */
static void end_family(struct planner *planner, struct family *family)
{
    if (family->has_pins) {
        pin(planner, family);
        family->ends_at = 0;
        return;
    }
    for (int i = 0; i < 2; i++) {
        struct kept_track *track = track_at(planner, i ? family->collector : family->latest_thread);
        free(track->kept.items);
        *track = (struct kept_track){0};
    }
    *family = (struct family){0};
}

static bool has_long_call(const struct planner *planner, const struct placed_series *placed)
{
    const struct series *series = &placed->series;
    if (series->flags & SERIES_BY_TID)
        return false;
    /* The collector's records go to the thread from its first run on, and a long pause needs it as it was. */
    if (planner->switch_id && placed->joint == JOINT_FIRST)
        return true;
    /* In a file that was cut short, a pause may lack its second switch. The thread's next record ends it. */
    if (placed->previous <= planner->switches_end && series->last_time >= planner->switches_end)
        return true;
    uint64_t since = series->flags & SERIES_ENDS_THREAD ? placed->thread_began : series->first_time;
    since = planner->switch_id ? min_u64(since, placed->previous) : since;
    return series->last_time >= planner->from &&
           max_u64(series->longest, series->last_time - since) >= planner->long_ticks;
}

static bool must_pin(const struct planner *planner, const struct placed_series *placed)
{
    return placed->piece_end >= planner->limit || placed->joint == JOINT_GAP || placed->follows_loss ||
           (placed->series.flags & SERIES_HAS_DROPS) ||
           (planner->long_ticks && has_long_call(planner, placed));
}

/* Drops what the series makes needless. Returns whether there was any. */
static bool supersede(struct planner *planner, const struct family *family,
                      const struct placed_series *placed)
{
    const struct series *series = &placed->series;
    struct kept_track *collector = track_at(planner, family->collector);
    if (series->flags & SERIES_BY_TID) {
        /* A switch says all that the earlier ones did, unless long pauses are wanted. */
        if (series->runs && !planner->long_ticks &&
            (series->last_event == planner->switch_id || !planner->switch_id))
            collector->kept.count = collector->pinned;
        return false;
    }
    struct kept_track *track = track_at(planner, placed->track + 1);
    size_t count = track->kept.count;
    while (placed->joint == JOINT_SMOOTH && track->kept.count > track->pinned &&
           track->kept.items[track->kept.count - 1].floor >= placed->floor)
        track->kept.count--;
    return track->kept.count < count;
}

static void take_series(struct planner *planner, const struct placed_series *placed)
{
    const struct series *series = &placed->series;
    struct stream_plan *stream = &planner->plan->streams[placed->stream];
    if (placed->piece_end >= planner->limit)
        stream->all_from = min_u64(stream->all_from, placed->piece);
    if (!series->thread) {
        ARRAY_PUSH(stream->wanted, (struct wanted_series){.piece = placed->piece});
        return;
    }
    struct family *family = family_of(planner, series->tid);
    if (family->ends_at && series->first_time > family->ends_at)
        end_family(planner, family);
    bool is_collectors = series->flags & SERIES_BY_TID;
    uint32_t *member = is_collectors ? &family->collector : &family->latest_thread;
    /* From here on, the collector's records go to this thread and not to the one before it. */
    bool takes_over = *member && *member != placed->track + 1;
    if (takes_over)
        pin(planner, family);
    *member = placed->track + 1;

    family->has_pins |= is_collectors && planner->long_ticks;
    bool is_pinned = takes_over || must_pin(planner, placed);
    bool has_skipped = !is_pinned && supersede(planner, family, placed);
    struct kept_track *track = track_at(planner, *member);
    ARRAY_PUSH(track->kept, (struct kept_series){{placed->piece, series->thread, series->first_run,
                                                  series->runs, has_skipped ? placed->floor : NO_DEPTH},
                                                 placed->stream,
                                                 placed->floor});
    if (is_pinned)
        pin(planner, family);
    if ((series->flags & SERIES_ENDS_THREAD) && (is_collectors || !family->collector))
        family->ends_at = series->last_time;
    family->has_pins |= family->ends_at && series->last_time > family->ends_at;
}

static int compare_wanted(const void *a, const void *b)
{
    uint64_t first = ((const struct wanted_series *)a)->piece;
    uint64_t second = ((const struct wanted_series *)b)->piece;
    return (first > second) - (first < second);
}

static void gather(struct planner *planner, const struct series_walk *walk)
{
    struct plan *plan = planner->plan;
    for (size_t i = 0; i < planner->families.count; i++)
        if (planner->families.items[i].ends_at)
            end_family(planner, &planner->families.items[i]);
    for (size_t i = 0; i < planner->tracks.capacity; i++) {
        const struct kept_track *track = &planner->tracks.items[i];
        for (size_t at = 0; at < track->kept.count; at++)
            ARRAY_PUSH(plan->streams[track->kept.items[at].stream].wanted, track->kept.items[at].wanted);
        free(track->kept.items);
    }
    for (uint32_t i = 0; i < plan->stream_count; i++) {
        struct stream_plan *stream = &plan->streams[i];
        stream->all_from = min_u64(stream->all_from, series_walk_position(walk, i));
        if (stream->wanted.count)
            qsort(stream->wanted.items, stream->wanted.count, sizeof *stream->wanted.items, compare_wanted);
    }
}

/*
 * A loss may have taken the end of a run, which leaves calls open that then seem to be long. If a collector
 * has lost switches, any of the thread's own records may be the one that ends a pause.
 */
static bool is_obstacle(const struct planner *planner, const struct placed_series *placed)
{
    const struct series *series = &placed->series;
    bool lacks_switches =
        planner->switch_id && (series->flags & SERIES_BY_TID) && (series->flags & SERIES_HAS_DROPS);
    return series_is_opaque(series) ||
           (planner->long_ticks && (lacks_switches || (placed->follows_loss && placed->piece)));
}

static uint64_t collectors_end(const struct trace *trace)
{
    uint64_t end = 0;
    struct series_walk *walk = series_walk_create(trace);
    for (const struct placed_series *placed; (placed = series_walk_next(walk, UINT64_MAX));)
        end = max_u64(end, placed->series.flags & SERIES_BY_TID ? placed->series.last_time : 0);
    series_walk_destroy(walk);
    return end;
}

/* Returns NULL if it meets an obstacle, and then sets the limit to that one's start. */
static struct plan *make_plan(const struct trace *trace, uint64_t from, uint64_t *limit, uint64_t long_ticks)
{
    struct planner planner = {plan_create(trace), *limit, from, long_ticks,
                              .switch_id = symbols_builtin_id(&trace->symbols, BUILTIN_SWITCH)};
    planner.switches_end = long_ticks && planner.switch_id ? collectors_end(trace) : UINT64_MAX;
    struct series_walk *walk = series_walk_create(trace);
    const struct placed_series *placed;
    while ((placed = series_walk_next(walk, *limit)) && !is_obstacle(&planner, placed))
        take_series(&planner, placed);
    gather(&planner, walk);
    if (placed) {
        *limit = placed->series.first_time;
        plan_destroy(planner.plan);
        planner.plan = NULL;
    }
    series_walk_destroy(walk);
    free(planner.tracks.items);
    free(planner.families.items);
    id_map_deinit(&planner.family_places);
    return planner.plan;
}

struct plan *plan_seek(const struct trace *trace, uint64_t time)
{
    struct plan *plan = make_plan(trace, 0, &time, 0);
    return plan ? plan : make_plan(trace, 0, &time, 0);
}

struct plan *plan_long_calls(const struct trace *trace, uint64_t from, uint64_t to, uint64_t ticks)
{
    return make_plan(trace, from, &to, ticks);
}

/* `seen` maps each thread to its latest identity. */
static bool is_new(struct id_map *seen, const struct series *series)
{
    struct id_map_cell *last = id_map_find(seen, series->thread);
    bool has_changed = !last || last->value != series->identity;
    if (last)
        last->value = series->identity;
    else
        id_map_add(seen, series->thread, series->identity);
    return has_changed;
}

struct plan *plan_new_threads(const struct trace *trace)
{
    struct plan *plan = plan_create(trace);
    AUTO_FREE struct series *series = allocate_zeroed(OUTLINE_MAX_SERIES, sizeof *series);
    for (uint32_t stream = 0; stream < plan->stream_count; stream++) {
        struct id_map seen = {0};
        for (uint64_t piece = 0; piece < trace->streams.items[stream].pieces; piece++) {
            struct outline_head head;
            bool is_sound = outline_decode(index_piece(trace, stream, piece).outline, &head, series);
            bool is_wanted = false;
            for (uint32_t i = 0; is_sound && i < head.count; i++)
                is_wanted |= series[i].thread && is_new(&seen, &series[i]);
            if (is_wanted)
                ARRAY_PUSH(plan->streams[stream].wanted, (struct wanted_series){.piece = piece});
        }
        id_map_deinit(&seen);
    }
    return plan;
}

uint64_t plan_count_wanted(const struct plan *plan)
{
    uint64_t pieces = 0;
    for (const struct stream_plan *stream = plan->streams; stream < plan->streams + plan->stream_count;
         stream++)
        for (size_t i = 0; i < stream->wanted.count; i++)
            pieces += !i || stream->wanted.items[i].piece != stream->wanted.items[i - 1].piece;
    return pieces;
}

uint64_t plan_next_piece(const struct stream_plan *plan, uint64_t number, size_t *at)
{
    while (*at < plan->wanted.count && plan->wanted.items[*at].piece < number)
        ++*at;
    return max_u64(number, min_u64(*at < plan->wanted.count ? plan->wanted.items[*at].piece : UINT64_MAX,
                                   plan->all_from));
}

bool plan_wants_run(const struct stream_plan *plan, uint64_t piece, size_t at,
                    const struct sync_payload *sync, uint32_t *skipped_to)
{
    bool is_wanted = piece >= plan->all_from;
    *skipped_to = NO_DEPTH;
    for (; at < plan->wanted.count && plan->wanted.items[at].piece == piece; at++) {
        const struct wanted_series *wanted = &plan->wanted.items[at];
        bool is_thread = wanted->thread == sync->thread;
        is_wanted |=
            !wanted->thread ||
            (is_thread && ((sync->flags & SYNC_BY_TID) || sync->run - wanted->first_run < wanted->runs));
        if (is_thread && wanted->runs && sync->run == wanted->first_run)
            *skipped_to = wanted->skipped_to;
    }
    return is_wanted;
}
