/* Writes a trace in the formats of other tools. */
#pragma once

#include "read/narrow.h"
#include "views/output.h"

struct export
{
    struct trace *trace;
    struct narrowing *narrowing;
    struct output *output;
    progress_callback *progress;
    char warning[256]; /* empty if there is none */
    const char *by;    /* for a call tree: the field whose values have frames of their own, or NULL */
};

/* An error in writing is not returned. The caller gets it from output_destroy(). */
typedef int exporter(struct export *export, struct error *error);
exporter export_perfetto, export_trace_cmd, export_flamegraph, export_folded, export_jsonl, export_trail;

/* Converts a timestamp at the trace's overall rate. Durations use the same rate, so a call's start plus its
 * duration is its end. */
static inline uint64_t export_ns(const struct trace *trace, uint64_t ticks)
{
    return clock_ns_at(trace->timeline.points.items[0], trace->timeline.rate, ticks);
}
