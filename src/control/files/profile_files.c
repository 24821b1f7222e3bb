/* The function profile, which processes add to as their calls end. */
#include "base/pages.h"
#include "control/files/handlers.h"
#include "read/quality.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

/* The room for the functions of modules that are loaded while the profile is on. */
#define SPARE_FUNCTIONS 65536

int read_profiling(const struct file_request *request)
{
    fprintf(request->out, "%d\n", request->control->settings->profiling != 0);
    return 0;
}

int write_profiling(const struct file_request *request)
{
    struct settings *settings = request->control->settings;
    struct live_trail *live = request->control->live;
    uint64_t on;
    if (take_number(request, UINT64_MAX, "0 or 1", &on) < 0)
        return -EINVAL;
    if (on && !settings->profiling) {
        struct profile_place place = {
            .functions = (uint32_t)min_u64(
                LOAD(live->trail.header->functions_named) + (uint64_t)SPARE_FUNCTIONS, FUNCTION_ID_MASK),
            .cpus = settings->buffer.shape.cpus,
        };
        int64_t offset = live_add_extent(live, profile_bytes(place));
        int result =
            offset < 0 ? (int)offset : -posix_fallocate(live->fd, offset, (off_t)profile_bytes(place));
        if (result < 0)
            return live_fail_for_room(live, result, profile_bytes(place), request->error);
        place.offset = (uint64_t)offset;
        settings->profile = place;
    }
    /* The clock's rate is measured again, and kept, so that a profile which is off always reads the same. */
    if (!on && settings->profiling)
        settings->rate = (struct tick_rate){0};
    settings->profiling = on != 0;
    return 0;
}

struct function_row {
    uint32_t function;
    struct function_total total;
};

static int compare_rows(const void *a, const void *b)
{
    uint64_t first = ((const struct function_row *)a)->total.time;
    uint64_t second = ((const struct function_row *)b)->total.time;
    return (first < second) - (first > second);
}

static struct mark mark_of_row(const struct symbols *symbols, const struct function_row *row)
{
    uint64_t flags = row->total.flags;
    unsigned reasons = (flags & TOTAL_INFERRED ? REASON_INFERRED : 0) |
                       (flags & TOTAL_TOO_DEEP ? REASON_TOO_DEEP : 0) |
                       (flags & TOTAL_NO_CLOCK ? REASON_NO_CLOCK : 0);
    /* No function is only counted while the profile is on. */
    reasons |= steps_coverage(&symbols->steps, row->function).level == LEVEL_OFF ? REASON_BUDGET : 0;
    return mark_worse(mark_of(FIGURE_TOTAL, reasons),
                      mark_estimated(flags & TOTAL_ABANDONED ? REASON_INFERRED : 0));
}

/* The notes follow the last column, so that scripts still find ftrace's columns where they expect them. */
static void print_notes(const struct file_request *request, const struct function_row *row)
{
    struct mark mark = mark_of_row(control_catalog(request->control), row);
    if (mark.quality)
        fprintf(request->out, "  (%s)", mark_text(mark).text);
    if (row->total.flags & TOTAL_SUSPENDED)
        fputs("  (includes time suspended)", request->out);
    if (row->total.flags & TOTAL_NOT_DEDUCTED)
        fputs("  (includes time in callees or asleep)", request->out);
    if (row->total.hits > 1 && (row->total.flags & TOTAL_SQUARES_OVERFLOWED))
        fputs("  (s^2 has overflowed)", request->out);
    if (request->control->instance->buffer.place.clock.source == TICKS_COUNTER)
        fputs("  (the clock 'counter' gives no times)", request->out);
}

static void print_row(const struct file_request *request, const struct function_row *row, double us_per_tick)
{
    double hits = (double)row->total.hits;
    double time = (double)row->total.time * us_per_tick;
    double unit = us_per_tick * (1 << PROFILE_SQUARE_SHIFT);
    double variance =
        hits > 1 ? ((double)row->total.squares * unit * unit - time * time / hits) / (hits - 1) : 0;
    AUTO_FREE char *total = string_format("%.3f us", time);
    AUTO_FREE char *average = string_format("%.3f us", time / hits);
    fprintf(request->out, "  %-30s  %10" PRIu64 "    %-15s %-15s %.3f us",
            symbols_label(control_catalog(request->control), row->function)->text, row->total.hits, total,
            average, variance > 0 ? variance : 0);
    print_notes(request, row);
    fputc('\n', request->out);
}

int read_profile(const struct file_request *request)
{
    const struct live_instance *instance = request->control->instance;
    struct profile_place place = instance->settings.profile;
    fputs("  Function                               Hit    Time            Avg             s^2\n"
          "  --------                               ---    ----            ---             ---\n",
          request->out);
    struct function_total *totals =
        request->place.cpu < place.cpus && place.cpus <= BUFFER_MAX_CPUS
            ? trail_map_extent(&instance->live->trail, instance->live->fd, place.offset, profile_bytes(place))
            : NULL;
    ARRAY(struct function_row) rows = {0};
    for (uint32_t function = 0; totals && function < place.functions; function++) {
        struct function_total total = totals[(size_t)request->place.cpu * place.functions + function];
        if (total.hits)
            ARRAY_PUSH(rows, (struct function_row){function, total});
    }
    pages_destroy(totals, profile_bytes(place));
    if (rows.count)
        qsort(rows.items, rows.count, sizeof *rows.items, compare_rows);
    struct tick_rate rate = instance->settings.profiling && instance->buffer.place.clock.source == TICKS_CPU
                                ? steady_rate(&instance->live->clock, CALIBRATION_NS)
                                : instance->settings.rate;
    double us_per_tick = (double)ticks_to_ns(rate, NS_PER_S) / NS_PER_S / NS_PER_US;
    for (size_t i = 0; i < rows.count; i++)
        print_row(request, &rows.items[i], us_per_tick);
    free(rows.items);
    return 0;
}
