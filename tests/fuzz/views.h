/* Runs every view on a trace. */
#pragma once

#include "base/io.h"
#include "views/export/export.h"
#include "views/hists.h"
#include "views/overview/overview.h"
#include "views/tables/results.h"
#include "views/tables/source_columns.h"
#include "views/text/text.h"
#include "views/why/why_view.h"

#include <fcntl.h>

static void tabulate(struct trace *trace, struct narrowing *narrowing, uint32_t choice, struct table *table)
{
    AUTO_FREE bool *chosen =
        memset(allocate_zeroed(trace->symbols.id_limit, 1), true, trace->symbols.id_limit);
    struct memory_profile memory;
    if (choice % 8 == 4) {
        struct duration_counts counts;
        duration_counts_init(&counts, trace, narrowing, chosen, NULL);
        duration_counts_tabulate(&counts, table);
    } else if (choice % 8 == 5) {
        struct slowest_calls slowest;
        slowest_calls_init(&slowest, trace, narrowing, chosen, 3, NULL);
        slowest_calls_tabulate(&slowest, table);
        slowest_calls_deinit(&slowest);
    } else if (choice % 8 == 6 &&
               memory_profile_init(&memory, trace, narrowing, NULL, &(struct error){0}) == 0) {
        memory_profile_tabulate(&memory, true, table);
        memory_profile_deinit(&memory);
    } else {
        struct profile profile;
        profile_init(&profile, trace, narrowing, choice % 4, chosen, NULL);
        profile_tabulate(&profile, table);
        profile_deinit(&profile);
    }
}

static void print_overview(struct trace *trace, struct output *output)
{
    struct overview overview;
    overview_init(&overview, trace);
    struct overview_view view = {&overview, output, .clock = "local", .options = ""};
    overview_print_text(&view);
    overview_print_json(&view);
    overview_deinit(&overview);
}

static void ask_why(struct trace *trace, struct narrowing *narrowing, uint64_t choice, struct output *output)
{
    static const char *const subjects[] = {"*", "*a*", "leaf", "block"};
    struct why why;
    struct why_request request = {subjects[choice % COUNT_OF(subjects)], choice / 4 % 2 * 100,
                                  .is_of_snapshots = choice / 8 % 2};
    if (why_init(&why, (struct why_side){trace, narrowing}, request, &(struct error){0}) == 0) {
        why_print_text(&(struct why_view){&why, .input = ""}, output);
        why_print_json(&(struct why_view){&why, .input = ""}, output);
    }
    why_deinit(&why);
}

static void view(struct trace *trace, const struct narrowing_request *request, uint64_t options)
{
    static exporter *const exporters[] = {export_perfetto, export_trace_cmd, export_flamegraph, export_folded,
                                          export_jsonl};
    struct error error;
    struct narrowing *narrowing;
    if (narrowing_create(trace, request, &narrowing, &error) < 0)
        return;
    AUTO_CLOSE int null = open("/dev/null", O_WRONLY);
    struct output *output = output_create(null, options & OPTION_PREFAULT);
    trace->shows_wall_clock = options & OPTION_LIGHT;
    print_overview(trace, output);
    free(hist_view_text(trace, &(struct hist_view){0}));
    text_report(trace, narrowing, options, output, NULL);
    text_report_folded(trace, narrowing, options, (struct text_folding){options % 3 * 0.1, 0}, output, NULL);
    struct table table = {0};
    tabulate(trace, narrowing, options >> 24, &table);
    table_add_sources(&table, &trace->symbols);
    table_print(&table, options % 3, output);
    table_deinit(&table);
    ask_why(trace, narrowing, options >> 16, output);
    exporters[options % COUNT_OF(exporters)](&(struct export){trace, narrowing, output, NULL, ""}, &error);
    output_destroy(output);
    narrowing_destroy(narrowing);
}
