/* The overview for people: a label and a value on each line, and lists of bounded length. */
#include "base/text.h"
#include "base/name_table.h"
#include "read/event_choice.h"
#include "read/time_choice.h"
#include "views/overview/overview.h"
#include "views/recordings.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#define LABEL_WIDTH 10
#define MOST_LISTED 12

/* An empty label continues the one above. The value is escaped, since most of it comes from the file. */
PRINTF_LIKE(3, 4)
static void print_line(const struct overview_view *view, const char *label, const char *format, ...)
{
    char text[OUTPUT_LINE_MAX / 8];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    struct output *output = view->output;
    output_format(output, "%s%-*s%s", colour_if(output, COLOUR_BOLD), LABEL_WIDTH, label,
                  colour_if(output, COLOUR_OFF));
    output->end = PUT_LITERAL(text_put_escaped(output_line(output), span_of(text)), "\n");
}

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

static size_t listed(const struct overview_view *view, size_t count)
{
    return view->lists_all ? count : min_u64(count, MOST_LISTED);
}

static void print_rest(const struct overview_view *view, size_t count, const char *noun)
{
    if (count)
        print_line(view, "", "and %zu more %s%s; --all lists them", count, noun, plural(count));
}

static void print_recordings(const struct overview_view *view)
{
    const struct trace *trace = view->overview->trace;
    size_t count = listed(view, trace->recordings.count);
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *text = recording_text(&trace->recordings.items[i]);
        print_line(view, i ? "" : "merges", "%s", text);
    }
    print_rest(view, trace->recordings.count - count, "recording");
}

static void print_origin(const struct overview_view *view)
{
    const struct trace *trace = view->overview->trace;
    const struct file_end *end = &trace->end;
    print_line(view, "trace", "%s, %s%s", trace->name, size_text(trace->source->bytes).text,
               trace->host.name[0] ? "" : " as a trail");
    if (trace->recordings.count) {
        print_recordings(view);
        return;
    }
    print_line(view, "command", "%s", trace->command);
    if (end->ending == ENDING_EXIT)
        print_line(view, "ending", "exited with status %u", end->code);
    else if (end->ending == ENDING_SIGNAL)
        print_line(view, "ending", "killed by signal %u (SIG%s)", end->code,
                   sigabbrev_np((int)end->code) ? sigabbrev_np((int)end->code) : "RT");
    if (trace->host.name[0])
        print_line(view, "host", "%s, Linux %s, %s, %u CPU%s", trace->host.name, trace->kernel_release,
                   trace->host.architecture, trace->info.cpus, plural(trace->info.cpus));
    else
        print_line(view, "host", "not known, %u CPU%s", trace->info.cpus, plural(trace->info.cpus));
}

static void print_break(const struct overview_view *view, const struct clock_break *pause)
{
    struct trace *trace = view->overview->trace;
    char time[TIME_TEXT_BYTES];
    uint64_t unix_ns = 0;
    wall_clock_at(trace, pause->time, &unix_ns);
    if (pause->suspended_ns)
        print_line(view, "", "suspended for %s, until %s", time_text(pause->suspended_ns, time),
                   date_text(unix_ns).text);
    if (pause->step_ns)
        print_line(view, "", "set %s by %s, to %s", pause->step_ns < 0 ? "back" : "forward",
                   time_text(pause->step_ns < 0 ? -(uint64_t)pause->step_ns : (uint64_t)pause->step_ns, time),
                   date_text(unix_ns).text);
}

static void print_span(const struct overview_view *view)
{
    const struct overview *overview = view->overview;
    struct trace *trace = overview->trace;
    if (!overview->span.to) {
        print_line(view, "span", "none");
        return;
    }
    char time[TIME_TEXT_BYTES];
    bool has_length = trace_has_durations(trace);
    print_line(view, "span", "%s%sfrom %s to %s", has_length ? time_text(overview->duration_ns, time) : "",
               has_length ? ", " : "", timestamp_text(trace, overview->span.from).text,
               timestamp_text(trace, overview->span.to).text);
    const struct wall_stretch *stretches = overview->wall.stretches.items;
    if (!overview->wall.stretches.count) {
        print_line(view, "wall", "not known");
        return;
    }
    print_line(view, "wall", "from %s to %s", date_text(stretches[0].wall.first).text,
               date_text(stretches[overview->wall.stretches.count - 1].wall.last).text);
    size_t count = listed(view, overview->breaks.count);
    for (size_t i = 0; i < count; i++)
        print_break(view, &overview->breaks.items[i]);
    print_rest(view, overview->breaks.count - count, "break");
}

static void print_settings(const struct overview_view *view)
{
    const struct trace *trace = view->overview->trace;
    const struct file_info *info = &trace->info;
    if (info->buffer_kb)
        print_line(view, "settings", "tracer %s, clock %s, %" PRIu64 " KB of buffer for each CPU",
                   trace_tracer(trace)->name, view->clock, info->buffer_kb);
    else
        print_line(view, "settings", "tracer %s", trace_tracer(trace)->name);
    if (*view->options)
        print_line(view, "", "options %s", view->options);
    if (trace->hists.count)
        print_line(view, "histograms", "%zu, which 'ftrail report --hist' shows", trace->hists.count);
    for (size_t i = 0; i < trace->remarks.count; i++)
        print_line(view, i ? "" : "remarks", "%s", trace->remarks.items[i]);
}

static void print_counts(const struct overview_view *view)
{
    const struct overview *overview = view->overview;
    const struct trace *trace = overview->trace;
    print_line(view, "records", "%" PRIu64 " saved, %" PRIu64 " lost%s", trace->records, trace->lost,
               trace_is_graph(trace) && !trace->info.thresh_ns ? "; a call is two records" : "");
    if (overview->counted_calls)
        print_line(view, "", "%" PRIu64 " more calls were only counted", overview->counted_calls);
    size_t count = listed(view, overview->modules.count);
    for (size_t i = 0; i < count; i++) {
        const struct overview_module *counts = &overview->modules.items[i];
        const char *path = counts->module->strings + counts->module->head.path;
        print_line(view, i ? "" : "functions", "%u%s%s", counts->traceable, *path ? " in " : "", path);
    }
    print_rest(view, overview->modules.count - count, "module");
}

static void print_events(const struct overview_view *view)
{
    const struct symbols *symbols = &view->overview->trace->symbols;
    struct name_table names = {0};
    for (size_t i = 0; i < symbols->events.count; i++)
        event_names_add(&names, &symbols->events.items[i].format);
    size_t count = listed(view, names.names.count);
    for (size_t i = 0; i < count; i++)
        print_line(view, i ? "" : "events", "%s", names.names.items[i]);
    print_rest(view, names.names.count - count, "event");
    name_table_deinit(&names);
}

static void print_thread(const struct overview_view *view, const struct overview_thread *thread)
{
    AUTO_FREE char *process = thread->pid && view->overview->processes > 1 && thread->pid != thread->tid
                                  ? string_format(", in process %u", thread->pid)
                                  : string_copy("");
    bool was_renamed = *thread->first_name && strcmp(thread->first_name, thread->name) != 0;
    print_line(view, "", "%7u %s%s%s%s", thread->tid, *thread->name ? thread->name : "<...>", process,
               was_renamed ? ", at first " : "", was_renamed ? thread->first_name : "");
}

struct thread_group {
    const char *glob;
    const struct overview_thread *first;
    size_t count;
    bool has_one_name;
};

static int compare_groups(const void *a, const void *b)
{
    const struct thread_group *first = a;
    const struct thread_group *second = b;
    return first->count != second->count ? (first->count < second->count) - (first->count > second->count)
                                         : strcmp(first->glob, second->glob);
}

/* The threads of a pool differ only in a number, so each number becomes a star, as --thread takes it. */
static uint32_t group_of(struct name_table *globs, const char *name)
{
    char glob[THREAD_NAME_BYTES];
    size_t length = 0;
    for (size_t i = 0; name[i]; i++)
        if (!is_digit(name[i]) || !is_digit(name[i + 1]))
            glob[length++] = (char)(is_digit(name[i]) ? '*' : name[i]);
    return name_table_number(globs, (struct span){glob, length});
}

static void print_thread_groups(const struct overview_view *view)
{
    const struct overview *overview = view->overview;
    AUTO_FREE struct thread_group *groups = allocate_zeroed(overview->threads.count, sizeof *groups);
    struct name_table globs = {0};
    for (size_t i = 0; i < overview->threads.count; i++) {
        const struct overview_thread *thread = &overview->threads.items[i];
        uint32_t number = group_of(&globs, thread->name);
        struct thread_group *group = &groups[number];
        if (!group->count)
            *group = (struct thread_group){globs.names.items[number], thread, .has_one_name = true};
        group->count++;
        group->has_one_name &= strcmp(group->first->name, thread->name) == 0;
    }
    qsort(groups, globs.names.count, sizeof *groups, compare_groups);
    size_t count = listed(view, globs.names.count);
    size_t rest = overview->threads.count;
    for (size_t i = 0; i < count; rest -= groups[i++].count) {
        const char *name = groups[i].has_one_name ? groups[i].first->name : groups[i].glob;
        print_line(view, "", "%7zu named %s", groups[i].count, *name ? name : "<...>");
    }
    if (rest)
        print_line(view, "", "%7zu with other names", rest);
    name_table_deinit(&globs);
}

static void print_threads(const struct overview_view *view)
{
    const struct overview *overview = view->overview;
    size_t count = overview->threads.count;
    bool are_grouped = listed(view, count) < count;
    AUTO_FREE char *processes = overview->processes ? string_format(", in %zu process%s", overview->processes,
                                                                    overview->processes == 1 ? "" : "es")
                                                    : string_copy("");
    print_line(view, "threads", "%zu%s%s", count, processes, are_grouped ? "; --all lists them" : "");
    if (are_grouped)
        print_thread_groups(view);
    for (size_t i = 0; i < count && !are_grouped; i++)
        print_thread(view, &overview->threads.items[i]);
}

static void print_lacks(const struct overview_view *view)
{
    const struct overview *overview = view->overview;
    print_line(view, "quality", "%s",
               overview->quality.quality ? mark_text(overview->quality).text : quality_name(QUALITY_EXACT));
    if (!overview->lacks.count)
        print_line(view, "lacks", "nothing%s",
                   view->is_checked ? "" : " that is known; --check looks for damage");
    /* Only the runtime's notes, which come last, can be many. */
    size_t count =
        view->lists_all ? overview->lacks.count : min_u64(overview->lacks.count, LACK_KINDS + MOST_LISTED);
    for (size_t i = 0; i < count; i++)
        print_line(view, i ? "" : "lacks", "- %s", overview->lacks.items[i].sentence);
    print_rest(view, overview->lacks.count - count, "note");
}

void overview_print_text(const struct overview_view *view)
{
    print_origin(view);
    print_span(view);
    print_settings(view);
    print_counts(view);
    print_events(view);
    print_threads(view);
    print_lacks(view);
}
