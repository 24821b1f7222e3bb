#include "control/files/table.h"

#include "control/files/handlers.h"

#include <pthread.h>
#include <string.h>

#define LIVE FILE_NEEDS_TRAIL
#define AT_ONCE FILE_ACTS_AT_ONCE
#define TOP FILE_TOP_ONLY

// clang-format off
/* The files that hold a setting are in its row of shm/settings_list.h, or in a tracer's descriptor. */
static const struct control_file other_files[] = {
    {"README", read_readme, NULL, "this list, and the syntax of commands, triggers and probes", TOP, 0},
    {"available_events", read_available_events, NULL, "the events of the programs that have joined", TOP, 0},
    {"available_filter_functions", read_available_functions, NULL, "the functions of those programs that can be traced", TOP, 0},
    {"available_tracers", read_available_tracers, NULL, "the names that current_tracer takes on this machine", 0, 0},
    {"enabled_functions", read_enabled_functions, NULL, "the functions that are patched now", TOP, 0},
    {"error_log", read_error_log, write_error_log, "the last eight refused writes, and processes that were late to apply one", AT_ONCE | LIVE | FILE_CLEARS, 0},
    {"events/enable", read_enable, write_enable, "switches all events: 0 or 1; reads X if only some are on", 0, 0},
    {"events/header_event", read_header, NULL, "the layout of a record in trace_pipe_raw", 0, false},
    {"events/header_page", read_header, NULL, "the layout of a page in trace_pipe_raw", 0, true},
    {"events/ftrace/<builtin>/format", read_builtin_format, NULL, "the format of one of the tracers' own records", 0, 0},
    {"events/ftrace/<builtin>/id", read_builtin_id, NULL, "the type number of those records", 0, 0},
    {"events/ftrace/<builtin>/hist", read_hist, NULL, "for print alone: the tables of its hist triggers", FILE_IS_MARKERS | FILE_IS_HIST, 0},
    {"events/ftrace/<builtin>/trigger", read_trigger, write_trigger, "for print alone: the triggers that a write to trace_marker fires", FILE_IS_MARKERS, 0},
    {"events/<system>/enable", read_enable, write_enable, "switches the events of one system", 0, 0},
    {"events/<system>/filter", read_filter, write_filter, "a filter for each event of the system that has the filter's fields", 0, 0},
    {"events/<system>/<event>/enable", read_enable, write_enable, "0 or 1", 0, 0},
    {"events/<system>/<event>/filter", read_filter, write_filter, "what a record must match; 0 clears it", 0, 0},
    {"events/<system>/<event>/format", read_format, NULL, "the event's fields and its print format", 0, 0},
    {"events/<system>/<event>/hist", read_hist, NULL, "the tables of the event's hist triggers", FILE_IS_HIST, 0},
    {"events/<system>/<event>/id", read_id, NULL, "the type number of the event's records", 0, 0},
    {"events/<system>/<event>/trigger", read_trigger, write_trigger, "ACTION[:COUNT] [if FILTER] adds a trigger; with ! before it, removes one; > removes the hist triggers", FILE_IS_LIST, 0},
    {"kallsyms", read_kallsyms, NULL, "names for the addresses in trace_pipe_raw", TOP, 0},
    {"per_cpu/cpu<cpu>/snapshot", read_snapshot, NULL, "snapshot, for one CPU", FILE_IS_SLOW, 0},
    {"per_cpu/cpu<cpu>/stats", read_stats, NULL, "how many records the CPU's ring holds, has lost and has given out", FILE_IS_SLOW, 0},
    {"per_cpu/cpu<cpu>/trace", read_trace, write_trace, "trace, for one CPU", AT_ONCE | LIVE | FILE_CLEARS | FILE_IS_SLOW, 0},
    {"per_cpu/cpu<cpu>/trace_pipe", NULL, NULL, "trace_pipe, for one CPU", FILE_IS_PIPE, 0},
    {"per_cpu/cpu<cpu>/trace_pipe_raw", NULL, NULL, "one CPU's trace_pipe, as the kernel's binary pages", FILE_IS_PIPE | FILE_IS_RAW, 0},
    {"printk_formats", read_nothing, NULL, "empty: the pages hold trace_printk() as text", TOP, 0},
    {"saved_cmdlines", read_cmdlines, NULL, "the id and name of each thread in the trace", TOP | FILE_IS_SLOW, 0},
    {"snapshot", read_snapshot, write_snapshot, "1 takes a snapshot, which the file then shows; 2 empties it; 0 frees it", AT_ONCE | FILE_IS_SLOW, 0},
    {"stack_max_size", read_stack_size, write_stack_size, "the size of the deepest stack, in bytes; 0 starts afresh", AT_ONCE | LIVE | TOP, 0},
    {"stack_trace", read_stack_trace, NULL, "the deepest stack, with the size of each frame", TOP, 0},
    {"trace", read_trace, write_trace, "what the rings hold, as text; > clears them", AT_ONCE | LIVE | FILE_CLEARS | FILE_IS_SLOW, 0},
    {"trace_marker", NULL, write_marker, "puts text into the trace", AT_ONCE | LIVE, 0},
    {"trace_pipe", NULL, NULL, "takes records out of the rings, and waits for more", FILE_IS_PIPE, 0},
    {"trace_stat/function<cpu>", read_profile, NULL, "the function profile of one CPU", TOP, 0},
    {"tracing_cpumask", read_cpumask, write_cpumask, "the CPUs that record, in hexadecimal", AT_ONCE, 0},
    {"tracing_max_latency", read_max_latency, write_max_latency, "the longest delay that a latency tracer or the trigger worst has seen, in microseconds", AT_ONCE, 0},
    {"tracing_on", read_on, write_on, "0 stops the recording, and 1 resumes it", AT_ONCE, 0},
};
// clang-format on

static const struct setting_file setting_files[] = {
#define HANDLED_FILE(...) {.file = {__VA_ARGS__}},
#define NUMBER_FILE(member, path, most, expected, flags, help)                                               \
    {{path, read_number_setting, write_number_setting, help, flags, 0},                                      \
     offsetof(struct settings, member),                                                                      \
     sizeof((struct settings *)0)->member,                                                                   \
     most,                                                                                                   \
     expected},
#define SETTING(type, name, traits, ...) __VA_ARGS__
#include "shm/settings_list.h"
#undef SETTING
#undef NUMBER_FILE
#undef HANDLED_FILE
};

/* pthread_once() fills these, and they never change afterwards. */
static struct declared_file declared_files[TRACER_COUNT][TRACER_FILE_LIMIT];
/* All three tables, in the order of the listings. */
static const struct control_file
    *sorted_files[COUNT_OF(other_files) + COUNT_OF(setting_files) + (size_t)TRACER_COUNT * TRACER_FILE_LIMIT];
static size_t file_count;

static bool sorts_before(const struct control_file *a, const struct control_file *b)
{
    size_t first = strcspn(a->path, "/");
    size_t second = strcspn(b->path, "/");
    int order = memcmp(a->path, b->path, min_u64(first, second));
    return order ? order < 0 : first < second;
}

/* Sorts by a path's first component alone, so the files of one directory keep the order of their rows. */
static void insert_sorted(const struct control_file *file)
{
    size_t at = file_count++;
    for (; at && sorts_before(file, sorted_files[at - 1]); at--)
        sorted_files[at] = sorted_files[at - 1];
    sorted_files[at] = file;
}

static void sort_files(void)
{
    for (size_t i = 0; i < COUNT_OF(other_files); i++)
        insert_sorted(&other_files[i]);
    for (size_t i = 0; i < COUNT_OF(setting_files); i++)
        insert_sorted(&setting_files[i].file);
    for (size_t tracer = 0; tracer < TRACER_COUNT; tracer++) {
        const struct tracer_file *files = tracers[tracer]->files;
        for (size_t i = 0; i < TRACER_FILE_LIMIT && files[i].path; i++) {
            declared_files[tracer][i] = (struct declared_file){
                {files[i].path, read_tracer_file, write_tracer_file, files[i].help, 0, 0}, &files[i]};
            insert_sorted(&declared_files[tracer][i].file);
        }
    }
}

const struct control_file *control_file_at(size_t index)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, sort_files);
    return index < file_count ? sorted_files[index] : NULL;
}

void control_describe_files(FILE *out)
{
    fputs("These are ftrace's files, for the programs that have joined this trail. To begin:\n\n"
          "  echo my_function > set_graph_function\n"
          "  echo function_graph > current_tracer\n"
          "  cat trace_pipe\n\n",
          out);
    for (size_t i = 0; control_file_at(i); i++)
        fprintf(out, "%-32s %s\n", control_file_at(i)->path, control_file_at(i)->help);
    fprintf(out, "%-32s %s\n", "instances/", "mkdir here gives rings, events and settings of their own");
}

void control_describe_tracers(FILE *out)
{
    for (size_t i = 0; tracers[i]; i++)
        fprintf(out, "%-16s %s\n", tracers[i]->name, tracers[i]->summary);
}
