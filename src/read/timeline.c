#include "read/timeline.h"

/* Two points that are closer than this give too rough a rate to compare others with. */
#define SHORTEST_SEGMENT_NS (100 * NS_PER_US)
/* A difference below this plus an eighth of the segment may come from NTP's slewing, and is not a jump. */
#define LEAST_JUMP_NS (10 * NS_PER_MS)

void timeline_add(struct timeline *timeline, struct clock_point point)
{
    size_t count = timeline->points.count;
    struct clock_point last = count ? timeline->points.items[count - 1] : (struct clock_point){0};
    if (!count || (point.ticks > last.ticks && point.ns > last.ns))
        ARRAY_PUSH(timeline->points, point);
    else if (point.ticks < last.ticks && point.ns > last.ns + LEAST_JUMP_NS)
        timeline->has_gone_back = true;
}

void timeline_add_epoch(struct timeline *timeline, struct file_epoch epoch)
{
    size_t count = timeline->epochs.count;
    if (!count || epoch.from > timeline->epochs.items[count - 1].from)
        ARRAY_PUSH(timeline->epochs, epoch);
}

static int compare_rates(const void *a, const void *b)
{
    uint64_t first = ((const struct tick_rate *)a)->ns_per_tick;
    uint64_t second = ((const struct tick_rate *)b)->ns_per_tick;
    return (first > second) - (first < second);
}

/*
 * The median of the segments' rates. Of two middle ones, it takes that with more time to a tick, because a
 * suspend adds ticks but no time.
 */
static struct tick_rate median_rate(const struct clock_point *points, size_t count)
{
    AUTO_FREE struct tick_rate *rates = allocate_zeroed(count, sizeof *rates);
    size_t segments = 0;
    for (size_t i = 1; i < count; i++)
        if (points[i].ns - points[i - 1].ns >= SHORTEST_SEGMENT_NS)
            rates[segments++] = tick_rate_between(points[i - 1], points[i]);
    qsort(rates, segments, sizeof *rates, compare_rates);
    return segments ? rates[segments / 2] : tick_rate_between(points[0], points[count - 1]);
}

void timeline_finish(struct timeline *timeline)
{
    if (!timeline->points.count)
        ARRAY_PUSH(timeline->points, (struct clock_point){0, 0});
    const struct clock_point *points = timeline->points.items;
    struct tick_rate usual = median_rate(points, timeline->points.count);
    struct clock_point sum = {0};
    timeline->jumped_ns = timeline->jumps.count = 0;
    for (size_t i = 1; i < timeline->points.count; i++) {
        struct clock_point length = {points[i].ticks - points[i - 1].ticks, points[i].ns - points[i - 1].ns};
        uint64_t expected = ticks_to_ns(usual, length.ticks);
        uint64_t error = max_u64(expected, length.ns) - min_u64(expected, length.ns);
        if (error <= SHORTEST_SEGMENT_NS + length.ns / 256) {
            sum.ticks += length.ticks;
            sum.ns += length.ns;
        } else if (error > LEAST_JUMP_NS + length.ns / 8) {
            ARRAY_PUSH(timeline->jumps, (struct clock_jump){points[i - 1], points[i]});
            timeline->jumped_ns += error;
        }
    }
    timeline->rate = sum.ticks ? tick_rate_of(sum.ticks, sum.ns) : usual;
    timeline->segment_ticks = 0;
}

void timeline_deinit(struct timeline *timeline)
{
    free(timeline->points.items);
    free(timeline->epochs.items);
    free(timeline->jumps.items);
}

bool timeline_may_jump(const struct timeline *timeline, uint64_t from, uint64_t to)
{
    const struct clock_jump *jumps = timeline->jumps.items;
    size_t first = 0;
    for (size_t end = timeline->jumps.count; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (jumps[middle].after.ticks <= from)
            first = middle + 1;
        else
            end = middle;
    }
    return timeline->has_gone_back || (first < timeline->jumps.count && jumps[first].before.ticks < to);
}

uint64_t timeline_ns(struct timeline *timeline, uint64_t ticks)
{
    if (LIKELY(ticks - timeline->origin.ticks < timeline->segment_ticks))
        return timeline->origin.ns + ticks_to_ns(timeline->segment_rate, ticks - timeline->origin.ticks);

    const struct clock_point *points = timeline->points.items;
    if (ticks < points[0].ticks)
        return clock_ns_at(points[0], timeline->rate, ticks);
    size_t at = 0;
    for (size_t end = timeline->points.count; end - at > 1;) {
        size_t middle = at + (end - at) / 2;
        if (points[middle].ticks <= ticks)
            at = middle;
        else
            end = middle;
    }
    bool is_last = at + 1 == timeline->points.count;
    timeline->origin = points[at];
    timeline->segment_ticks = (is_last ? UINT64_MAX : points[at + 1].ticks) - points[at].ticks;
    timeline->segment_rate = is_last ? timeline->rate : tick_rate_between(points[at], points[at + 1]);
    return clock_ns_at(points[at], timeline->segment_rate, ticks);
}

uint64_t timeline_ticks(struct timeline *timeline, uint64_t ns)
{
    uint64_t low = 0;
    for (uint64_t high = UINT64_MAX >> 1; low < high;) {
        uint64_t middle = low + (high - low) / 2;
        if (timeline_ns(timeline, middle) < ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool timeline_find_wall_clock(const struct timeline *timeline, uint64_t ticks, int64_t *to_unix_ns)
{
    size_t begun = timeline->epochs.count;
    while (begun && timeline->epochs.items[begun - 1].from > ticks)
        begun--;
    if (begun)
        *to_unix_ns = timeline->epochs.items[begun - 1].to_unix_ns;
    return begun || !timeline->epochs.count;
}
