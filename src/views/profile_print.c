/* A profile as a table for people, and as CSV. */
#include "views/profile.h"

#include <inttypes.h>
#include <stdio.h>

static bool has_times(const struct trace *trace)
{
    return trace_has_durations(trace) && trace->info.tracer != TRACER_FUNCTION;
}

static void print_time(struct output *output, const struct trace *trace, uint64_t ticks, uint64_t divisor)
{
    static const struct {
        uint64_t ns;
        const char *name;
    } units[] = {{NS_PER_S, "s "}, {NS_PER_MS, "ms"}, {NS_PER_US, "us"}};

    if (!has_times(trace) || !divisor) {
        output_format(output, " %11s", "-");
        return;
    }
    uint64_t ns = timeline_duration(&trace->timeline, ticks) / divisor;
    size_t unit = 0;
    while (unit + 1 < COUNT_OF(units) && ns < units[unit].ns)
        unit++;
    output_format(output, " %4" PRIu64 ".%03" PRIu64 " %s", ns / units[unit].ns,
                  ns % units[unit].ns / (units[unit].ns / 1000), units[unit].name);
}

void profile_print_table(const struct profile *profile, const struct trace *trace, struct output *output)
{
    output_format(output, "%s%12s %11s %11s %11s  %s%s\n", colour_if(output, COLOUR_BOLD), "Calls", "Total",
                  "Self", "Average", "Function", colour_if(output, COLOUR_OFF));
    for (size_t i = 0; i < profile->rows.count; i++) {
        const struct profile_row *row = &profile->rows.items[i];
        output_format(output, "%12" PRIu64, row->calls);
        print_time(output, trace, row->total, 1);
        print_time(output, trace, row->self, 1);
        print_time(output, trace, row->total, row->calls);
        output_format(output, "  %s\n", row->name);
    }
}

/* RFC 4180. A spreadsheet would run a name that starts like a formula, so an apostrophe goes first. */
static char *put_csv_text(char *at, const char *text)
{
    bool quoted = strpbrk(text, ",\"") != NULL;
    if (quoted)
        *at++ = '"';
    if (*text && strchr("=+-@", *text))
        *at++ = '\'';
    for (; *text; text++) {
        if (*text == '"')
            *at++ = '"';
        *at++ = *text;
    }
    if (quoted)
        *at++ = '"';
    return at;
}

void profile_print_csv(const struct profile *profile, const struct trace *trace, struct output *output)
{
    output_format(output, "function,calls,total_ns,self_ns\n");
    for (size_t i = 0; i < profile->rows.count; i++) {
        const struct profile_row *row = &profile->rows.items[i];
        output->end = put_csv_text(output_line(output), row->name);
        if (has_times(trace))
            output_format(output, ",%" PRIu64 ",%" PRIu64 ",%" PRIu64 "\n", row->calls,
                          timeline_duration(&trace->timeline, row->total),
                          timeline_duration(&trace->timeline, row->self));
        else
            output_format(output, ",%" PRIu64 ",,\n", row->calls);
    }
}
