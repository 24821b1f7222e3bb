#include "read/timeline.h"

#define RATE_ONE (UINT64_C(1) << 32)

void timeline_add(struct timeline *timeline, struct clock_point point)
{
    size_t count = timeline->points.count;
    const struct clock_point *points = timeline->points.items;
    if (!count || (point.ticks > points[count - 1].ticks && point.ns > points[count - 1].ns))
        ARRAY_PUSH(timeline->points, point);
}

static uint64_t rate_between(struct clock_point first, struct clock_point last)
{
    return (uint64_t)(((unsigned __int128)(last.ns - first.ns) << 32) / (last.ticks - first.ticks));
}

void timeline_finish(struct timeline *timeline)
{
    if (!timeline->points.count)
        ARRAY_PUSH(timeline->points, (struct clock_point){0, 0});
    const struct clock_point *points = timeline->points.items;
    size_t count = timeline->points.count;
    timeline->rate = count > 1 ? rate_between(points[0], points[count - 1]) : RATE_ONE;
}

void timeline_deinit(struct timeline *timeline)
{
    free(timeline->points.items);
}

uint64_t timeline_ns(struct timeline *timeline, uint64_t ticks)
{
    if (LIKELY(ticks - timeline->origin.ticks < timeline->segment_ticks))
        return timeline->origin.ns + scale_by(ticks - timeline->origin.ticks, timeline->segment_rate);

    const struct clock_point *points = timeline->points.items;
    if (ticks < points[0].ticks)
        return excess_over(points[0].ns, timeline_duration(timeline, points[0].ticks - ticks));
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
    timeline->segment_rate = is_last ? timeline->rate : rate_between(points[at], points[at + 1]);
    return points[at].ns + scale_by(ticks - points[at].ticks, timeline->segment_rate);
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
