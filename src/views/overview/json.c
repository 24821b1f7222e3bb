/* The overview as one JSON object. Every key is always there, with null for what is not known. */
#include "views/json.h"
#include "views/overview/overview.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static void add_ending(struct json *json, enum program_ending ending, uint32_t code)
{
    json_number(json, "exit_status", code, ending == ENDING_EXIT);
    json_number(json, "signal", code, ending == ENDING_SIGNAL);
}

static void add_recordings(struct json *json, const struct trace *trace)
{
    json_open(json, "recordings", '[');
    for (size_t i = 0; i < trace->recordings.count; i++) {
        const struct file_recording *head = &trace->recordings.items[i].head;
        json_open(json, NULL, '{');
        json_text(json, "command", trace->recordings.items[i].command);
        add_ending(json, head->ending, head->code);
        json_text(json, "host", head->host);
        json_text(json, "architecture", head->architecture);
        json_number(json, "pid_offset", head->pid_offset, true);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void add_origin(struct json *json, const struct trace *trace)
{
    json_text(json, "file", trace->name);
    json_number(json, "bytes", trace->source->bytes, true);
    /* A merged trace has these for each of its recordings. */
    bool is_merged = trace->recordings.count;
    json_text(json, "command", is_merged ? "" : trace->command);
    add_ending(json, is_merged ? ENDING_UNKNOWN : trace->end.ending, trace->end.code);
    json_text(json, "host", is_merged ? "" : trace->host.name);
    json_text(json, "kernel",
              trace->host.name[0] && strcmp(trace->kernel_release, "?") != 0 ? trace->kernel_release : "");
    json_text(json, "architecture", trace->host.architecture);
    json_number(json, "cpus", trace->info.cpus, true);
    add_recordings(json, trace);
}

static void add_moment(struct json *json, const char *key, struct trace *trace, uint64_t ticks)
{
    uint64_t unix_ns = 0;
    bool has_wall_clock = wall_clock_at(trace, ticks, &unix_ns);
    json_open(json, key, '{');
    json_number(json, "ticks", ticks, true);
    json_number(json, "time_ns", timeline_ns(&trace->timeline, ticks), trace_has_durations(trace));
    json_number(json, "unix_ns", unix_ns, has_wall_clock);
    json_text(json, "wall_clock", has_wall_clock ? date_text(unix_ns).text : "");
    json_close(json, '}');
}

static void add_times(struct json *json, const struct overview *overview)
{
    struct trace *trace = overview->trace;
    if (overview->span.to) {
        add_moment(json, "start", trace, overview->span.from);
        add_moment(json, "end", trace, overview->span.to);
    } else {
        json_literal(json, "start", "null");
        json_literal(json, "end", "null");
    }
    json_number(json, "duration_ns", overview->duration_ns, trace_has_durations(trace));
    json_open(json, "clock_breaks", '[');
    for (size_t i = 0; i < overview->breaks.count; i++) {
        const struct clock_break *pause = &overview->breaks.items[i];
        AUTO_FREE char *step = string_format("%" PRId64, pause->step_ns);
        json_open(json, NULL, '{');
        add_moment(json, "end", trace, pause->time);
        json_number(json, "suspended_ns", pause->suspended_ns, true);
        json_literal(json, "step_ns", step);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void add_settings(struct json *json, const struct overview_view *view)
{
    const struct trace *trace = view->overview->trace;
    json_open(json, "settings", '{');
    json_text(json, "tracer", trace_tracer(trace)->name);
    json_text(json, "clock", trace->host.name[0] ? view->clock : "");
    json_number(json, "buffer_kb", trace->info.buffer_kb, trace->info.buffer_kb);
    json_number(json, "thresh_ns", trace->info.thresh_ns, true);
    json_number(json, "max_graph_depth", trace->info.max_graph_depth, true);
    json_open(json, "options", '[');
    for (const char *word = view->options; *word; word += strspn(word, " ")) {
        json_span(json, NULL, (struct span){word, strcspn(word, " ")});
        word += strcspn(word, " ");
    }
    json_close(json, ']');
    json_close(json, '}');
    json_number(json, "histograms", trace->hists.count, true);
    json_open(json, "remarks", '[');
    for (size_t i = 0; i < trace->remarks.count; i++)
        json_text(json, NULL, trace->remarks.items[i]);
    json_close(json, ']');
}

static void add_threads(struct json *json, const struct overview *overview)
{
    json_number(json, "processes", overview->processes, overview->processes || !overview->threads.count);
    json_open(json, "threads", '[');
    for (size_t i = 0; i < overview->threads.count; i++) {
        const struct overview_thread *thread = &overview->threads.items[i];
        json_open(json, NULL, '{');
        json_number(json, "pid", thread->pid, thread->pid);
        json_number(json, "tid", thread->tid, true);
        json_text(json, "name", thread->name);
        json_text(json, "first_name", thread->first_name);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void add_module(struct json *json, const struct overview_module *counts)
{
    const struct symbol_module *module = counts->module;
    char build_id[2 * BUILD_ID_MAX_BYTES + 1] = "";
    for (size_t i = 0; i < min_u64(module->head.build_id_bytes, BUILD_ID_MAX_BYTES); i++)
        snprintf(build_id + 2 * i, sizeof "ff", "%02x", module->head.build_id[i]);
    json_open(json, NULL, '{');
    json_text(json, "name", module->name);
    json_text(json, "path", module->strings + module->head.path);
    json_text(json, "build_id", build_id);
    json_number(json, "functions", counts->traceable, true);
    json_number(json, "unnamed", counts->unnamed, true);
    json_close(json, '}');
}

static void add_code(struct json *json, const struct overview *overview)
{
    json_open(json, "modules", '[');
    for (size_t i = 0; i < overview->modules.count; i++)
        add_module(json, &overview->modules.items[i]);
    json_close(json, ']');
    json_open(json, "untraced_modules", '[');
    for (size_t i = 0; i < overview->untraced.count; i++) {
        json_open(json, NULL, '{');
        json_text(json, "name", overview->untraced.items[i]->name);
        json_text(json, "path", overview->untraced.items[i]->path);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void add_events(struct json *json, const struct symbols *symbols)
{
    json_open(json, "events", '[');
    for (size_t i = 0; i < symbols->events.count; i++) {
        const struct event_format *format = &symbols->events.items[i].format;
        json_open(json, NULL, '{');
        json_text(json, "system", format->system);
        json_text(json, "name", format->name);
        json_open(json, "fields", '[');
        for (size_t field = 0; field < format->head->field_count; field++)
            json_text(json, NULL, format->strings + format->fields[field].name);
        json_close(json, ']');
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void add_lacks(struct json *json, const struct overview_view *view)
{
    const struct overview *overview = view->overview;
    const struct trace *trace = overview->trace;
    json_literal(json, "cut", trace->has_end ? "false" : "true");
    json_number(json, "damaged_at", trace->source->first_damage, trace->source->first_damage != UINT64_MAX);
    json_literal(json, "checked", view->is_checked ? "true" : "false");
    json_text(json, "quality", quality_name(overview->quality.quality));
    json_text(json, "reason", reasons_text(overview->quality.reasons).text);
    json_open(json, "lacks", '[');
    for (size_t i = 0; i < overview->lacks.count; i++) {
        json_open(json, NULL, '{');
        json_text(json, "kind", lack_kind_name(overview->lacks.items[i].kind));
        json_text(json, "text", overview->lacks.items[i].sentence);
        json_close(json, '}');
    }
    json_close(json, ']');
}

void overview_print_json(const struct overview_view *view)
{
    const struct overview *overview = view->overview;
    struct json json = {.output = view->output};
    json_open(&json, NULL, '{');
    add_origin(&json, overview->trace);
    add_times(&json, overview);
    add_settings(&json, view);
    json_number(&json, "records", overview->trace->records, true);
    json_number(&json, "lost_records", overview->trace->lost, true);
    json_number(&json, "counted_calls", overview->counted_calls, true);
    add_code(&json, overview);
    add_events(&json, &overview->trace->symbols);
    add_threads(&json, overview);
    add_lacks(&json, view);
    json_close(&json, '}');
}
