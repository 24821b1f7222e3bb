/* What to trace. The control files write this; each process applies a private copy. */
#pragma once

#include "ring/trace_buffer.h"
#include "shm/tracer_traits.h"
#include "shm/trigger.h"

/* These bits are saved in .trail files: only add to the list. */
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
    OPTION_NO_MARKERS = 1 << 18,
    OPTION_NO_PRINTK = 1 << 19,
    OPTION_STACKTRACE = 1 << 20,
    OPTION_FUNC_STACK_TRACE = 1 << 21,
    OPTION_KERNEL_GRAPH = 1 << 22,
    OPTION_KERNEL_ALL_TASKS = 1 << 23,
    OPTION_NO_RELOCATION = 1 << 24,
    OPTION_LIBRARY_CALLS = 1 << 25,
    OPTION_GRAPH_RETVAL = 1 << 26,
    OPTION_GRAPH_RETVAL_HEX = 1 << 27,
};

#define DEFAULT_OPTIONS                                                                                      \
    (OPTION_PRINT_PARENT | OPTION_CONTEXT_INFO | OPTION_OVERWRITE | OPTION_IRQ_INFO | OPTION_GRAPH_CPU |     \
     OPTION_GRAPH_OVERHEAD | OPTION_GRAPH_DURATION | OPTION_GRAPH_IRQS)

enum glob_list {
    GLOBS_FILTER,
    GLOBS_NOTRACE,
    GLOBS_GRAPH_FUNCTION,
    GLOBS_GRAPH_NOTRACE,
    GLOBS_STACK_FILTER,
    GLOB_LIST_COUNT,
};

#define GLOB_LIST_BYTES (64 * KB)

/* Who an event can be on for. */
enum listener {
    LISTENER_RINGS,
    LISTENER_COUNTERS, /* ftrail stat */
    LISTENER_COUNT,
};

#define EVENT_RULES_BYTES (32 * KB)

/* Lines, of which the last that selects an event decides (event/event_rules.h). */
struct event_rules {
    char enabled[EVENT_RULES_BYTES]; /* PATTERN, or !PATTERN */
    char filters[EVENT_RULES_BYTES]; /* PATTERN, a space, and a filter or "0" */
};

#define PROBE_LIST_BYTES (32 * KB)
/* A budget counts in parts of a program's own CPU time. */
#define BUDGET_PARTS 10000

#define INSTANCE_NAME_BYTES 64
#define PID_LIST_LIMIT 1024

enum pid_list_use {
    PIDS_FOR_FUNCTIONS,
    PIDS_FOR_EVENTS,
    PID_LIST_COUNT,
};

/* Thread ids, in ascending order. An empty list means all. */
struct pid_list {
    uint32_t count;
    uint32_t tids[PID_LIST_LIMIT];
};

/* An extent of `struct function_total`: a row of `functions` for each CPU. */
struct profile_place {
    uint64_t offset; /* 0 until the profile has been switched on */
    uint32_t functions;
    uint32_t cpus;
};

/* What some of a function's calls have made of its totals. */
enum total_flag {
    TOTAL_INFERRED = 1,  /* one is timed up to its thread's last record */
    TOTAL_ABANDONED = 2, /* one is timed up to the hook that found it gone */
    TOTAL_TOO_DEEP = 4,  /* one is counted, and not timed */
    TOTAL_NO_CLOCK = 8,  /* likewise, since its program had forbidden reading the clock */
    TOTAL_SUSPENDED = 16,
    TOTAL_SQUARES_OVERFLOWED = 32,
};

/* Times are in ticks. */
struct function_total {
    uint64_t hits;
    uint64_t time;
    uint64_t squares; /* of the durations, each shifted right by PROFILE_SQUARE_SHIFT */
    uint64_t flags;
};

#define PROFILE_SQUARE_SHIFT 3

static inline size_t profile_bytes(struct profile_place place)
{
    return sizeof(struct function_total) * place.cpus * place.functions;
}

enum hwlat_mode {
    HWLAT_MODE_NONE,
    HWLAT_MODE_ROUND_ROBIN,
    HWLAT_MODE_PER_CPU,
    HWLAT_MODE_COUNT,
};

#define HWLAT_BLIND_REMARK                                                                                   \
    "the gaps that remain are unexplained: interrupts cannot be told from hardware here, and count too"

enum hwlat_method {
    HWLAT_METHOD_AUTO,
    HWLAT_METHOD_COUNTERS,
    HWLAT_METHOD_COUNT,
};

struct hwlat_settings {
    uint32_t width_us;
    uint32_t window_us;
    uint32_t mode;
    uint32_t method;
    uint64_t priority;        /* of SCHED_FIFO; 0 for an ordinary thread */
    uint64_t other_thresh_ns; /* the tracer's own while it is off, and the earlier one while it is on */
    uint64_t cpus[BUFFER_MAX_CPUS / 64];
};

struct settings {
    char name[INSTANCE_NAME_BYTES]; /* empty for the top instance */
    union {
        struct buffer_place buffer; /* its serial is 0 if the instance has been removed */
        struct buffer_place buffers[BUFFER_SET_LIMIT];
    };
    uint32_t last_buffer;   /* the index of the last that exists */
    uint32_t spare_buffers; /* how many have memory, besides the one that takes records */
    uint32_t buffer_set;
    uint32_t max_snapshots; /* that a recorder saves; 0 if there is none */
    uint32_t traces_stack_use;
    uint32_t budget; /* 0 for none */
    struct profile_place profile;
    uint32_t profiling;
    struct tracer_traits tracer;
    uint32_t clock;
    uint32_t options;
    uint32_t max_graph_depth;
    uint64_t buffer_kb; /* for each CPU; 0 leaves the choice to ftrail */
    uint64_t thresh_ns;
    uint64_t thresh_ticks;
    struct tick_rate rate;   /* it is measured only for what needs it */
    uint32_t latency_resets; /* moves when tracing_max_latency is written */
    uint32_t triggers_named;
    uint64_t function_triggers; /* the slots in use */
    uint64_t event_triggers;
    struct trigger triggers[TRIGGER_LIMIT];
    struct hwlat_settings hwlat;
    struct pid_list pids[PID_LIST_COUNT];
    char globs[GLOB_LIST_COUNT][GLOB_LIST_BYTES]; /* each glob ends in a newline */
    struct event_rules events[LISTENER_COUNT];
    char probes[PROBE_LIST_BYTES]; /* see event/probe_definition.h */
    struct trigger_text trigger_texts[TRIGGER_LIMIT];
};

/* Copies only the text that is in use, and checks all but the places, so `from` may be shared memory. */
void settings_copy(struct settings *to, const struct settings *from);

static inline bool settings_trace_functions(const struct settings *settings)
{
    return settings->buffer.serial && (settings->tracer.calls != CALLS_NOT_RECORDED || settings->profiling);
}

static inline bool settings_graph_kernel(const struct settings *settings)
{
    return settings->tracer.calls == CALLS_AS_GRAPH && (settings->options & OPTION_KERNEL_GRAPH);
}

/* Whether any setting is in use that only a graph of calls can honour. */
static inline bool settings_shape_graph(const struct settings *settings)
{
    return settings->thresh_ns || settings->max_graph_depth || settings->globs[GLOBS_GRAPH_FUNCTION][0] ||
           settings->globs[GLOBS_GRAPH_NOTRACE][0];
}

/* One instance at a time may. */
static inline bool settings_hook_functions(const struct settings *settings)
{
    return settings_trace_functions(settings) || (settings->buffer.serial && settings->function_triggers);
}

static inline uint64_t settings_triggers(const struct settings *settings)
{
    return settings->function_triggers | settings->event_triggers;
}

/* The slots of the triggers with this action. */
uint64_t settings_triggers_for(const struct settings *settings, enum trigger_action action);
bool settings_take_snapshots(const struct settings *settings);

bool pid_list_admits(const struct pid_list *list, uint32_t tid);
