/* Exports one flat JSON object on each line: for each call, once it has ended, and for each event, stretch
 * off the CPU and loss. */
#include "analysis/summary.h"
#include "views/export/export.h"

#include "read/call_values.h"
#include "read/markers.h"
#include "read/results.h"
#include "views/escape.h"
#include "views/event_fields.h"
#include "views/locations.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

/* A text is cut to this length, so that it fits in OUTPUT_LINE_MAX however it is escaped. */
#define TEXT_MAX_BYTES (8 * KB)

struct jsonl_view {
    struct sink sink;
    struct trace *trace;
    struct output *output;
    uint64_t from;
    char location[LOCATION_MAX_BYTES];
};

static void add_text(struct output *output, const char *key, struct span text)
{
    char *at = PUT_LITERAL(stpcpy(PUT_LITERAL(output_line(output), ",\""), key), "\":");
    output->end = put_json_text(at, (struct span){text.start, min_u64(text.length, TEXT_MAX_BYTES)});
}

static void add_number(struct output *output, const char *key, uint64_t number)
{
    output->end =
        put_number(PUT_LITERAL(stpcpy(PUT_LITERAL(output_line(output), ",\""), key), "\":"), number, 0);
}

static void add_value(struct output *output, const char *prefix, const struct field_value *field)
{
    char key[256];
    snprintf(key, sizeof key, "%s%s", prefix, field->name);
    output->end = PUT_LITERAL(put_json_text(PUT_LITERAL(output_line(output), ","), span_of(key)), ":");
    if (field->kind == FIELD_TEXT)
        output->end =
            put_json_text(output_line(output),
                          (struct span){field->text.start, min_u64(field->text.length, TEXT_MAX_BYTES)});
    else if (field->kind == FIELD_REAL)
        output_format(output, isfinite(field->real) ? "%.17g" : "null", field->real);
    else if (field->is_boolean)
        output_format(output, "%s", field->bits ? "true" : "false");
    else if (field->kind == FIELD_POINTER)
        output_format(output, "\"0x%" PRIx64 "\"", field->bits);
    else
        output_format(output, field->kind == FIELD_SIGNED ? "%" PRId64 : "%" PRIu64, field->bits);
}

/* A field's key has a prefix, since it may be called pid or name too. */
static void add_call_field(void *output, const struct field_value *field)
{
    add_value(output, "field_", field);
}

/* Every event has the key "text". */
static void add_field(void *output, const struct field_value *field)
{
    add_value(output, strcmp(field->name, "text") == 0 ? "" : "field_", field);
}

static void begin_object(const struct jsonl_view *view, const struct event *event, const char *kind,
                         uint64_t time)
{
    struct output *output = view->output;
    const struct trace *trace = view->trace;
    char *at = PUT_LITERAL(output_line(output), "{\"host\":");
    const struct file_recording *recording =
        event->task ? trace_recording_of(trace, event->task->image) : NULL;
    const char *host = recording ? recording->host : trace->host.name;
    output->end = *host && (recording || !trace->recordings.count) ? put_json_text(at, span_of(host))
                                                                   : PUT_LITERAL(at, "null");
    /* The host tells the recordings' threads apart, so they have their true ids. */
    uint32_t pid_offset = recording ? recording->pid_offset : 0;
    if (event->task && event->task->pid)
        add_number(output, "pid", excess_over(event->task->pid, pid_offset));
    if (event->task) {
        add_number(output, "tid", excess_over(event->task->tid, pid_offset));
        add_text(output, "thread", span_of(event->task->name));
    }
    if (event->task && event->task->coroutine)
        add_number(output, "coroutine", event->task->coroutine);
    if (event->cpu != CPU_UNKNOWN)
        add_number(output, "cpu", event->cpu);
    if (time != UINT64_MAX)
        add_number(output, "time_ns", export_ns(trace, time));
    int64_t to_unix_ns = trace->host.to_unix_ns;
    if (time != UINT64_MAX && trace->host.name[0] && trace_has_durations(trace) &&
        timeline_find_wall_clock(&trace->timeline, time, &to_unix_ns))
        add_number(output, "unix_ns", export_ns(trace, time) + (uint64_t)to_unix_ns);
    add_text(output, "kind", span_of(kind));
}

static void add_name(const struct jsonl_view *view, const char *key, uint32_t function)
{
    const struct label *label = symbols_label(&view->trace->symbols, function);
    add_text(view->output, key, (struct span){label->text, label->name_length});
}

static void add_source(struct output *output, const char *file_key, const char *line_key,
                       struct source source)
{
    if (!source.path.length)
        return;
    add_text(output, file_key, source.path);
    add_number(output, line_key, source.line);
}

static void add_function(const struct jsonl_view *view, uint32_t function)
{
    const struct symbol_module *module = symbols_module_of(&view->trace->symbols, function);
    add_name(view, "name", function);
    if (module)
        add_text(view->output, "module", span_of(module->name));
    if (UNLIKELY(view->trace->symbols.shows_lines))
        add_source(view->output, "file", "line", source_of_function(&view->trace->symbols, function));
}

static void add_mark(struct output *output, struct mark mark)
{
    add_text(output, "quality", span_of(quality_name(mark.quality)));
    if (mark.quality)
        add_text(output, "reason", span_of(reasons_text(mark.reasons).text));
}

static void add_values(struct jsonl_view *view, const struct event *event)
{
    struct symbols *symbols = &view->trace->symbols;
    struct call_values values = call_values_of(event);
    call_visit_arguments(symbols, &values, add_call_field, view->output);
    call_visit_result(symbols, &values, add_call_field, view->output);
    if (!values.return_address || event->kind == EVENT_FUNCTION)
        return;
    struct location caller = symbols_locate_caller(symbols, event->task->image, values.return_address);
    add_text(
        view->output, "caller",
        span_between(view->location, put_location_name(view->location, symbols, &caller, OPTION_SYM_OFFSET)));
}

static void add_call(struct jsonl_view *view, const struct event *event)
{
    begin_object(view, event, event->flags & EVENT_NOT_A_CALL ? "continued" : "call",
                 excess_over(event_end(event), event->duration));
    add_function(view, event->function);
    add_number(view->output, "depth", event->depth);
    struct call_result result;
    if (results_read(&view->trace->symbols, event, &result))
        output_format(view->output, ",\"result\":\"0x%" PRIx64 "\"", result.bits);
    if (UNLIKELY(event->flags & EVENT_HAS_VALUES))
        add_values(view, event);
    if (event->flags & EVENT_END_INFERRED)
        view->output->end = stpcpy(output_line(view->output), ",\"end_inferred\":true");
    if (event->flags & EVENT_UNTIMED)
        view->output->end = stpcpy(output_line(view->output), ",\"untimed\":true");
    if (!trace_has_durations(view->trace))
        return;
    add_number(view->output, "duration_ns", timeline_duration(&view->trace->timeline, event->duration));
    add_number(view->output, "self_ns", timeline_duration(&view->trace->timeline, event->self));
    view->output->end = stpcpy(output_line(view->output), (event->flags & (EVENT_INEXACT | EVENT_UNTIMED)) ||
                                                                  (event->reasons & REASON_CLOCK)
                                                              ? ",\"exact\":false"
                                                              : ",\"exact\":true");
    if (event->suspended)
        add_number(view->output, "suspended_ns", timeline_duration(&view->trace->timeline, event->suspended));
    add_mark(view->output, event_mark(event));
}

/* The length of a stretch in which a thread or a coroutine did not run. */
static void add_pause(const struct jsonl_view *view, const struct event *event)
{
    add_number(view->output, "duration_ns", timeline_duration(&view->trace->timeline, event->duration));
    if (event->reasons)
        add_mark(view->output, mark_of(FIGURE_TOTAL, event->reasons));
}

/* Returns whether it began an object. A span has two markers, and only one of them gets an object. */
static bool add_marker(const struct jsonl_view *view, const struct event *event,
                       const struct marker_payload *marker)
{
    struct event whole = *event;
    if (!marker_is_counter(marker) && !marker_span(marker, event, view->from, &whole))
        return false;
    struct task writer = *event->task;
    writer.pid = marker->kind == MARKER_WHOLE_SPAN ? writer.pid : marker->pid;
    whole.task = &writer;
    begin_object(view, &whole, marker_is_counter(marker) ? "counter" : "span", whole.time);
    add_name(view, "name", marker->name);
    if (marker->track_name != marker->name)
        add_name(view, "track", marker->track_name);
    if (marker->kind == MARKER_COUNTER) {
        output_format(view->output, ",\"value\":%" PRId64, marker->integer);
    } else if (marker->kind == MARKER_REAL_COUNTER) {
        output_format(view->output, isfinite(marker->real) ? ",\"value\":%.17g" : ",\"value\":null",
                      marker->real);
    } else {
        add_number(view->output, "duration_ns", timeline_duration(&view->trace->timeline, whole.duration));
        output_format(view->output, ",\"exact\":%s", whole.reasons ? "false" : "true");
        add_mark(view->output, event_mark(&whole));
    }
    if (marker->kind == MARKER_WHOLE_SPAN)
        event_visit_fields(&view->trace->symbols, event, false, add_field, view->output);
    return true;
}

static void take(struct sink *sink, const struct event *event)
{
    struct jsonl_view *view = (struct jsonl_view *)sink;
    struct symbols *symbols = &view->trace->symbols;
    struct marker_payload marker;
    if (event->kind == EVENT_CALL || event->kind == EVENT_EXIT) {
        add_call(view, event);
    } else if (event->kind == EVENT_FUNCTION) {
        struct location caller = symbols_locate_caller(symbols, event->task->image, event->caller);
        begin_object(view, event, "call", event->time);
        add_function(view, event->function);
        add_text(view->output, "caller",
                 span_between(view->location, put_location_name(view->location, symbols, &caller, 0)));
        if (symbols->shows_lines)
            add_source(view->output, "caller_file", "caller_line", source_of_location(symbols, &caller));
        if (event->flags & EVENT_HAS_VALUES)
            add_values(view, event);
        if (event_arguments(event).length)
            add_text(view->output, "arguments", event_arguments(event));
        if (event_call_details(event).repeats)
            add_number(view->output, "repeats", event_call_details(event).repeats);
    } else if (marker_of(view->trace, event, &marker) && marker.kind != MARKER_MISSED_SPAN) {
        if (!add_marker(view, event, &marker))
            return;
    } else if (event->kind == EVENT_RECORD) {
        struct event_title title = event_title(symbols, event->function);
        begin_object(view, event, "event", event->time);
        add_text(view->output, "name", span_of(title.name));
        add_text(view->output, "system", span_of(title.system));
        event_visit_fields(symbols, event, true, add_field, view->output);
    } else if (event->kind == EVENT_OFF_CPU) {
        begin_object(view, event, event->flags & EVENT_PREEMPTED ? "preempted" : "sleeping", event->time);
        add_pause(view, event);
    } else if (event->kind == EVENT_WAIT) {
        begin_object(view, event, "waiting", event->time);
        add_pause(view, event);
    } else if (event->kind == EVENT_SWITCH && event->duration) {
        begin_object(view, event, "suspended", event->time - event->duration);
        add_pause(view, event);
    } else if (event->kind == EVENT_LOST) {
        begin_object(view, event, "lost", event->time);
        add_number(view->output, "records", event->lost);
    } else {
        return;
    }
    view->output->end = PUT_LITERAL(output_line(view->output), "}\n");
    sink->done = view->output->failure;
}

int export_jsonl(struct export *export, struct error *error)
{
    (void)error;
    AUTO_FREE struct jsonl_view *view = allocate_zeroed(1, sizeof *view);
    view->sink = (struct sink){.take = take, .estimates_times = true};
    view->trace = export->trace;
    view->output = export->output;
    view->from = narrowing_range(export->narrowing).from;
    unsigned reasons = summary_replay(export->trace, export->narrowing, &view->sink, export->progress);
    if (reasons) {
        begin_object(view, &(struct event){.cpu = CPU_UNKNOWN}, "quality", UINT64_MAX);
        add_mark(view->output, mark_of(FIGURE_SELF, reasons));
        view->output->end = PUT_LITERAL(output_line(view->output), "}\n");
    }
    return 0;
}
