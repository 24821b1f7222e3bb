#include "control/files/files.h"

#include "base/text.h"
#include "control/event_choice.h"
#include "control/files/handlers.h"
#include "control/files/options.h"
#include "control/kernel_choice.h"
#include "views/kernel_formats.h"

#include <errno.h>
#include <string.h>

static handler read_readme;

#define LIVE FILE_NEEDS_TRAIL
#define AT_ONCE FILE_ACTS_AT_ONCE
#define TOP FILE_TOP_ONLY

// clang-format off
static const struct control_file files[] = {
    {"README", read_readme, NULL, "this list", TOP, 0},
    {"available_events", read_available_events, NULL, "the events of the programs that have joined", TOP, 0},
    {"available_filter_functions", read_available_functions, NULL, "their functions that can be traced", TOP, 0},
    {"available_tracers", read_available_tracers, NULL, "what current_tracer takes", 0, 0},
    {"buffer_size_kb", read_buffer_size, write_buffer_size, "the size of each CPU's ring", 0, false},
    {"buffer_total_size_kb", read_buffer_size, NULL, "that of all of them", 0, true},
    {"current_tracer", read_tracer, write_tracer, "the tracer; a change clears the trace", 0, 0},
    {"dynamic_events", read_probes, write_probes, "probes: p, r or f[:[GROUP/]EVENT] FUNCTION [ARGUMENT]...; -:EVENT removes one", TOP | FILE_IS_LIST, 0},
    {"enabled_functions", read_enabled_functions, NULL, "the functions that are patched now", TOP, 0},
    {"error_log", read_error_log, write_error_log, "the last eight refusals and late processes", AT_ONCE | LIVE | FILE_CLEARS, 0},
    {"events/enable", read_enable, write_enable, "0, 1, or X for mixed: all events", 0, 0},
    {"events/header_event", read_header, NULL, "the layout of a record in trace_pipe_raw", 0, false},
    {"events/header_page", read_header, NULL, "that of a page", 0, true},
    {"events/ftrace/<builtin>/format", read_builtin_format, NULL, "the format of one of the tracers' own records", 0, 0},
    {"events/ftrace/<builtin>/id", read_builtin_id, NULL, "its type", 0, 0},
    {"events/<system>/enable", read_enable, write_enable, "the same for one system", 0, 0},
    {"events/<system>/filter", read_filter, write_filter, "a filter for each of its events that has the fields", 0, 0},
    {"events/<system>/<event>/enable", read_enable, write_enable, "0 or 1", 0, 0},
    {"events/<system>/<event>/filter", read_filter, write_filter, "what a record must match; 0 clears it", 0, 0},
    {"events/<system>/<event>/format", read_format, NULL, "its fields and its print format", 0, 0},
    {"events/<system>/<event>/id", read_id, NULL, "the type of its records", 0, 0},
    {"events/<system>/<event>/trigger", read_trigger, write_trigger, "ACTION[:COUNT] [if FILTER]; ! before it removes it", 0, 0},
    {"function_profile_enabled", read_profiling, write_profiling, "1 starts a new function profile", LIVE | TOP, 0},
    {"hwlat_detector/cpumask", read_hwlat_cpumask, write_hwlat_cpumask, "the CPUs that hwlat samples, in hexadecimal", 0, 0},
    {"hwlat_detector/method", read_hwlat_method, write_hwlat_method, "counters does without the CPU's test for interrupts", 0, 0},
    {"hwlat_detector/mode", read_hwlat_mode, write_hwlat_mode, "one thread that stays or moves on, or one on each CPU", 0, 0},
    {"hwlat_detector/priority", read_hwlat_priority, write_hwlat_priority, "their real-time priority; 0 for none", 0, 0},
    {"hwlat_detector/width", read_hwlat_time, write_hwlat_time, "how many microseconds they spin in each window", 0, false},
    {"hwlat_detector/window", read_hwlat_time, write_hwlat_time, "from the start of one spin to the next", 0, true},
    {"kallsyms", read_kallsyms, NULL, "names for the addresses in trace_pipe_raw", TOP, 0},
    {"max_graph_depth", read_depth, write_depth, "how many levels the graph shows; 0 for all", 0, 0},
    {"options/<option>", read_option, write_option, "one of trace_options, as 0 or 1", 0, 0},
    {"overhead_budget", read_budget, write_budget, "the percent of CPU time that tracing calls may cost; 0 for no limit", TOP, 0},
    {"per_cpu/cpu<cpu>/snapshot", read_snapshot, NULL, "snapshot, for one CPU", FILE_IS_SLOW, 0},
    {"per_cpu/cpu<cpu>/stats", read_stats, NULL, "how many records it holds, has lost and has given out", FILE_IS_SLOW, 0},
    {"per_cpu/cpu<cpu>/trace", read_trace, write_trace, "trace, for one CPU", AT_ONCE | LIVE | FILE_CLEARS | FILE_IS_SLOW, 0},
    {"per_cpu/cpu<cpu>/trace_pipe", NULL, NULL, "trace_pipe, for one CPU", FILE_IS_PIPE, 0},
    {"per_cpu/cpu<cpu>/trace_pipe_raw", NULL, NULL, "the same, as the kernel's pages", FILE_IS_PIPE | FILE_IS_RAW, 0},
    {"printk_formats", read_nothing, NULL, "empty: the pages hold trace_printk() as text", TOP, 0},
    {"saved_cmdlines", read_cmdlines, NULL, "the id and name of each thread in the trace", TOP | FILE_IS_SLOW, 0},
    {"set_event", read_set_event, write_set_event, "the events that are on: SYSTEM:NAME, or !SYSTEM:NAME", FILE_IS_LIST, 0},
    {"set_event_pid", read_pids, write_pids, "record events of these threads alone", FILE_IS_LIST, PIDS_FOR_EVENTS},
    {"set_ftrace_filter", read_globs, write_globs, "trace these functions alone; NAME:ACTION[:COUNT] is a trigger", FILE_IS_LIST, GLOBS_FILTER},
    {"set_ftrace_notrace", read_globs, write_globs, "never trace these functions", FILE_IS_LIST, GLOBS_NOTRACE},
    {"set_ftrace_pid", read_pids, write_pids, "trace functions in these threads alone", FILE_IS_LIST, PIDS_FOR_FUNCTIONS},
    {"set_graph_function", read_globs, write_globs, "graph only these calls, and what they call", FILE_IS_LIST, GLOBS_GRAPH_FUNCTION},
    {"set_graph_notrace", read_globs, write_globs, "leave out these calls, and what they call", FILE_IS_LIST, GLOBS_GRAPH_NOTRACE},
    {"snapshot", read_snapshot, write_snapshot, "1 swaps the rings with spare ones, and shows those; 0 frees them", AT_ONCE | FILE_IS_SLOW, 0},
    {"stack_max_size", read_stack_size, write_stack_size, "the bytes of the deepest stack; 0 starts afresh", AT_ONCE | LIVE | TOP, 0},
    {"stack_trace", read_stack_trace, NULL, "that stack, with the size of each frame", TOP, 0},
    {"stack_trace_filter", read_globs, write_globs, "look at the stack in these functions alone", TOP | FILE_IS_LIST, GLOBS_STACK_FILTER},
    {"stack_tracer_enabled", read_stack_tracer, write_stack_tracer, "1 looks for the deepest stack", TOP, 0},
    {"trace", read_trace, write_trace, "what the rings hold, as text; > clears them", AT_ONCE | LIVE | FILE_CLEARS | FILE_IS_SLOW, 0},
    {"trace_clock", read_clock, write_clock, "the clock; a change clears the trace", 0, 0},
    {"trace_marker", NULL, write_marker, "puts text into the trace", AT_ONCE | LIVE, 0},
    {"trace_options", read_options, write_options, "an option, or no and an option", 0, 0},
    {"trace_pipe", NULL, NULL, "takes records out of the rings, and waits for more", FILE_IS_PIPE, 0},
    {"trace_stat/function<cpu>", read_profile, NULL, "the function profile of one CPU", TOP, 0},
    {"tracing_cpumask", read_cpumask, write_cpumask, "the CPUs that record, in hexadecimal", AT_ONCE, 0},
    {"tracing_max_latency", read_max_latency, write_max_latency, "the most microseconds that a latency tracer or worst has seen", AT_ONCE, 0},
    {"tracing_on", read_on, write_on, "0 stops the recording, and 1 resumes it", AT_ONCE, 0},
    {"tracing_thresh", read_thresh, write_thresh, "the microseconds from which a call is graphed, or a gap counts", 0, 0},
};
// clang-format on

void control_describe_files(FILE *out)
{
    fputs("These are ftrace's files, for the programs that have joined this trail. To begin:\n\n"
          "  echo my_function > set_graph_function\n"
          "  echo function_graph > current_tracer\n"
          "  cat trace_pipe\n\n",
          out);
    for (const struct control_file *file = files; file < files + COUNT_OF(files); file++)
        fprintf(out, "%-32s %s\n", file->path, file->help);
    fprintf(out, "%-32s %s\n", "instances/", "mkdir here gives rings, events and settings of their own");
}

void control_describe_tracers(FILE *out)
{
    for (size_t i = 0; tracers[i]; i++)
        fprintf(out, "%-16s %s\n", tracers[i]->name, tracers[i]->summary);
}

static int read_readme(const struct request *request)
{
    control_describe_files(request->out);
    return 0;
}

/* Takes a path's next component, past any slashes. It is empty at the end. */
static struct span take_component(const char **path)
{
    *path += strspn(*path, "/");
    struct span component = {*path, strcspn(*path, "/")};
    *path += component.length;
    return component;
}

struct span path_take_instance(const char **path)
{
    const char *rest = *path;
    struct span name = span_is(take_component(&rest), "instances") ? take_component(&rest) : span_of("");
    *path = name.length ? rest : *path;
    return name;
}

typedef void name_callback(void *context, const char *name);

static void expand_placeholder(struct control *control, struct span pattern, const struct place *place,
                               name_callback *visit, void *context)
{
    size_t fixed = span_find(pattern, '<');
    struct span placeholder = span_after(pattern, fixed);
    uint32_t cpus = control->instance ? control->instance->buffer.place.shape.cpus : 0;
    for (uint32_t cpu = 0; span_is(placeholder, "<cpu>") && cpu < cpus; cpu++) {
        AUTO_FREE char *name = string_format("%.*s%u", (int)fixed, pattern.start, cpu);
        visit(context, name);
    }
    for (size_t i = 0; span_is(placeholder, "<builtin>") && i < KERNEL_EVENT_COUNT; i++)
        visit(context, kernel_events[i].name);
    for (size_t i = 0; span_is(placeholder, "<option>") && option_name(i); i++)
        visit(context, option_name(i));
    if (span_is(placeholder, "<system>"))
        kernel_visit_plain_systems(control, visit, context);
    if (span_is(placeholder, "<event>"))
        kernel_visit_plain_events(control, place->system, visit, context);
    if (span_is(placeholder, "<system>") || span_is(placeholder, "<event>")) {
        AUTO_EVENTS struct event_list events = events_sorted(control_catalog(control));
        for (size_t i = 0; i < events.count; i++) {
            const struct event_format *format = events.items[i];
            if (is_for_kernel(span_of(format->system)))
                continue;
            if (span_is(placeholder, "<system>") &&
                (!i || strcmp(format->system, events.items[i - 1]->system) != 0))
                visit(context, format->system);
            else if (span_is(placeholder, "<event>") && span_is(place->system, format->system))
                visit(context, format->name);
        }
    }
}

/* Visits every name that one component of a file's path stands for. */
static void expand(struct control *control, struct span pattern, const struct place *place,
                   name_callback *visit, void *context)
{
    AUTO_FREE char *literal = string_format("%.*s", (int)pattern.length, pattern.start);
    if (strchr(literal, '<'))
        expand_placeholder(control, pattern, place, visit, context);
    else
        visit(context, literal);
}

struct search {
    struct span wanted;
    bool found;
};

static void compare_name(void *context, const char *name)
{
    struct search *search = context;
    search->found |= span_is(search->wanted, name);
}

static bool match_component(struct control *control, struct span pattern, struct span given, bool may_be_new,
                            struct place *place)
{
    bool is_system = span_is(pattern, "<system>");
    struct search search = {given, may_be_new && (is_system || span_is(pattern, "<event>")) &&
                                       is_event_pattern(given, false)};
    if (!search.found)
        expand(control, pattern, place, compare_name, &search);
    size_t fixed = span_find(pattern, '<');
    if (search.found && span_is(span_after(pattern, fixed), "<cpu>"))
        place->cpu = (uint32_t)strtoul(given.start + fixed, NULL, 10);
    else if (search.found && fixed < pattern.length)
        *(is_system ? &place->system : &place->name) = given;
    return search.found;
}

static bool is_top(const struct control *control)
{
    return !control->instance || control->instance->index == TOP_INSTANCE;
}

/* Returns what is left of the file's path after `path`, or NULL if it does not start with that. */
static const char *match_path(struct control *control, const struct control_file *file, const char *path,
                              bool may_be_new, struct place *place)
{
    *place = (struct place){.cpu = ALL_CPUS, .system = span_of(""), .name = span_of("")};
    const char *rest = file->path;
    for (struct span given; (given = take_component(&path)).length;)
        if (!match_component(control, take_component(&rest), given, may_be_new, place))
            return NULL;
    return (file->flags & FILE_TOP_ONLY) && !is_top(control) ? NULL : rest;
}

static bool is_instances(const struct control *control, const char *path)
{
    return is_top(control) && span_is(take_component(&path), "instances") && !take_component(&path).length;
}

static void offer_entry(void *context, const char *name, bool is_directory)
{
    (void)is_directory;
    suggestions_offer(context, name);
}

/* Suggests near names for the first component that does not exist. */
static int no_such_file(struct control *control, const char *path, struct error *error)
{
    AUTO_FREE char *directory = string_copy(path);
    const char *missing = path;
    struct place place;
    for (bool exists = false; !exists;) {
        char *slash = strrchr(directory, '/');
        missing = path + (slash ? slash + 1 - directory : 0);
        *(slash ? slash : directory) = '\0';
        for (size_t i = 0; i < COUNT_OF(files) && !exists; i++)
            exists = match_path(control, &files[i], directory, false, &place) != NULL;
    }
    AUTO_FREE char *wanted = string_format("%.*s", (int)strcspn(missing, "/"), missing);
    struct suggestions suggestions = {.wanted = wanted};
    control_list(control, directory, offer_entry, &suggestions);
    AUTO_FREE char *phrase = suggestions_phrase(&suggestions);
    return FAIL(error, ENOENT, "unknown control file '%.100s'%s; 'ftrail get%s%.100s' lists them", path,
                phrase, *directory ? " " : "", directory);
}

int control_resolve(struct control *control, const char *path, bool to_write, struct place *place,
                    struct error *error)
{
    for (int may_be_new = 0; may_be_new <= (to_write && control_keeps_unmatched(control)); may_be_new++) {
        for (const struct control_file *file = files; file < files + COUNT_OF(files); file++) {
            const char *rest = match_path(control, file, path, may_be_new, place);
            if (rest && !(may_be_new && *rest)) {
                place->file = *rest ? NULL : file;
                return 0;
            }
        }
    }
    *place = (struct place){0};
    return is_instances(control, path) ? 0 : no_such_file(control, path, error);
}

struct listing {
    entry_callback *visit;
    void *context;
    bool is_directory;
};

static void list_name(void *context, const char *name)
{
    const struct listing *listing = context;
    listing->visit(listing->context, name, listing->is_directory);
}

void control_list(struct control *control, const char *directory, entry_callback *visit, void *context)
{
    struct span last = span_of("");
    for (const struct control_file *file = files; file < files + COUNT_OF(files); file++) {
        struct place place;
        const char *rest = match_path(control, file, directory, false, &place);
        struct span next = rest ? take_component(&rest) : span_of("");
        if (next.length && !spans_equal(next, last))
            expand(control, last = next, &place, list_name, &(struct listing){visit, context, *rest != '\0'});
    }
    if (!directory[strspn(directory, "/")] && is_top(control))
        visit(context, "instances", true);
    AUTO_FREE struct settings *settings = allocate_zeroed(1, sizeof *settings);
    for (unsigned index = 0; index < INSTANCE_LIMIT && control->live && is_instances(control, directory);
         index++)
        if (trail_read_settings(&control->live->trail, index, settings) && trail_name_valid(settings->name))
            visit(context, settings->name, true);
}

int control_read(struct control *control, struct place place, FILE *out, struct error *error)
{
    if (!place.file->read)
        return FAIL(error, EINVAL, "%s cannot be read", place.file->path);
    return place.file->read(&(struct request){control, place, error, .out = out});
}

int control_write(struct control *control, struct place place, struct span text, enum write_mode mode,
                  struct error *error)
{
    if (!place.file)
        return FAIL(error, EISDIR, "that is a directory; 'ftrail get' lists the files in one");
    if (!place.file->write)
        return FAIL(error, EINVAL, "%s cannot be written", place.file->path);
    if (!control->live && (place.file->flags & FILE_NEEDS_TRAIL))
        return FAIL(error, EINVAL, "%s can only be written in a live trail, with 'ftrail set'",
                    place.file->path);
    AUTO_FREE char *whole = memcpy(allocate_zeroed(text.length + 1, 1), text.start, text.length);
    if (strlen(whole) != text.length && place.file->write != write_marker)
        return FAIL(error, EINVAL, "%s takes text, and this has a NUL byte in it; is it UTF-16?",
                    place.file->path);
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    const char *start = whole + (span_starts_with(text, byte_order_mark) ? strlen(byte_order_mark) : 0);
    AUTO_FREE char *word = string_copy(start + strspn(start, BLANKS));
    for (size_t length = strlen(word); length && is_blank(word[length - 1]);)
        word[--length] = '\0';
    return place.file->write(
        &(struct request){control, place, error, NULL, {whole, text.length}, word, mode});
}
