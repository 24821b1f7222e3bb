/* What to trace. The control files write this; each process applies a private copy. */
#pragma once

#include "base/base.h"

/* These numbers are saved in .trail files: only add to the lists. */
enum tracer_id {
    TRACER_NOP,
    TRACER_FUNCTION,
    TRACER_FUNCTION_GRAPH,
    TRACER_COUNT,
};

enum trace_clock {
    TRACE_CLOCK_LOCAL,
    TRACE_CLOCK_GLOBAL,
    TRACE_CLOCK_COUNTER,
    TRACE_CLOCK_MONO,
    TRACE_CLOCK_MONO_RAW,
    TRACE_CLOCK_BOOT,
    TRACE_CLOCK_TAI,
    TRACE_CLOCK_X86_TSC,
    TRACE_CLOCK_COUNT,
};

enum trace_option {
    OPTION_PRINT_PARENT = 1 << 0,
    OPTION_SYM_OFFSET = 1 << 1,
    OPTION_SYM_ADDR = 1 << 2,
    OPTION_CONTEXT_INFO = 1 << 3,
    OPTION_LATENCY_FORMAT = 1 << 4,
    OPTION_RECORD_TGID = 1 << 5,
    OPTION_OVERWRITE = 1 << 6,
    OPTION_IRQ_INFO = 1 << 7,
    OPTION_GRAPH_OVERRUN = 1 << 8,
    OPTION_GRAPH_CPU = 1 << 9,
    OPTION_GRAPH_OVERHEAD = 1 << 10,
    OPTION_GRAPH_PROC = 1 << 11,
    OPTION_GRAPH_DURATION = 1 << 12,
    OPTION_GRAPH_ABSTIME = 1 << 13,
    OPTION_GRAPH_IRQS = 1 << 14,
    OPTION_GRAPH_TAIL = 1 << 15,
    OPTION_CLASSIC_FORMAT = 1 << 16,
    OPTION_PREFAULT = 1 << 17,
};

#define DEFAULT_OPTIONS                                                                                      \
    (OPTION_PRINT_PARENT | OPTION_CONTEXT_INFO | OPTION_OVERWRITE | OPTION_IRQ_INFO | OPTION_GRAPH_CPU |     \
     OPTION_GRAPH_OVERHEAD | OPTION_GRAPH_DURATION | OPTION_GRAPH_IRQS)

static inline const char *tracer_name(uint32_t tracer)
{
    static const char *const names[TRACER_COUNT] = {
        [TRACER_NOP] = "nop",
        [TRACER_FUNCTION] = "function",
        [TRACER_FUNCTION_GRAPH] = "function_graph",
    };
    return names[tracer];
}

enum glob_list {
    GLOBS_FILTER,
    GLOBS_NOTRACE,
    GLOBS_GRAPH_FUNCTION,
    GLOBS_GRAPH_NOTRACE,
    GLOB_LIST_COUNT,
};

#define GLOB_LIST_BYTES (64 * KB)

struct settings {
    uint32_t tracer;
    uint32_t clock;
    uint32_t options;
    uint32_t max_graph_depth;
    uint64_t buffer_kb; /* for each CPU; 0 leaves the choice to ftrail */
    uint64_t thresh_ns;
    char globs[GLOB_LIST_COUNT][GLOB_LIST_BYTES]; /* each glob ends in a newline */
};
