#include "views/text/wall_times.h"

#include "views/output.h"

static bool share_date_and_offset(const struct date_text *first, const struct date_text *last)
{
    return strncmp(first->text, last->text, DATE_TEXT_CLOCK_AT) == 0 &&
           strcmp(first->text + DATE_TEXT_OFFSET_AT, last->text + DATE_TEXT_OFFSET_AT) == 0;
}

struct wall_times *wall_times_create(struct trace *trace)
{
    struct wall_span span;
    wall_span_init(&span, trace, (struct time_range){replay_first_time(trace), replay_last_time(trace)});
    struct wall_times *times = allocate_zeroed(1, sizeof *times);
    *times = (struct wall_times){trace, .width = DATE_TEXT_LENGTH, .second = UINT64_MAX,
                                 .text = date_text(span.whole.first)};
    struct date_text last = date_text(span.whole.last);
    if (share_date_and_offset(&times->text, &last)) {
        times->start = DATE_TEXT_CLOCK_AT;
        times->width = DATE_TEXT_OFFSET_AT - DATE_TEXT_CLOCK_AT;
    }
    wall_span_deinit(&span);
    return times;
}

char *wall_times_legend(const struct wall_times *times)
{
    if (!times->start)
        return string_copy("times are by the wall clock");
    return string_format("times are by the wall clock, on %.*s at UTC%s", (int)DATE_TEXT_CLOCK_AT - 1,
                         times->text.text, times->text.text + DATE_TEXT_OFFSET_AT);
}

char *put_wall_time(struct wall_times *times, char *at, uint64_t ticks)
{
    uint64_t unix_ns;
    if (!wall_clock_at(times->trace, ticks, &unix_ns))
        return PUT_LITERAL(put_spaces(at, times->width - 1), "?");
    if (unix_ns / NS_PER_S != times->second) {
        times->second = unix_ns / NS_PER_S;
        times->text = date_text(unix_ns);
    }
    put_digits(times->text.text + DATE_TEXT_FRACTION_AT, unix_ns % NS_PER_S / NS_PER_US,
               DATE_TEXT_OFFSET_AT - DATE_TEXT_FRACTION_AT);
    return put_bytes(at, times->text.text + times->start, times->width);
}
