/* Runs every view on a trace. */
#pragma once

#include "analysis/memory_profile.h"
#include "analysis/one_function.h"
#include "analysis/profile.h"
#include "base/io.h"
#include "views/export/export.h"
#include "views/text/text.h"

#include <fcntl.h>

static void tabulate(struct trace *trace, struct narrowing *narrowing, uint32_t choice, struct table *table)
{
    AUTO_FREE bool *chosen =
        memset(allocate_zeroed(trace->symbols.id_limit, 1), true, trace->symbols.id_limit);
    struct profile profile;
    if (choice % 8 == 4) {
        tabulate_histogram(trace, narrowing, chosen, NULL, table);
    } else if (choice % 8 == 5) {
        tabulate_slowest(trace, narrowing, chosen, 3, NULL, table);
    } else if (choice % 8 != 6 ||
               tabulate_memory(trace, narrowing, NULL, true, table, &(struct error){0}) < 0) {
        profile_init(&profile, trace, narrowing, choice % 4, chosen, NULL);
        profile_tabulate(&profile, table);
        profile_deinit(&profile);
    }
}

static void view(struct trace *trace, const struct narrowing_request *request, uint32_t options)
{
    static exporter *const exporters[] = {export_perfetto, export_trace_cmd, export_flamegraph, export_folded,
                                          export_jsonl};
    struct error error;
    struct narrowing *narrowing;
    if (narrowing_create(trace, request, &narrowing, &error) < 0)
        return;
    AUTO_CLOSE int null = open("/dev/null", O_WRONLY);
    struct output *output = output_create(null, options & OPTION_PREFAULT);
    text_report(trace, narrowing, options, output, NULL);
    struct table table = {0};
    tabulate(trace, narrowing, options >> 24, &table);
    table_print(&table, options % 3, output);
    table_deinit(&table);
    exporters[options % COUNT_OF(exporters)](&(struct export){trace, narrowing, output, NULL, ""}, &error);
    output_destroy(output);
    narrowing_destroy(narrowing);
}
