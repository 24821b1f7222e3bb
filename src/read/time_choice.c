#include "read/time_choice.h"

#include "base/parse.h"
#include "read/wall_clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* No system has been up for 31 years, so a larger timestamp is Unix time, unless the clock is tai. */
#define LEAST_UNIX_NS (UINT64_C(1000000000) * NS_PER_S)
/* A time without a date may be on the day before or after, if the trace comes this near to midnight. */
#define MIDNIGHT_MARGIN_NS (3600 * NS_PER_S)

/* One end of the range. */
struct bound {
    const char *flag;
    const char *text;
    bool is_end;
    uint64_t ticks;
    bool is_wall_clock;
    struct period wall;
};

struct time_chooser {
    struct trace *trace;
    bool has_span; /* it is found only for a wall-clock time */
    struct wall_span span;
    char span_text[2 * sizeof(struct date_text) + 8];
};

struct timestamp_text timestamp_text(struct trace *trace, uint64_t ticks)
{
    struct timestamp_text stamp;
    uint64_t ns = timeline_ns(&trace->timeline, ticks);
    if (trace_has_seconds(trace))
        snprintf(stamp.text, sizeof stamp.text, "%" PRIu64 ".%06" PRIu64, ns / NS_PER_S,
                 ns % NS_PER_S / NS_PER_US);
    else
        snprintf(stamp.text, sizeof stamp.text, "%" PRIu64, ticks);
    return stamp;
}

static int find_span(struct time_chooser *chooser, struct error *error)
{
    struct trace *trace = chooser->trace;
    int result = wall_clock_require(trace, error);
    if (result < 0 || chooser->has_span)
        return result;
    chooser->has_span = true;
    wall_span_init(&chooser->span, trace,
                   (struct time_range){replay_first_time(trace), replay_last_time(trace)});
    if (!chooser->span.stretches.count)
        return FAIL(error, ENODATA, "%s has no records whose wall-clock time is known", trace->name);
    snprintf(chooser->span_text, sizeof chooser->span_text, "%s to %s",
             date_text(chooser->span.whole.first).text, date_text(chooser->span.whole.last).text);
    return 0;
}

static uint64_t distance_between(struct period a, struct period b)
{
    return max_u64(excess_over(a.first, b.last), excess_over(b.first, a.last));
}

/* Takes the one meaning that lies in the trace, or else the nearest. */
static int choose_meaning(const struct time_chooser *chooser, const struct date_time *written,
                          struct bound *bound, struct error *error)
{
    struct period whole = chooser->span.whole;
    struct period_list meanings = date_time_meanings(
        written, (struct period){excess_over(whole.first, MIDNIGHT_MARGIN_NS),
                                 whole.last + min_u64(MIDNIGHT_MARGIN_NS, UINT64_MAX - whole.last)});
    AUTO_FREE struct period *items = meanings.items;
    if (!meanings.count && *written->zone)
        return FAIL(
            error, EINVAL,
            "%s '%.100s': the local time zone is not %s at that time; write an offset such as +02:00 in "
            "its place, or set TZ",
            bound->flag, bound->text, written->zone);
    if (!meanings.count)
        return FAIL(error, EINVAL, "%s '%.100s': the local time zone skips that time; %s runs from %s",
                    bound->flag, bound->text, chooser->trace->name, chooser->span_text);
    bound->wall = items[0];
    for (size_t i = 1; i < meanings.count; i++) {
        if (!distance_between(items[i], whole) && !distance_between(bound->wall, whole))
            return FAIL(error, EINVAL, "%s '%.100s' comes more than once in %s; give %s or %s", bound->flag,
                        bound->text, chooser->trace->name,
                        date_text(bound->is_end ? bound->wall.last : bound->wall.first).text,
                        date_text(bound->is_end ? items[i].last : items[i].first).text);
        if (distance_between(items[i], whole) < distance_between(bound->wall, whole))
            bound->wall = items[i];
    }
    return 0;
}

static bool is_unix_time(struct trace *trace, const char *text, struct period *wall)
{
    if (*text == '@')
        return date_time_parse_unix(text + 1, wall);
    return trace_has_seconds(trace) && date_time_parse_unix(text, wall) && wall->first >= LEAST_UNIX_NS &&
           timeline_ns(&trace->timeline, replay_first_time(trace)) < LEAST_UNIX_NS;
}

static int refuse_time(const struct trace *trace, const char *text, struct error *error)
{
    if (!trace_has_durations(trace))
        return FAIL(error, EINVAL, "'%.100s' is not a time: give a timestamp as report prints it", text);
    if (strptime(text, "%d/%m/%Y", &(struct tm){0}) || strptime(text, "%m/%d/%Y", &(struct tm){0}))
        return FAIL(
            error, EINVAL,
            "'%.100s' is not a time: countries differ on whether the day or the month comes first, so "
            "write the date as 2026-12-31",
            text);
    return FAIL(
        error, EINVAL,
        "'%.100s' is not a time: give a timestamp as report prints it, a time since the start such as "
        "5ms, or the wall clock, such as 14:02:05 or '2026-12-31 14:02:05.123'",
        text);
}

static int parse_bound(struct time_chooser *chooser, struct bound *bound, struct error *error)
{
    struct trace *trace = chooser->trace;
    const char *text = bound->text;
    struct date_time written;
    uint64_t ns;
    if (trace_has_durations(trace) && parse_duration(text, &ns)) {
        uint64_t start = timeline_ns(&trace->timeline, replay_first_time(trace));
        bound->ticks = timeline_ticks(&trace->timeline, start + min_u64(ns, UINT64_MAX - start));
    } else if (is_unix_time(trace, text, &bound->wall)) {
        bound->is_wall_clock = true;
        return find_span(chooser, error);
    } else if (trace_has_seconds(trace) && strchr(text, '.') && parse_scaled(text, NS_PER_S, &ns)) {
        /* The end is the last tick that prints as the text. */
        bound->ticks = excess_over(timeline_ticks(&trace->timeline, ns + (bound->is_end ? NS_PER_US : 0)),
                                   bound->is_end);
    } else if (date_time_parse(text, &written)) {
        bound->is_wall_clock = true;
        int result = find_span(chooser, error);
        return result < 0 ? result : choose_meaning(chooser, &written, bound, error);
    } else if (trace_has_seconds(trace) || !parse_u64(text, &bound->ticks)) {
        return refuse_time(trace, text, error);
    }
    return 0;
}

/* A log in another time zone is the usual cause of a time outside the trace, so that is never passed over. */
static int place_bound(const struct time_chooser *chooser, struct bound *bound, struct time_choice *choice,
                       struct error *error)
{
    struct period whole = chooser->span.whole;
    bool is_before = bound->wall.last < whole.first;
    bool is_after = bound->wall.first > whole.last;
    if (is_before || is_after)
        snprintf(choice->remark, sizeof choice->remark, "%s '%.100s' means %s, but %.100s runs from %s",
                 bound->flag, bound->text, date_text(bound->wall.first).text, chooser->trace->name,
                 chooser->span_text);
    if (bound->is_end ? is_before : is_after)
        return FAIL(error, ERANGE, "%s; for a time in another zone, add its offset or set TZ",
                    choice->remark);
    bound->ticks = bound->is_end ? wall_span_last_tick(&chooser->span, chooser->trace, bound->wall.last)
                                 : wall_span_first_tick(&chooser->span, chooser->trace, bound->wall.first);
    /* Like a missing --to, this lets a report have its ending. */
    if (bound->is_end &&
        bound->ticks >= chooser->span.stretches.items[chooser->span.stretches.count - 1].ticks.to)
        bound->ticks = UINT64_MAX;
    return 0;
}

/* Scripts step through a trace by timestamps, so one beyond its ends is no error. */
static void remark_on_miss(struct trace *trace, const struct bound *bound, struct time_choice *choice)
{
    /* A recording ends with a clock point, which spares the search for its last record. */
    const struct timeline *timeline = &trace->timeline;
    if (!bound->text || bound->is_wall_clock ||
        (!bound->is_end && bound->ticks <= timeline->points.items[timeline->points.count - 1].ticks))
        return;
    if (bound->is_end ? bound->ticks < replay_first_time(trace) : bound->ticks > replay_last_time(trace))
        snprintf(choice->remark, sizeof choice->remark,
                 "%s '%.100s' leaves nothing: %.100s runs from %s to %s", bound->flag, bound->text,
                 trace->name, timestamp_text(trace, replay_first_time(trace)).text,
                 timestamp_text(trace, replay_last_time(trace)).text);
}

static int choose_range(struct time_chooser *chooser, struct bound *from, struct bound *to,
                        struct time_choice *choice, struct error *error)
{
    int result = from->text ? parse_bound(chooser, from, error) : 0;
    if (result == 0 && to->text)
        result = parse_bound(chooser, to, error);
    bool are_both_wall_clock = from->is_wall_clock && to->is_wall_clock;
    bool are_swapped = are_both_wall_clock && from->wall.first > to->wall.last;
    if (result == 0 && from->is_wall_clock && !are_swapped)
        result = place_bound(chooser, from, choice, error);
    if (result == 0 && to->is_wall_clock && !are_swapped)
        result = place_bound(chooser, to, choice, error);
    if (result < 0)
        return result;
    if (are_swapped || (from->ticks > to->ticks && !are_both_wall_clock))
        return FAIL(error, EINVAL, "--from %s is later than --to %s; swap them", from->text, to->text);
    if (from->ticks > to->ticks)
        return FAIL(error, ERANGE,
                    "%s has no time from %s to %s, because the system was suspended or its clock was set; "
                    "'ftrail info' says when",
                    chooser->trace->name, from->text, to->text);
    remark_on_miss(chooser->trace, from, choice);
    remark_on_miss(chooser->trace, to, choice);
    choice->range = (struct time_range){from->ticks, to->ticks};
    return 0;
}

int time_choice_init(struct time_choice *choice, struct trace *trace, const char *from, const char *to,
                     struct error *error)
{
    *choice = (struct time_choice){.range = ALL_TIME};
    struct time_chooser chooser = {.trace = trace};
    int result =
        choose_range(&chooser, &(struct bound){"--from", from, .ticks = 0},
                     &(struct bound){"--to", to, .is_end = true, .ticks = UINT64_MAX}, choice, error);
    wall_span_deinit(&chooser.span);
    return result;
}
