/* The overview as one JSON object. Every key is always there, with null for what is not known. */
#include "views/escape.h"
#include "views/overview/overview.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define LONGEST_TEXT (OUTPUT_LINE_MAX / 8)

/* Keeps track of the commas. The members of the top object, and the items of its lists, get a line each. */
struct json {
    struct output *output;
    unsigned depth;
    bool has_member;
};

/* `key` is NULL for an item of a list. */
static void begin_value(struct json *json, const char *key)
{
    bool has_line = json->depth == 1 || (json->depth == 2 && !key);
    const char *comma = has_line ? "," : ", ";
    output_format(json->output, "%s%s%*s", json->has_member ? comma : "", has_line ? "\n" : "",
                  has_line ? 2 * (int)json->depth : 0, "");
    if (key)
        output_format(json->output, "\"%s\": ", key);
    json->has_member = true;
}

static void open_value(struct json *json, const char *key, char bracket)
{
    begin_value(json, key);
    output_format(json->output, "%c", bracket);
    json->depth++;
    json->has_member = false;
}

static void close_value(struct json *json, char bracket)
{
    output_format(json->output, --json->depth ? "%c" : "\n%c\n", bracket);
    json->has_member = true;
}

static void add_literal(struct json *json, const char *key, const char *literal)
{
    begin_value(json, key);
    output_format(json->output, "%s", literal);
}

static void add_number(struct json *json, const char *key, uint64_t number, bool is_known)
{
    begin_value(json, key);
    output_format(json->output, is_known ? "%" PRIu64 : "null", number);
}

/* An empty text is not known. */
static void add_span(struct json *json, const char *key, struct span text)
{
    begin_value(json, key);
    char *at = output_line(json->output);
    text.length = min_u64(text.length, LONGEST_TEXT);
    json->output->end = text.length ? put_json_text(at, text) : PUT_LITERAL(at, "null");
}

static void add_text(struct json *json, const char *key, const char *text)
{
    add_span(json, key, span_of(text));
}

static void add_ending(struct json *json, enum program_ending ending, uint32_t code)
{
    add_number(json, "exit_status", code, ending == ENDING_EXIT);
    add_number(json, "signal", code, ending == ENDING_SIGNAL);
}

static void add_recordings(struct json *json, const struct trace *trace)
{
    open_value(json, "recordings", '[');
    for (size_t i = 0; i < trace->recordings.count; i++) {
        const struct file_recording *head = &trace->recordings.items[i].head;
        open_value(json, NULL, '{');
        add_text(json, "command", trace->recordings.items[i].command);
        add_ending(json, head->ending, head->code);
        add_text(json, "host", head->host);
        add_text(json, "architecture", head->architecture);
        add_number(json, "pid_offset", head->pid_offset, true);
        close_value(json, '}');
    }
    close_value(json, ']');
}

static void add_origin(struct json *json, const struct trace *trace)
{
    add_text(json, "file", trace->name);
    add_number(json, "bytes", trace->source->bytes, true);
    /* A merged trace has these for each of its recordings. */
    bool is_merged = trace->recordings.count;
    add_text(json, "command", is_merged ? "" : trace->command);
    add_ending(json, is_merged ? ENDING_UNKNOWN : trace->end.ending, trace->end.code);
    add_text(json, "host", is_merged ? "" : trace->host.name);
    add_text(json, "kernel",
             trace->host.name[0] && strcmp(trace->kernel_release, "?") != 0 ? trace->kernel_release : "");
    add_text(json, "architecture", trace->host.architecture);
    add_number(json, "cpus", trace->info.cpus, true);
    add_recordings(json, trace);
}

static void add_moment(struct json *json, const char *key, struct trace *trace, uint64_t ticks)
{
    uint64_t unix_ns = 0;
    bool has_wall_clock = wall_clock_at(trace, ticks, &unix_ns);
    open_value(json, key, '{');
    add_number(json, "ticks", ticks, true);
    add_number(json, "time_ns", timeline_ns(&trace->timeline, ticks), trace_has_durations(trace));
    add_number(json, "unix_ns", unix_ns, has_wall_clock);
    add_text(json, "wall_clock", has_wall_clock ? date_text(unix_ns).text : "");
    close_value(json, '}');
}

static void add_times(struct json *json, const struct overview *overview)
{
    struct trace *trace = overview->trace;
    if (overview->span.to) {
        add_moment(json, "start", trace, overview->span.from);
        add_moment(json, "end", trace, overview->span.to);
    } else {
        add_literal(json, "start", "null");
        add_literal(json, "end", "null");
    }
    add_number(json, "duration_ns", overview->duration_ns, trace_has_durations(trace));
    open_value(json, "clock_breaks", '[');
    for (size_t i = 0; i < overview->breaks.count; i++) {
        const struct clock_break *pause = &overview->breaks.items[i];
        AUTO_FREE char *step = string_format("%" PRId64, pause->step_ns);
        open_value(json, NULL, '{');
        add_moment(json, "end", trace, pause->time);
        add_number(json, "suspended_ns", pause->suspended_ns, true);
        add_literal(json, "step_ns", step);
        close_value(json, '}');
    }
    close_value(json, ']');
}

static void add_settings(struct json *json, const struct overview_view *view)
{
    const struct trace *trace = view->overview->trace;
    open_value(json, "settings", '{');
    add_text(json, "tracer", trace_tracer(trace)->name);
    add_text(json, "clock", trace->host.name[0] ? view->clock : "");
    add_number(json, "buffer_kb", trace->info.buffer_kb, trace->info.buffer_kb);
    add_number(json, "thresh_ns", trace->info.thresh_ns, true);
    add_number(json, "max_graph_depth", trace->info.max_graph_depth, true);
    open_value(json, "options", '[');
    for (const char *word = view->options; *word; word += strspn(word, " ")) {
        add_span(json, NULL, (struct span){word, strcspn(word, " ")});
        word += strcspn(word, " ");
    }
    close_value(json, ']');
    close_value(json, '}');
    add_number(json, "histograms", trace->hists.count, true);
    open_value(json, "remarks", '[');
    for (size_t i = 0; i < trace->remarks.count; i++)
        add_text(json, NULL, trace->remarks.items[i]);
    close_value(json, ']');
}

static void add_threads(struct json *json, const struct overview *overview)
{
    add_number(json, "processes", overview->processes, overview->processes || !overview->threads.count);
    open_value(json, "threads", '[');
    for (size_t i = 0; i < overview->threads.count; i++) {
        const struct overview_thread *thread = &overview->threads.items[i];
        open_value(json, NULL, '{');
        add_number(json, "pid", thread->pid, thread->pid);
        add_number(json, "tid", thread->tid, true);
        add_text(json, "name", thread->name);
        add_text(json, "first_name", thread->first_name);
        close_value(json, '}');
    }
    close_value(json, ']');
}

static void add_module(struct json *json, const struct overview_module *counts)
{
    const struct symbol_module *module = counts->module;
    char build_id[2 * BUILD_ID_MAX_BYTES + 1] = "";
    for (size_t i = 0; i < min_u64(module->head.build_id_bytes, BUILD_ID_MAX_BYTES); i++)
        snprintf(build_id + 2 * i, sizeof "ff", "%02x", module->head.build_id[i]);
    open_value(json, NULL, '{');
    add_text(json, "name", module->name);
    add_text(json, "path", module->strings + module->head.path);
    add_text(json, "build_id", build_id);
    add_number(json, "functions", counts->traceable, true);
    add_number(json, "unnamed", counts->unnamed, true);
    close_value(json, '}');
}

static void add_code(struct json *json, const struct overview *overview)
{
    open_value(json, "modules", '[');
    for (size_t i = 0; i < overview->modules.count; i++)
        add_module(json, &overview->modules.items[i]);
    close_value(json, ']');
    open_value(json, "untraced_modules", '[');
    for (size_t i = 0; i < overview->untraced.count; i++) {
        open_value(json, NULL, '{');
        add_text(json, "name", overview->untraced.items[i]->name);
        add_text(json, "path", overview->untraced.items[i]->path);
        close_value(json, '}');
    }
    close_value(json, ']');
}

static void add_events(struct json *json, const struct symbols *symbols)
{
    open_value(json, "events", '[');
    for (size_t i = 0; i < symbols->events.count; i++) {
        const struct event_format *format = &symbols->events.items[i].format;
        open_value(json, NULL, '{');
        add_text(json, "system", format->system);
        add_text(json, "name", format->name);
        open_value(json, "fields", '[');
        for (size_t field = 0; field < format->head->field_count; field++)
            add_text(json, NULL, format->strings + format->fields[field].name);
        close_value(json, ']');
        close_value(json, '}');
    }
    close_value(json, ']');
}

static void add_lacks(struct json *json, const struct overview_view *view)
{
    const struct overview *overview = view->overview;
    const struct trace *trace = overview->trace;
    add_literal(json, "cut", trace->has_end ? "false" : "true");
    add_number(json, "damaged_at", trace->source->first_damage, trace->source->first_damage != UINT64_MAX);
    add_literal(json, "checked", view->is_checked ? "true" : "false");
    add_text(json, "quality", quality_name(overview->quality.quality));
    add_text(json, "reason", reasons_text(overview->quality.reasons).text);
    open_value(json, "lacks", '[');
    for (size_t i = 0; i < overview->lacks.count; i++) {
        open_value(json, NULL, '{');
        add_text(json, "kind", lack_kind_name(overview->lacks.items[i].kind));
        add_text(json, "text", overview->lacks.items[i].sentence);
        close_value(json, '}');
    }
    close_value(json, ']');
}

void overview_print_json(const struct overview_view *view)
{
    const struct overview *overview = view->overview;
    struct json json = {.output = view->output};
    open_value(&json, NULL, '{');
    add_origin(&json, overview->trace);
    add_times(&json, overview);
    add_settings(&json, view);
    add_number(&json, "records", overview->trace->records, true);
    add_number(&json, "lost_records", overview->trace->lost, true);
    add_number(&json, "counted_calls", overview->counted_calls, true);
    add_code(&json, overview);
    add_events(&json, &overview->trace->symbols);
    add_threads(&json, overview);
    add_lacks(&json, view);
    close_value(&json, '}');
}
