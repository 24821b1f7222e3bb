/*
 * Every setting is one row here. The member of struct settings, its default, its copy, its comparison and its
 * control files all follow from the row:
 *
 *     SETTING(TYPE, NAME, WITH(TRAITS), FILES)
 *
 * TRAITS are initializers of struct setting, which settings.c defines and explains. A plain value needs none.
 * FILES are none or more of these two, with no commas between them. control/files/table.c defines them:
 *
 *     NUMBER_FILE(MEMBER, PATH, MOST, WHAT_IT_TAKES, FLAGS, HELP)    reads and writes a whole number
 *     HANDLED_FILE(PATH, READ, WRITE, HELP, FLAGS, VARIANT)          names its own handlers
 *
 * The order of the rows is the layout in a live trail, so TRAIL_MAGIC must rise with any change of it. The
 * runtime prefaults the members before `globs`, so whatever a hook reads must come before that row.
 */

// clang-format off

/* The trace buffers. The serial of the first is 0 if the instance has been removed. */
SETTING(struct buffer_place[BUFFER_SET_LIMIT], buffers, WITH())

/* The index of the last trace buffer that exists. */
SETTING(uint32_t, last_buffer, WITH(.limit = BUFFER_SET_LIMIT))

/* How many trace buffers have memory, besides the one that takes records. */
SETTING(uint32_t, spare_buffers, WITH(.limit = BUFFER_SET_LIMIT))

/* The id of this set of trace buffers. */
SETTING(uint32_t, buffer_set, WITH())

/* The instance's name, which is empty for the top instance. */
SETTING(char[INSTANCE_NAME_BYTES], name, WITH(.text_bytes = INSTANCE_NAME_BYTES))

/* How many snapshots the recorder saves, or 0 if no recorder saves any. */
SETTING(uint32_t, max_snapshots, WITH())

SETTING(uint32_t, traces_stack_use, WITH(.affects_patches = true),
    NUMBER_FILE(traces_stack_use, "stack_tracer_enabled", 1, "0 or 1", FILE_TOP_ONLY, "1 looks for the deepest stack"))

/* In BUDGET_PARTS of the program's own CPU time, or 0 for no limit. */
SETTING(uint32_t, budget, WITH(.affects_patches = true),
    HANDLED_FILE("overhead_budget", read_budget, write_budget, "the percent of CPU time that tracing calls may cost; 0 for no limit", FILE_TOP_ONLY, 0))

SETTING(struct profile_place, profile, WITH())

SETTING(uint32_t, profiling, WITH(.affects_patches = true),
    HANDLED_FILE("function_profile_enabled", read_profiling, write_profiling, "1 starts a new function profile", FILE_NEEDS_TRAIL | FILE_TOP_ONLY, 0))

SETTING(struct tracer_traits, tracer, WITH(.copy = copy_tracer),
    HANDLED_FILE("current_tracer", read_tracer, write_tracer, "the tracer; a change clears the trace", 0, 0))

SETTING(uint32_t, clock, WITH(.initial = TRACE_CLOCK_LOCAL, .limit = TRACE_CLOCK_COUNT),
    HANDLED_FILE("trace_clock", read_clock, write_clock, "the clock; a change clears the trace", 0, 0))

/* Bits of enum trace_option. */
SETTING(uint64_t, options, WITH(.initial = DEFAULT_OPTIONS, .hash_for_patches = hash_options),
    HANDLED_FILE("options/<option>", read_option, write_option, "one of trace_options, as 0 or 1", 0, 0)
    HANDLED_FILE("trace_options", read_options, write_options, "lists the options; write NAME to switch one on, or noNAME to switch it off", 0, 0))

SETTING(uint32_t, max_graph_depth, WITH(),
    NUMBER_FILE(max_graph_depth, "max_graph_depth", UINT32_MAX, "a whole number (0 for no limit)", 0, "how many levels the graph shows; 0 for all"))

/* The size of each CPU's ring, unless `cpu_buffer_kb` has another. 0 leaves the choice to ftrail. */
SETTING(uint64_t, buffer_kb, WITH(),
    HANDLED_FILE("buffer_size_kb", read_buffer_size, write_buffer_size, "the size of each CPU's ring; reads X if they differ", 0, 0)
    HANDLED_FILE("buffer_total_size_kb", read_total_size, NULL, "the size of all rings together", 0, 0))

/* See settings_page_bytes(). */
SETTING(uint32_t, page_order, WITH(.limit = PAGE_ORDER_LIMIT),
    HANDLED_FILE("buffer_subbuf_size_kb", read_sub_buffer_size, write_sub_buffer_size, "the size of a page of trace_pipe_raw; a change clears the trace", 0, 0))

SETTING(uint32_t, buffer_percent, WITH(.initial = 50),
    NUMBER_FILE(buffer_percent, "buffer_percent", 100, "a percentage from 0 to 100", 0, "how full a CPU's ring must be for poll() to find that CPU's pipes readable"))

SETTING(uint64_t, thresh_ns, WITH(),
    HANDLED_FILE("tracing_thresh", read_thresh, write_thresh, "the shortest call that is graphed, or gap that hwlat counts, in microseconds", 0, 0))

/* thresh_ns in ticks. It is computed when the settings are stored. */
SETTING(uint64_t, thresh_ticks, WITH(.hash_for_patches = hash_thresh))

/* Measuring the rate takes milliseconds, so it stays 0 until some setting needs it. */
SETTING(struct tick_rate, rate, WITH())

/* This rises when tracing_max_latency is written, so that processes drop their copies of that value. */
SETTING(uint32_t, latency_resets, WITH())

/* The id of the newest trigger. */
SETTING(uint32_t, last_trigger_id, WITH())

/* The slots of `triggers` and `trigger_texts` that are in use, as a bit for each. */
SETTING(uint64_t, function_triggers, WITH(.affects_patches = true))
SETTING(uint64_t, event_triggers, WITH())

SETTING(struct trigger[TRIGGER_LIMIT], triggers, WITH(.copy = copy_triggers))

SETTING(struct hwlat_settings, hwlat, WITH())

SETTING(struct pid_list[PID_LIST_COUNT], pids, WITH(.copy = copy_pids),
    HANDLED_FILE("set_event_notrace_pid", read_pids, write_pids, "record no events of these threads", FILE_IS_LIST, PIDS_NOT_FOR_EVENTS)
    HANDLED_FILE("set_ftrace_notrace_pid", read_pids, write_pids, "trace no functions in these threads", FILE_IS_LIST, PIDS_NOT_FOR_FUNCTIONS)
    HANDLED_FILE("set_event_pid", read_pids, write_pids, "record events of these threads alone", FILE_IS_LIST, PIDS_FOR_EVENTS)
    HANDLED_FILE("set_ftrace_pid", read_pids, write_pids, "trace functions in these threads alone", FILE_IS_LIST, PIDS_FOR_FUNCTIONS))

/* Each glob of a list ends in a newline. */
SETTING(char[GLOB_LIST_COUNT][GLOB_LIST_BYTES], globs, WITH(.text_bytes = GLOB_LIST_BYTES, .affects_patches = true),
    HANDLED_FILE("set_ftrace_filter", read_globs, write_globs, "trace these functions alone; NAME:ACTION[:COUNT] is a trigger", FILE_IS_LIST, GLOBS_FILTER)
    HANDLED_FILE("set_ftrace_notrace", read_globs, write_globs, "never trace these functions", FILE_IS_LIST, GLOBS_NOTRACE)
    HANDLED_FILE("set_ftrace_untimed", read_globs, write_globs, "graph these functions without reading the clock", FILE_IS_LIST, GLOBS_UNTIMED)
    HANDLED_FILE("set_ftrace_args", read_globs, write_globs, "record the arguments and results of these functions", FILE_IS_LIST, GLOBS_ARGUMENTS)
    HANDLED_FILE("set_graph_function", read_globs, write_globs, "graph only these calls, and what they call", FILE_IS_LIST, GLOBS_GRAPH_FUNCTION)
    HANDLED_FILE("set_graph_notrace", read_globs, write_globs, "leave out these calls, and what they call", FILE_IS_LIST, GLOBS_GRAPH_NOTRACE)
    HANDLED_FILE("stack_trace_filter", read_globs, write_globs, "look at the stack in these functions alone", FILE_TOP_ONLY | FILE_IS_LIST, GLOBS_STACK_FILTER))

/* 0 for a CPU whose ring has `buffer_kb`. Once they are stored, none is larger than that. */
SETTING(uint32_t[BUFFER_MAX_CPUS], cpu_buffer_kb, WITH(),
    HANDLED_FILE("per_cpu/cpu<cpu>/buffer_size_kb", read_buffer_size, write_buffer_size, "buffer_size_kb, for one CPU", 0, 0))

/* The globs that have been taken out of function commands: a line for each, which starts with slot_mark(). */
SETTING(char[COMMAND_EXCEPTIONS_BYTES], command_exceptions, WITH(.text_bytes = COMMAND_EXCEPTIONS_BYTES, .affects_patches = true))

/* The files under events/ change these rules too. */
SETTING(struct event_rules[LISTENER_COUNT], events, WITH(.text_bytes = EVENT_RULES_BYTES),
    HANDLED_FILE("set_event", read_set_event, write_set_event, "the events that are on: SYSTEM:NAME, or !SYSTEM:NAME", FILE_IS_LIST, 0))

/* A line for each probe (event/probe/definition.h). */
SETTING(char[PROBE_LIST_BYTES], probes, WITH(.text_bytes = PROBE_LIST_BYTES),
    HANDLED_FILE("dynamic_events", read_probes, write_probes, "probes: p, r or f[:[GROUP/]EVENT] FUNCTION [ARGUMENT]...; -:EVENT removes one", FILE_TOP_ONLY | FILE_IS_LIST, 0))

/* A line for each synthetic event (event/synthetic/definition.h). */
SETTING(char[SYNTHETIC_LIST_BYTES], synthetic_events, WITH(.text_bytes = SYNTHETIC_LIST_BYTES),
    HANDLED_FILE("synthetic_events", read_synthetic_events, write_synthetic_events, "events that hist triggers generate: NAME TYPE FIELD[; TYPE FIELD]...; !NAME removes one", FILE_TOP_ONLY | FILE_IS_LIST, 0))

/* The tables of the hist triggers, by slot. Each trigger's line has its mark, and then its normal form. */
SETTING(struct hist_place[TRIGGER_LIMIT], hists, WITH())
SETTING(char[HIST_TEXTS_BYTES], hist_texts, WITH(.text_bytes = HIST_TEXTS_BYTES))

/* Each span has a slot in these two. A free slot has no text (event/span/definition.h). */
SETTING(struct span_place[SPAN_LIMIT], span_tables, WITH())
SETTING(char[SPAN_LIMIT][SPAN_TEXT_BYTES], spans, WITH(.text_bytes = SPAN_TEXT_BYTES),
    HANDLED_FILE("spans", read_spans, write_spans, "NAME=EVENT(FIELD)..EVENT(FIELD) times each pair with equal values, as the event span:NAME; !NAME removes one", FILE_TOP_ONLY | FILE_IS_LIST, 0))

/* This row must follow function_triggers and event_triggers, which say what there is to copy. */
SETTING(struct trigger_text[TRIGGER_LIMIT], trigger_texts,
    WITH(.copy = copy_trigger_texts, .equal = trigger_texts_equal, .hash_for_patches = hash_trigger_subjects))
