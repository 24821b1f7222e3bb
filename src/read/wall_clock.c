#include "read/wall_clock.h"

static bool has_wall_clock(const struct trace *trace)
{
    return trace->host.name[0] && trace_has_durations(trace);
}

int wall_clock_require(const struct trace *trace, struct error *error)
{
    if (has_wall_clock(trace))
        return 0;
    return FAIL(error, ENODATA, "%s has no wall-clock times, because %s", trace->name,
                trace_has_durations(trace) ? "it does not say when it was recorded, as no kernel's log does"
                                           : "its clock only counts records; record it without -C counter");
}

bool wall_clock_at(struct trace *trace, uint64_t ticks, uint64_t *unix_ns)
{
    int64_t to_unix_ns = trace->host.to_unix_ns;
    if (!has_wall_clock(trace) || !timeline_find_wall_clock(&trace->timeline, ticks, &to_unix_ns))
        return false;
    *unix_ns = timeline_ns(&trace->timeline, ticks) + (uint64_t)to_unix_ns;
    return true;
}

static void add_stretch(struct wall_span *span, struct trace *trace, struct time_range ticks,
                        int64_t to_unix_ns)
{
    struct period wall = {timeline_ns(&trace->timeline, ticks.from) + (uint64_t)to_unix_ns,
                          timeline_ns(&trace->timeline, ticks.to) + (uint64_t)to_unix_ns};
    if (ticks.from > ticks.to || wall.first > wall.last)
        return;
    ARRAY_PUSH(span->stretches, (struct wall_stretch){ticks, wall, to_unix_ns});
    span->whole =
        (struct period){min_u64(span->whole.first, wall.first), max_u64(span->whole.last, wall.last)};
}

void wall_span_init(struct wall_span *span, struct trace *trace, struct time_range records)
{
    *span = (struct wall_span){.whole = {UINT64_MAX, 0}};
    if (!has_wall_clock(trace) || !records.to)
        return;
    const struct file_epoch *epochs = trace->timeline.epochs.items;
    size_t count = trace->timeline.epochs.count;
    if (!count)
        add_stretch(span, trace, records, trace->host.to_unix_ns);
    for (size_t i = 0; i < count; i++) {
        uint64_t end = i + 1 < count ? min_u64(epochs[i + 1].from - 1, records.to) : records.to;
        add_stretch(span, trace, (struct time_range){max_u64(epochs[i].from, records.from), end},
                    epochs[i].to_unix_ns);
    }
}

void wall_span_deinit(struct wall_span *span)
{
    free(span->stretches.items);
}

uint64_t wall_span_first_tick(const struct wall_span *span, struct trace *trace, uint64_t unix_ns)
{
    const struct wall_stretch *next = NULL;
    for (size_t i = 0; i < span->stretches.count; i++) {
        const struct wall_stretch *stretch = &span->stretches.items[i];
        if (stretch->wall.first <= unix_ns && unix_ns <= stretch->wall.last)
            return max_u64(timeline_ticks(&trace->timeline, unix_ns - (uint64_t)stretch->to_unix_ns),
                           stretch->ticks.from);
        if (stretch->wall.first > unix_ns && (!next || stretch->wall.first < next->wall.first))
            next = stretch;
    }
    return next ? next->ticks.from : UINT64_MAX;
}

uint64_t wall_span_last_tick(const struct wall_span *span, struct trace *trace, uint64_t unix_ns)
{
    const struct wall_stretch *previous = NULL;
    for (size_t i = span->stretches.count; i-- > 0;) {
        const struct wall_stretch *stretch = &span->stretches.items[i];
        if (stretch->wall.first <= unix_ns && unix_ns < stretch->wall.last)
            return excess_over(timeline_ticks(&trace->timeline, unix_ns + 1 - (uint64_t)stretch->to_unix_ns),
                               1);
        if (stretch->wall.last <= unix_ns && (!previous || stretch->wall.last > previous->wall.last))
            previous = stretch;
    }
    return previous ? previous->ticks.to : 0;
}
