/* A profile as a table for people, and as CSV. */
#include "views/profile.h"

#include <inttypes.h>
#include <stdio.h>

static bool has_times(const struct trace *trace)
{
    return trace_has_durations(trace) && trace->info.tracer != TRACER_FUNCTION &&
           trace->info.tracer != TRACER_LOCKHOLD;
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

static uint64_t running_time(const struct profile_row *row)
{
    return row->total - row->off_cpu.sleeping - row->off_cpu.preempted;
}

void profile_print_table(const struct profile *profile, const struct trace *trace, struct output *output)
{
    bool splits = profile->knows_off_cpu && has_times(trace);
    output_format(output, "%s%12s %11s %11s %11s", colour_if(output, COLOUR_BOLD), "Calls", "Total", "Self",
                  "Average");
    if (splits)
        output_format(output, " %11s %11s %11s", "Running", "Sleeping", "Preempted");
    output_format(output, "  Function%s\n", colour_if(output, COLOUR_OFF));
    for (size_t i = 0; i < profile->rows.count; i++) {
        const struct profile_row *row = &profile->rows.items[i];
        output_format(output, "%12" PRIu64, row->calls);
        print_time(output, trace, row->total, 1);
        print_time(output, trace, row->self, 1);
        print_time(output, trace, row->total, row->calls);
        if (splits) {
            print_time(output, trace, running_time(row), 1);
            print_time(output, trace, row->off_cpu.sleeping, 1);
            print_time(output, trace, row->off_cpu.preempted, 1);
        }
        output_format(output, "  %s\n", row->name);
    }
}

void profile_print_csv(const struct profile *profile, const struct trace *trace, struct output *output)
{
    bool splits = profile->knows_off_cpu && has_times(trace);
    output_format(output, "function,calls,total_ns,self_ns%s\n",
                  splits ? ",running_ns,sleeping_ns,preempted_ns" : "");
    for (size_t i = 0; i < profile->rows.count; i++) {
        const struct profile_row *row = &profile->rows.items[i];
        uint64_t times[] = {row->total, row->self, running_time(row), row->off_cpu.sleeping,
                            row->off_cpu.preempted};
        output->end = put_csv_text(output_line(output), row->name);
        output_format(output, ",%" PRIu64, row->calls);
        for (size_t column = 0; column < (splits ? COUNT_OF(times) : 2); column++)
            output_format(output, has_times(trace) ? ",%" PRIu64 : ",",
                          timeline_duration(&trace->timeline, times[column]));
        output_format(output, "\n");
    }
}
