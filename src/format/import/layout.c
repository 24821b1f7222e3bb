/*
 * Gives each item of a log its time. A log has durations in nanoseconds, but timestamps in microseconds or
 * not at all. So each call is put as near to its timestamp as still lets it and its later siblings fit inside
 * their caller. A backward pass finds how much time those need, and a forward pass places them.
 */
#include "format/import/log.h"

/* The time that is left free before a call whose entry is missing, so that its callers can begin earlier. */
#define LEAD_NS 64

struct layout_level {
    uint64_t bound; /* going backwards, the time that later siblings need; going forwards, the call's end */
    uint64_t start;
    size_t item;
};

struct stretch_layout {
    ARRAY(struct layout_level) levels;
    uint32_t outer_calls; /* open before it began, and not yet ended */
    bool has_begun;
    uint64_t need;
    uint64_t cursor;
    uint64_t earliest;
};

struct layout {
    struct log *log;
    struct stretch_layout *stretches;
};

static void push(struct stretch_layout *stretch, struct layout_level level)
{
    ARRAY_PUSH(stretch->levels, level);
}

static struct layout_level *top(const struct stretch_layout *stretch)
{
    return stretch->levels.count ? &stretch->levels.items[stretch->levels.count - 1] : NULL;
}

/* Finds the least time that each item and its later siblings take. A call grows if its callees do not fit. */
static void measure_needs(struct layout *layout, uint64_t *needs)
{
    struct log *log = layout->log;
    for (size_t i = log->items.count; i-- > 0;) {
        struct item *item = &log->items.items[i];
        if (item->kind == ITEM_LOST)
            continue;
        struct stretch_layout *stretch = &layout->stretches[item->stretch];
        if (item->kind == ITEM_EXIT || item->kind == ITEM_ABANDONED) {
            push(stretch, (struct layout_level){.bound = stretch->need});
            stretch->need = 0;
        } else if (item->kind == ITEM_ENTRY && top(stretch)) {
            if (item->value != UNKNOWN_TIME)
                stretch->need = item->value = max_u64(item->value, stretch->need);
            stretch->need = min_u64(stretch->need + top(stretch)->bound, LOG_MAX_NS);
            stretch->levels.count--;
        }
        needs[i] = stretch->need;
    }
}

static uint64_t clamp(uint64_t time, uint64_t least, uint64_t most)
{
    return time == UNKNOWN_TIME ? least : max_u64(min_u64(time, most), least);
}

/* Under tracing_thresh, a log has exits alone, and only their indentation tells which called which. */
static void place_slow_call(struct stretch_layout *stretch, struct item *item)
{
    uint64_t duration = item->value == UNKNOWN_TIME ? 0 : item->value;
    uint64_t start = UNKNOWN_TIME;
    for (; top(stretch) && top(stretch)->item > item->depth; stretch->levels.count--)
        start = excess_over(top(stretch)->start, 1);
    if (start == UNKNOWN_TIME)
        item->time = max_u64(
            clamp(item->time, 0, UINT64_MAX),
            stretch->has_begun || item->time == UNKNOWN_TIME ? stretch->cursor + duration + LEAD_NS : 0);
    else
        item->time = clamp(item->time == UNKNOWN_TIME ? start + duration : item->time, stretch->cursor,
                           start + duration);
    if (!top(stretch) || top(stretch)->item < item->depth)
        push(stretch, (struct layout_level){.start = excess_over(item->time, duration), .item = item->depth});
    if (item->value == UNKNOWN_TIME)
        item->kind = ITEM_UNTIMED_EXIT;
}

/*
 * Places the exit of a call that was open before the stretch began, and so contains all of its earlier items.
 */
static void place_outer_exit(struct stretch_layout *stretch, struct item *item)
{
    bool is_timed = item->value != UNKNOWN_TIME;
    item->time =
        clamp(item->time, stretch->cursor,
              is_timed && stretch->has_begun ? excess_over(stretch->earliest + item->value, 1) : UINT64_MAX);
    stretch->earliest = excess_over(item->time, is_timed ? item->value : 0);
    item->depth = (uint16_t)--stretch->outer_calls;
    item->kind = is_timed ? ITEM_EXIT : ITEM_UNTIMED_EXIT;
}

static void place(const struct layout *layout, struct stretch_layout *stretch, struct item *item,
                  uint64_t need)
{
    const struct layout_level *caller = top(stretch);
    uint64_t end = caller ? caller->bound : UINT64_MAX;
    if (item->kind == ITEM_LONE_EXIT && !layout->log->has_entries) {
        place_slow_call(stretch, item);
    } else if (item->kind == ITEM_LONE_EXIT && !caller) {
        place_outer_exit(stretch, item);
    } else if ((item->kind == ITEM_EXIT || item->kind == ITEM_ABANDONED) && caller) {
        item->time = item->value != UNKNOWN_TIME ? max_u64(end, stretch->cursor)
                                                 : clamp(item->time, stretch->cursor, end);
        item->value = item->time - caller->start;
        item->depth = (uint16_t)(stretch->outer_calls + --stretch->levels.count);
    } else {
        item->time = clamp(item->time, stretch->cursor,
                           layout->log->has_entries ? excess_over(end, need) : UINT64_MAX);
        item->depth = layout->log->has_entries ? (uint16_t)(stretch->outer_calls + stretch->levels.count) : 0;
        stretch->earliest = stretch->has_begun ? stretch->earliest : item->time;
        if (item->kind == ITEM_ENTRY)
            push(stretch,
                 (struct layout_level){.bound = item->value != UNKNOWN_TIME ? item->time + item->value : end,
                                       .start = item->time});
    }
    stretch->cursor = item->time;
    stretch->has_begun = true;
}

static void place_all(struct layout *layout, const uint64_t *needs)
{
    struct log *log = layout->log;
    /* Without timestamps, time starts late enough for the longest call, and runs on across threads. */
    uint64_t clock = 0;
    for (size_t i = 0; i < log->items.count; i++)
        if (log->items.items[i].kind == ITEM_LONE_EXIT && log->items.items[i].value != UNKNOWN_TIME)
            clock = max_u64(clock, log->items.items[i].value);
    for (size_t i = 0; i < log->first_depths.count; i++) {
        layout->stretches[i].levels.count = 0;
        layout->stretches[i].outer_calls = log->first_depths.items[i];
    }
    for (size_t i = 0; i < log->items.count; i++) {
        struct item *item = &log->items.items[i];
        if (item->kind == ITEM_LOST)
            continue;
        struct stretch_layout *stretch = &layout->stretches[item->stretch];
        if (item->time == UNKNOWN_TIME && (!stretch->has_begun || (!top(stretch) && !stretch->outer_calls)))
            stretch->cursor = max_u64(stretch->cursor, clock);
        item->time = item->time == UNKNOWN_TIME ? item->time : min_u64(item->time, UINT64_MAX / 4);
        place(layout, stretch, item, needs[i]);
        clock = max_u64(clock, item->time);
    }
}

int log_lay_out(struct log *log, struct error *error)
{
    log_convert_markers(log);
    log_remark_count(log, log->uncounted_losses, "losses of unknown size, each counted as one record");
    log_remark_count(log, log->dropped_arguments, "calls of the graph whose arguments are not kept");
    log_remark_count(
        log, log->doubtful_repeats,
        "repeats that may be another thread's, since the kernel counted them across a task switch");
    int result = log_nest(log, error);
    if (result < 0)
        return result;
    AUTO_FREE struct stretch_layout *stretches = allocate_zeroed(log->first_depths.count, sizeof *stretches);
    AUTO_FREE uint64_t *needs = allocate_zeroed(log->items.count, sizeof *needs);
    struct layout layout = {log, stretches};
    measure_needs(&layout, needs);
    place_all(&layout, needs);
    for (size_t i = 0; i < log->first_depths.count; i++)
        free(stretches[i].levels.items);
    return 0;
}
