/*
 * The settings of an instance say what to trace. The control files write them, and each process applies a
 * private copy.
 */
#pragma once

#include "base/span.h"
#include "ring/trace_buffer.h"
#include "shm/function_totals.h"
#include "shm/span_table.h"
#include "shm/tracer_traits.h"
#include "shm/trigger.h"

/* These bits are saved in .trail files, which have room for 48: only add to the list. */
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
    OPTION_LIGHT = 1 << 28,
    OPTION_NO_EXIT_PATCHES = 1 << 29,
    OPTION_GRAPH_SCHED_SWITCH = 1 << 30,
    OPTION_GRAPH_ARGS = UINT64_C(1) << 31,
    OPTION_FUNC_ARGS = UINT64_C(1) << 32,
    OPTION_GRAPH_RETADDR = UINT64_C(1) << 33,
    OPTION_EVENT_FORK = UINT64_C(1) << 34,
    OPTION_FUNCTION_FORK = UINT64_C(1) << 35,
    OPTION_NO_SLEEP_TIME = UINT64_C(1) << 36,
    OPTION_NO_GRAPH_TIME = UINT64_C(1) << 37,
    OPTION_USER_STACKTRACE = UINT64_C(1) << 38,
    OPTION_PYTHON = UINT64_C(1) << 39,
};

#define DEFAULT_OPTIONS                                                                                      \
    (OPTION_PRINT_PARENT | OPTION_CONTEXT_INFO | OPTION_OVERWRITE | OPTION_IRQ_INFO | OPTION_GRAPH_CPU |     \
     OPTION_GRAPH_OVERHEAD | OPTION_GRAPH_DURATION | OPTION_GRAPH_IRQS)

/* Each adds a stack trace to every event. */
#define STACK_OPTIONS (OPTION_STACKTRACE | OPTION_USER_STACKTRACE)

enum glob_list {
    GLOBS_FILTER,
    GLOBS_NOTRACE,
    GLOBS_GRAPH_FUNCTION,
    GLOBS_GRAPH_NOTRACE,
    GLOBS_STACK_FILTER,
    GLOBS_UNTIMED,
    GLOBS_ARGUMENTS,
    GLOB_LIST_COUNT,
};

#define GLOB_LIST_BYTES (64 * KB)

/* What an event can be switched on for. Each has rules of its own. */
enum listener {
    LISTENER_RINGS,    /* recording */
    LISTENER_COUNTERS, /* the counts of "ftrail stat" */
    LISTENER_COUNT,
};

#define EVENT_RULES_BYTES (32 * KB)

/* Two lists of lines. In each, the last line that selects an event decides for it (event/event_rules.h). */
struct event_rules {
    char enabled[EVENT_RULES_BYTES]; /* PATTERN, or !PATTERN */
    char filters[EVENT_RULES_BYTES]; /* PATTERN, a space, and a filter or "0" */
};

#define PROBE_LIST_BYTES (32 * KB)
#define SYNTHETIC_LIST_BYTES (8 * KB)

/* The budget that stands for 100% of a program's own CPU time. */
#define BUDGET_PARTS 10000

#define PAGE_ORDER_LIMIT 5
_Static_assert(SUB_BUFFER_MIN_BYTES << (PAGE_ORDER_LIMIT - 1) == SUB_BUFFER_MAX_BYTES, "any page fits");

#define INSTANCE_NAME_BYTES 64
#define PID_LIST_LIMIT 1024

enum pid_list_use {
    PIDS_FOR_FUNCTIONS,
    PIDS_FOR_EVENTS,
    PIDS_NOT_FOR_FUNCTIONS,
    PIDS_NOT_FOR_EVENTS,
    PID_LIST_COUNT,
};

/* Thread ids, in ascending order. An empty list restricts nothing. See pid_lists.h. */
struct pid_list {
    uint32_t count;
    uint32_t id;               /* a list that replaces this one gets another, and so has no descendants */
    uint64_t follows_since_ns; /* on CLOCK_BOOTTIME; 0 unless it takes in descendants */
    uint32_t tids[PID_LIST_LIMIT];
};

/* Only the layout is here. The tracer gives the defaults and the control files, and trusts no value. */
struct hwlat_settings {
    uint32_t width_us;
    uint32_t window_us;
    uint32_t mode;
    uint32_t method;
    uint64_t priority;        /* of SCHED_FIFO; 0 for an ordinary thread */
    uint64_t other_thresh_ns; /* hwlat's tracing_thresh while it is off, and the earlier one while it is on */
    uint64_t cpus[BUFFER_MAX_CPUS / 64];
};

/* settings_list.h has the members, and describes them. */
struct settings {
    union {
        struct {
#define SETTING(type, name, ...) __typeof__(type) name;
#include "shm/settings_list.h"
#undef SETTING
        };
        struct buffer_place buffer; /* another name for buffers[0] */
    };
};

_Static_assert(offsetof(struct settings, buffers) == 0, "`buffer` must overlay buffers[0]");

/* Gives every setting the initial value of its row. The tracers' own settings are left at zero. */
void settings_init(struct settings *settings);

/*
 * `from` may be shared memory that cannot be trusted, so the copy limits every value that is used as an index
 * or a size. The places of the trace buffers and the profile are checked later, when they are mapped. Only
 * the text that is in use is touched.
 */
void settings_copy(struct settings *to, const struct settings *from);

bool settings_equal(const struct settings *a, const struct settings *b);

/* Adds to `hash` the settings that decide which functions are patched, and which hook each of them gets. */
uint64_t settings_hash_for_patches(uint64_t hash, const struct settings *settings);

/* Adds to `hash` the settings after a change of which the calls that are open cannot be ended. */
uint64_t settings_hash_for_frames(uint64_t hash, const struct settings *settings);

static inline uint64_t settings_ring_kb(const struct settings *settings, uint32_t cpu)
{
    return settings->cpu_buffer_kb[cpu] ? settings->cpu_buffer_kb[cpu] : settings->buffer_kb;
}

/* The size of a page of trace_pipe_raw, and the least that the rings' sub-buffers have. */
static inline uint32_t settings_page_bytes(const struct settings *settings)
{
    return (uint32_t)SUB_BUFFER_MIN_BYTES << settings->page_order;
}

static inline bool settings_trace_functions(const struct settings *settings)
{
    return settings->buffer.serial && (settings->tracer.calls != CALLS_NOT_RECORDED || settings->profiling);
}

static inline bool settings_graph_kernel(const struct settings *settings)
{
    return settings->tracer.calls == CALLS_AS_GRAPH && (settings->options & OPTION_KERNEL_GRAPH);
}

/* The graph can leave out the time off the CPU only if sched_switch is recorded, so this switches that on. */
static inline bool settings_omit_sleep(const struct settings *settings)
{
    return settings->tracer.calls == CALLS_AS_GRAPH && (settings->options & OPTION_NO_SLEEP_TIME);
}

/* Whether any setting is in use that only a graph of calls can honour. */
static inline bool settings_shape_graph(const struct settings *settings)
{
    return settings->thresh_ns || settings->max_graph_depth || settings->globs[GLOBS_GRAPH_FUNCTION][0] ||
           settings->globs[GLOBS_GRAPH_NOTRACE][0];
}

static inline bool settings_ask_for_untimed(const struct settings *settings)
{
    return settings->globs[GLOBS_UNTIMED][0] || (settings->options & OPTION_LIGHT);
}

/* A threshold and the function profile need every call's duration, and the kernel's calls nest by time. */
static inline bool settings_time_every_call(const struct settings *settings)
{
    return settings->tracer.calls != CALLS_AS_GRAPH || settings->thresh_ns || settings->profiling ||
           settings_graph_kernel(settings);
}

static inline bool settings_allow_untimed(const struct settings *settings)
{
    return (settings_ask_for_untimed(settings) || settings->budget) && !settings_time_every_call(settings);
}

/* Whether calls are recorded one by one, each with its caller. */
static inline bool settings_list_calls(const struct settings *settings)
{
    return settings->tracer.calls == CALLS_AS_LIST || settings->tracer.calls == CALLS_WITHIN_HOLDS;
}

static inline bool settings_record_all_arguments(const struct settings *settings)
{
    return (settings->tracer.calls == CALLS_AS_GRAPH && (settings->options & OPTION_GRAPH_ARGS)) ||
           (settings_list_calls(settings) && (settings->options & OPTION_FUNC_ARGS));
}

/* Whether arguments or callers are asked for, whatever the tracer makes of that. */
static inline bool settings_ask_for_values(const struct settings *settings)
{
    return settings->globs[GLOBS_ARGUMENTS][0] ||
           (settings->options & (OPTION_GRAPH_ARGS | OPTION_FUNC_ARGS | OPTION_GRAPH_RETADDR));
}

/* Whether any function's arguments are recorded. */
static inline bool settings_record_arguments(const struct settings *settings)
{
    return settings_record_all_arguments(settings) ||
           (settings->tracer.calls != CALLS_NOT_RECORDED && settings->globs[GLOBS_ARGUMENTS][0]);
}

static inline bool settings_record_callers(const struct settings *settings)
{
    return settings->tracer.calls == CALLS_AS_GRAPH && (settings->options & OPTION_GRAPH_RETADDR);
}

static inline bool settings_record_values(const struct settings *settings)
{
    return settings_record_arguments(settings) || settings_record_callers(settings);
}

/* A count can stand in for records only where each call would have had them. */
static inline bool settings_allow_counted(const struct settings *settings)
{
    return (settings->tracer.calls == CALLS_AS_GRAPH || settings->tracer.calls == CALLS_AS_LIST) &&
           !settings->thresh_ns && !settings->profiling;
}

/* Whether they need the function hooks. */
static inline bool settings_hook_functions(const struct settings *settings)
{
    return settings_trace_functions(settings) || (settings->buffer.serial && settings->function_triggers);
}

/* Whether they need what the hooks can do for only one instance at a time (runtime/hooks/secondary.h). */
static inline bool settings_must_be_primary(const struct settings *settings)
{
    return settings_hook_functions(settings) &&
           (settings->tracer.calls == CALLS_WITHIN_HOLDS || settings->profiling ||
            (settings->function_triggers & TIMING_TRIGGERS) || settings->budget ||
            settings_record_values(settings) || (settings->options & OPTION_PYTHON));
}

static inline uint64_t settings_triggers(const struct settings *settings)
{
    return settings->function_triggers | settings->event_triggers;
}

/* The slots of the triggers with this action. */
uint64_t settings_triggers_for(const struct settings *settings, enum trigger_action action);
bool settings_take_snapshots(const struct settings *settings);
bool settings_have_spans(const struct settings *top);

/* The slot, of those in `slots`, whose trigger was added first. There must be one. */
unsigned settings_oldest_trigger(const struct settings *settings, uint64_t slots);

/* Like FOR_EACH_SLOT, in the order in which the triggers were added. */
#define FOR_EACH_OLDEST_FIRST(slot, settings, mask)                                                          \
    for (uint64_t slot##_left = (mask), slot;                                                                \
         slot##_left && (slot = settings_oldest_trigger(settings, slot##_left), true);                       \
         slot##_left &= ~slot_bit(slot))

/* The slots of the hist triggers with this need. */
uint64_t settings_hists_needing(const struct settings *settings, enum hist_need need);
/* The normal form of a hist trigger, without its filter. It is empty for any other slot. */
struct span settings_hist_text(const struct settings *settings, unsigned slot);
