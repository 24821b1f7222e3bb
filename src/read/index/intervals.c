#include "read/index/intervals.h"

#include "base/parallel.h"
#include "read/index/plan.h"
#include "read/index/series_walk.h"

#include <pthread.h>

/* Each worker opens every stream, and an open stream takes about 100 KB. */
#define MOST_OPEN_STREAMS 1024

struct sharing {
    const struct intervals *intervals;
    struct trace *trace;
    struct interval_work *work;
    size_t seek_cost; /* a seek may have to read as much as this many intervals hold */
    size_t total;
    size_t done;
    bool has_failed;
    pthread_mutex_t lock; /* guards `next` and the work's `reasons` */
    size_t next;
};

static void drop_starts_after(struct intervals *intervals, uint64_t time)
{
    while (intervals->starts.items[intervals->starts.count - 1] > time)
        intervals->starts.count--;
}

/*
 * What a replay learns late can change the figures of earlier times, and those must not lie beyond a
 * checkpoint. A call that lacks its entry is known only at its exit. One that is open across a gap may turn
 * out to have ended in it.
 */
void intervals_init(struct intervals *intervals, struct trace *trace, progress_callback *progress)
{
    *intervals = (struct intervals){0};
    ARRAY_PUSH(intervals->starts, 0);
    index_build(trace, progress);
    struct series_walk *walk = series_walk_create(trace);
    uint64_t records = 0;
    uint64_t earliest = 0; /* the next checkpoint must be later than this */
    for (const struct placed_series *placed;
         (placed = series_walk_next(walk, UINT64_MAX - REPLAY_SLICE_TICKS));) {
        const struct series *series = &placed->series;
        if (series_is_opaque(series) || (series->thread && placed->joint == JOINT_GAP)) {
            drop_starts_after(intervals, series->first_time);
            break;
        }
        if (series->thread && placed->ends_unseen_call) {
            drop_starts_after(intervals, placed->thread_began);
            earliest = max_u64(earliest, series->last_time);
        }
        records += series->first_time >= intervals->starts.items[intervals->starts.count - 1]
                       ? placed->new_records
                       : 0;
        uint64_t checkpoint = (series->first_time | (REPLAY_SLICE_TICKS - 1)) + 1;
        if (records >= trace->interval_records && checkpoint > earliest) {
            ARRAY_PUSH(intervals->starts, earliest = checkpoint);
            records = 0;
        }
    }
    series_walk_destroy(walk);
}

unsigned intervals_workers(const struct intervals *intervals, const struct trace *trace)
{
    size_t streams = 0;
    for (size_t i = 0; i < trace->streams.count; i++)
        streams += trace->streams.items[i].pieces != 0;
    size_t affordable = max_u64(MOST_OPEN_STREAMS / max_u64(streams, 1), 2);
    return (unsigned)min_u64(min_u64(parallel_cpus(), affordable), intervals->starts.count);
}

/* It is 0 unless many threads have calls open: idle ones, and those that were killed or have called exec. */
static size_t measure_seek_cost(const struct intervals *intervals, const struct trace *trace)
{
    size_t count = intervals->starts.count;
    if (count == 1)
        return 0;
    uint64_t pieces = 0;
    for (size_t i = 0; i < trace->streams.count; i++)
        pieces += trace->streams.items[i].pieces;
    struct plan *plan = plan_seek(trace, intervals->starts.items[count - 1]);
    size_t cost = plan_count_wanted(plan) * count / max_u64(pieces, 1);
    plan_destroy(plan);
    return cost;
}

static bool is_wanted(const struct sharing *sharing, size_t interval)
{
    return !sharing->work->wanted || sharing->work->wanted[interval];
}

/*
 * Takes the intervals from `*first` up to the result. A worker has to seek only to the first, so it takes
 * many while many are left, and fewer towards the end, when the workers should finish together. Where
 * seeks are dear, it takes enough to pay for one, and reads through unwanted intervals if that is cheaper.
 */
static size_t take_batch(struct sharing *sharing, size_t *first)
{
    size_t count = sharing->intervals->starts.count;
    unsigned workers = sharing->work->workers;
    pthread_mutex_lock(&sharing->lock);
    while (sharing->next < count && !is_wanted(sharing, sharing->next))
        sharing->next++;
    *first = sharing->next;
    size_t least = sharing->seek_cost / 2;
    size_t limit = *first + max_u64((count - *first) / (2 * (size_t)workers) + 1, least);
    limit = workers == 1 || limit + least > count ? count : limit;
    for (size_t i = *first; i < limit && i <= sharing->next + sharing->seek_cost; i++)
        sharing->next = is_wanted(sharing, i) ? i + 1 : sharing->next;
    size_t end = sharing->next;
    pthread_mutex_unlock(&sharing->lock);
    return end;
}

static void replay_batches(void *context, unsigned worker)
{
    struct sharing *sharing = context;
    struct interval_work *work = sharing->work;
    const uint64_t *starts = sharing->intervals->starts.items;
    size_t count = sharing->intervals->starts.count;
    for (size_t interval, end;
         !LOAD(sharing->has_failed) && (end = take_batch(sharing, &interval)) > interval;) {
        struct replay *replay = replay_start_at(sharing->trace, starts[interval], work->sinks[worker]);
        for (; interval < end && !LOAD(sharing->has_failed); interval++) {
            if (!worker && work->progress)
                work->progress(LOAD(sharing->done), sharing->total);
            if (!replay_interval(replay, interval + 1 < count ? starts[interval + 1] : 0,
                                 count == 1 ? work->progress : NULL))
                STORE(sharing->has_failed, true);
            if (work->end_interval)
                work->end_interval(work->sinks[worker], interval);
            FETCH_ADD(sharing->done, is_wanted(sharing, interval));
        }
        unsigned reasons = replay_destroy(replay);
        pthread_mutex_lock(&sharing->lock);
        work->reasons |= reasons;
        pthread_mutex_unlock(&sharing->lock);
    }
}

bool intervals_replay(const struct intervals *intervals, struct trace *trace, struct interval_work *work)
{
    struct sharing sharing = {intervals, trace, work, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (work->wanted || work->workers > 1)
        sharing.seek_cost = measure_seek_cost(intervals, trace);
    for (size_t i = 0; i < intervals->starts.count; i++)
        sharing.total += is_wanted(&sharing, i);
    uint64_t first_damage = trace->source->first_damage;
    parallel_run((unsigned)min_u64(work->workers, sharing.total), replay_batches, &sharing);
    /* The outlines did not know of new damage, so other workers have passed over it unaware. */
    return intervals->starts.count == 1 ||
           (!sharing.has_failed && trace->source->first_damage == first_damage);
}
