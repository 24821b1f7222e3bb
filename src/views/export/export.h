/* The formats for other people's viewers. */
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
};

/* A failure to write stays in the output. */
typedef int exporter(struct export *export, struct error *error);
exporter export_perfetto, export_trace_cmd, export_flamegraph, export_folded, export_jsonl;

/* Nanoseconds at the trace's overall rate, at which durations are taken too. */
static inline uint64_t export_ns(const struct trace *trace, uint64_t ticks)
{
    return clock_ns_at(trace->timeline.points.items[0], trace->timeline.rate, ticks);
}
