/*
 * A log gives durations in nanoseconds, but timestamps in microseconds or not at all. So each call is put as
 * near to its timestamp as still lets it and its later siblings fit their caller. Nesting comes from the
 * braces alone, since indentation does not survive being pasted.
 */
#include "import/log.h"

#include "trail/bank.h"

#include <errno.h>
#include <string.h>

#define MOST_NS (UINT64_C(1) << 52)
/* Lets the callers of a lone exit begin before it. */
#define LEAD_NS 64

struct level {
    uint64_t bound; /* going backwards, the time that later siblings need; going forwards, the call's end */
    uint64_t start;
    size_t item;
};

struct stretch {
    ARRAY(struct level) levels;
    uint32_t outer_calls; /* open before it began, and not yet ended */
    uint16_t cpu;
    bool has_begun;
    uint64_t need;
    uint64_t cursor;
    uint64_t earliest;
};

struct layout {
    struct log *log;
    ARRAY(struct stretch) stretches;
    ARRAY(uint32_t) current; /* by identity: its stretch + 1, or 0 */
    ARRAY(bool) was_entered; /* by name */
    bool has_entries;
};

static void push(struct stretch *stretch, struct level level)
{
    ARRAY_PUSH(stretch->levels, level);
}

static struct level *top(const struct stretch *stretch)
{
    return stretch->levels.count ? &stretch->levels.items[stretch->levels.count - 1] : NULL;
}

static uint32_t stretch_for(struct layout *layout, const struct item *item)
{
    uint32_t *current = ARRAY_AT(layout->current, layout->log->threads.items[item->thread].identity);
    if (!*current) {
        ARRAY_PUSH(layout->stretches, (struct stretch){0});
        *current = (uint32_t)layout->stretches.count;
    }
    layout->stretches.items[*current - 1].cpu = item->cpu;
    return *current - 1;
}

/* Nothing is known of the stack of whoever ran there. */
static void end_stretches_on(struct layout *layout, uint16_t cpu)
{
    for (uint32_t *current = layout->current.items;
         current && current < layout->current.items + layout->current.capacity; current++)
        if (*current && layout->stretches.items[*current - 1].cpu == cpu)
            *current = 0;
}

static void pair_exit(struct layout *layout, struct stretch *stretch, struct item exit)
{
    struct log *log = layout->log;
    size_t level = stretch->levels.count;
    while (level && exit.name != NO_NAME &&
           log->items.items[stretch->levels.items[level - 1].item].name != exit.name)
        level--;
    /* A word after a brace that can hardly be a function is somebody's remark. */
    if (!level && exit.name != NO_NAME && !*ARRAY_AT(layout->was_entered, exit.name) &&
        !strpbrk(log->functions.names.items[exit.name], "_:."))
        level = stretch->levels.count;
    if (!level) {
        exit.kind = ITEM_LONE_EXIT;
        stretch->outer_calls += !stretch->levels.count && layout->has_entries;
        log_add(log, exit);
    }
    for (; level && stretch->levels.count >= level; stretch->levels.count--) {
        struct item closing = exit;
        closing.name = log->items.items[top(stretch)->item].name;
        closing.kind = stretch->levels.count == level ? ITEM_EXIT : ITEM_ABANDONED;
        closing.value = stretch->levels.count == level ? exit.value : UNKNOWN_TIME;
        /* From here on an entry has the duration too. */
        log->items.items[top(stretch)->item].value = closing.value;
        log_add(log, closing);
    }
}

static int pair(struct layout *layout, struct error *error)
{
    struct log *log = layout->log;
    AUTO_FREE struct item *items = log->items.items;
    size_t count = log->items.count;
    memset(&log->items, 0, sizeof log->items);
    for (size_t i = 0; i < count; i++) {
        layout->has_entries |= items[i].kind == ITEM_ENTRY;
        if (items[i].kind == ITEM_ENTRY)
            *ARRAY_AT(layout->was_entered, items[i].name) = true;
    }
    for (size_t i = 0; i < count && !log->is_full; i++) {
        struct item item = items[i];
        if (item.kind == ITEM_LOST) {
            end_stretches_on(layout, item.cpu);
            log_add(log, item);
            continue;
        }
        item.stretch = stretch_for(layout, &item);
        struct stretch *stretch = &layout->stretches.items[item.stretch];
        if (item.kind == ITEM_ENTRY) {
            item.value = UNKNOWN_TIME;
            push(stretch, (struct level){.item = log->items.count});
        }
        if (item.kind == ITEM_EXIT) {
            item.value = item.value < MOST_NS ? item.value : UNKNOWN_TIME;
            pair_exit(layout, stretch, item);
        } else {
            log_add(log, item);
        }
        if (stretch->levels.count + stretch->outer_calls > LOG_MAX_DEPTH ||
            (!layout->has_entries && item.depth > LOG_MAX_DEPTH))
            return FAIL(
                error, EFBIG,
                "its calls nest more than %d deep, which is the limit; are its closing braces missing?",
                LOG_MAX_DEPTH);
    }
    return 0;
}

/* How long each item and its later siblings take at least. A call grows if its callees would not fit. */
static void measure_needs(struct layout *layout, uint64_t *needs)
{
    struct log *log = layout->log;
    for (size_t i = 0; i < layout->stretches.count; i++)
        layout->stretches.items[i].levels.count = 0;
    for (size_t i = log->items.count; i-- > 0;) {
        struct item *item = &log->items.items[i];
        if (item->kind == ITEM_LOST)
            continue;
        struct stretch *stretch = &layout->stretches.items[item->stretch];
        if (item->kind == ITEM_EXIT || item->kind == ITEM_ABANDONED) {
            push(stretch, (struct level){.bound = stretch->need});
            stretch->need = 0;
        } else if (item->kind == ITEM_ENTRY && top(stretch)) {
            if (item->value != UNKNOWN_TIME)
                stretch->need = item->value = max_u64(item->value, stretch->need);
            stretch->need = min_u64(stretch->need + top(stretch)->bound, MOST_NS);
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
static void place_slow_call(struct stretch *stretch, struct item *item)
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
        push(stretch, (struct level){.start = excess_over(item->time, duration), .item = item->depth});
}

/* It began before all that came earlier. */
static void place_outer_exit(struct stretch *stretch, struct item *item)
{
    bool is_timed = item->value != UNKNOWN_TIME;
    item->time =
        clamp(item->time, stretch->cursor,
              is_timed && stretch->has_begun ? excess_over(stretch->earliest + item->value, 1) : UINT64_MAX);
    stretch->earliest = excess_over(item->time, is_timed ? item->value : 0);
    item->depth = (uint16_t)--stretch->outer_calls;
    item->kind = is_timed ? ITEM_EXIT : ITEM_LONE_EXIT;
}

static void place(const struct layout *layout, struct stretch *stretch, struct item *item, uint64_t need)
{
    const struct level *caller = top(stretch);
    uint64_t end = caller ? caller->bound : UINT64_MAX;
    if (item->kind == ITEM_LONE_EXIT && !layout->has_entries) {
        place_slow_call(stretch, item);
    } else if (item->kind == ITEM_LONE_EXIT && !caller) {
        place_outer_exit(stretch, item);
    } else if ((item->kind == ITEM_EXIT || item->kind == ITEM_ABANDONED) && caller) {
        item->time = item->value != UNKNOWN_TIME ? max_u64(end, stretch->cursor)
                                                 : clamp(item->time, stretch->cursor, end);
        item->value = item->time - caller->start;
        item->depth = (uint16_t)(stretch->outer_calls + --stretch->levels.count);
    } else {
        item->time =
            clamp(item->time, stretch->cursor, layout->has_entries ? excess_over(end, need) : UINT64_MAX);
        item->depth = layout->has_entries ? (uint16_t)(stretch->outer_calls + stretch->levels.count) : 0;
        stretch->earliest = stretch->has_begun ? stretch->earliest : item->time;
        if (item->kind == ITEM_ENTRY)
            push(stretch,
                 (struct level){.bound = item->value != UNKNOWN_TIME ? item->time + item->value : end,
                                .start = item->time});
    }
    stretch->cursor = item->time;
    stretch->has_begun = true;
}

static void place_all(struct layout *layout, const uint64_t *needs)
{
    struct log *log = layout->log;
    /* Where there are no timestamps, time starts late enough for the longest call, and goes on across
     * threads. */
    uint64_t clock = 0;
    for (size_t i = 0; i < log->items.count; i++)
        if (log->items.items[i].kind == ITEM_LONE_EXIT && log->items.items[i].value != UNKNOWN_TIME)
            clock = max_u64(clock, log->items.items[i].value);
    for (size_t i = 0; i < layout->stretches.count; i++) {
        layout->stretches.items[i].levels.count = 0;
        ARRAY_PUSH(log->first_depths, layout->stretches.items[i].outer_calls);
    }
    for (size_t i = 0; i < log->items.count; i++) {
        struct item *item = &log->items.items[i];
        if (item->kind == ITEM_LOST)
            continue;
        struct stretch *stretch = &layout->stretches.items[item->stretch];
        if (item->time == UNKNOWN_TIME && (!stretch->has_begun || (!top(stretch) && !stretch->outer_calls)))
            stretch->cursor = max_u64(stretch->cursor, clock);
        item->time = item->time == UNKNOWN_TIME ? item->time : min_u64(item->time, UINT64_MAX / 4);
        place(layout, stretch, item, needs[i]);
        clock = max_u64(clock, item->time);
    }
}

int log_lay_out(struct log *log, struct error *error)
{
    struct layout layout = {.log = log};
    int result = pair(&layout, error);
    if (result == 0 && log->is_full)
        result =
            FAIL(error, EFBIG,
                 "it has more than %d million records or %d kinds of events, which are the limits; cut it",
                 LOG_MAX_ITEMS / 1000000, EVENT_ID_LIMIT - FIRST_EVENT_ID);
    if (result == 0) {
        AUTO_FREE uint64_t *needs = allocate_zeroed(log->items.count, sizeof *needs);
        measure_needs(&layout, needs);
        place_all(&layout, needs);
    }
    for (size_t i = 0; i < layout.stretches.count; i++)
        free(layout.stretches.items[i].levels.items);
    free(layout.stretches.items);
    free(layout.current.items);
    free(layout.was_entered.items);
    return result;
}
