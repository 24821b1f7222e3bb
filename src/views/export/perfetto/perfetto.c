/* Exports a trace as Perfetto's TrackEvent packets: calls become slices, and events become instants. */
#include "views/export/export.h"

#include "base/text.h"
#include "event/span/format.h"
#include "read/call_values.h"
#include "read/markers.h"
#include "views/export/perfetto/annotations.h"
#include "views/export/perfetto/span_lanes.h"
#include "views/export/perfetto/tracks.h"
#include "views/export/perfetto/wait_slices.h"
#include "views/locations.h"

#include <inttypes.h>
#include <stdio.h>

/* Perfetto's UI holds about 2 GB, and takes some 200 bytes for a slice. It stays responsive with the smaller
 * number. */
#define MOST_SLICES 10000000
#define EASY_SLICES 2000000

struct perfetto_view {
    struct sink sink;
    struct trace *trace;
    struct perfetto_writer writer;
    uint64_t from;
    ARRAY(struct packet_sequence) threads; /* by task index */
    struct span_lanes lanes;
    struct wait_slices waits;
    uint64_t flows; /* how many have been numbered */
    uint64_t first_ns;
    uint64_t last_ns;
    uint64_t slices[64 + 1]; /* how many have been written, by the number of bits in their duration */
};

/* Added to an event's id, so that events and functions can share one table of interned names. */
#define NAME_OF_EVENT (1U << 30)

/* A function's source is interned with its name, under the same id. */
static char *put_interned_source(char *at, struct symbols *symbols, uint32_t function, uint32_t id)
{
    struct source source = source_of_function(symbols, function);
    if (!source.path.length)
        return at;
    char *entry = proto_begin(at, INTERNED_SOURCE);
    at = perfetto_put_escaped(proto_number(entry, SOURCE_ID, id), SOURCE_FILE, source.path);
    return proto_end(entry, proto_number(at, SOURCE_LINE, source.line));
}

ALWAYS_INLINE char *put_source_id(char *at, struct symbols *symbols, uint32_t function, uint32_t id)
{
    return UNLIKELY(symbols->shows_lines) && source_of_function(symbols, function).path.length
               ? proto_number(at, SLICE_SOURCE_ID, id)
               : at;
}

/* Returns the name's interned id. If the sequence does not have the name yet, it is added to the packet. */
ALWAYS_INLINE uint32_t intern(const struct perfetto_view *view, struct packet_sequence *sequence,
                              uint32_t name, char **at)
{
    const struct id_map_cell *known = id_map_find(&sequence->names, name + 1);
    if (LIKELY(known))
        return known->value;
    uint32_t id = sequence->names.count + 1;
    id_map_add(&sequence->names, name + 1, id);
    char *interned = proto_begin(*at, PACKET_INTERNED);
    char *entry = proto_begin(interned, INTERNED_NAME);
    char *end = proto_number(entry, NAME_ID, id);
    struct symbols *symbols = &view->trace->symbols;
    end = name & NAME_OF_EVENT
              ? perfetto_put_escaped(end, NAME_TEXT, span_of(event_title(symbols, name - NAME_OF_EVENT).name))
              : proto_text(end, NAME_TEXT, span_of(symbols_label(symbols, name)->text));
    end = proto_end(entry, end);
    if (symbols->shows_lines && !(name & NAME_OF_EVENT))
        end = put_interned_source(end, symbols, name, id);
    *at = proto_end(interned, end);
    return id;
}

ALWAYS_INLINE void begin_call(const struct perfetto_view *view, struct packet_sequence *sequence,
                              const struct event *event, uint64_t ticks)
{
    char *at;
    char *packet = begin_timed_packet(&view->writer, sequence, export_ns(view->trace, ticks), &at);
    uint32_t name = intern(view, sequence, event->function, &at);
    char *slice = proto_begin(at, PACKET_EVENT);
    at = proto_number(proto_number(slice, SLICE_TYPE, TYPE_BEGIN), SLICE_NAME_ID, name);
    at = put_source_id(at, &view->trace->symbols, event->function, name);
    if (UNLIKELY(event->flags & EVENT_NOT_A_CALL))
        at = proto_text(at, SLICE_CATEGORY, span_of("continued"));
    view->writer.output->end = proto_end(packet, proto_end(slice, at));
}

static char *put_values(char *at, struct symbols *symbols, const struct event *event)
{
    struct annotations fields = {at, at + ANNOTATIONS_MAX_BYTES};
    struct call_values values = call_values_of(event);
    call_visit_arguments(symbols, &values, perfetto_annotate, &fields);
    call_visit_result(symbols, &values, perfetto_annotate, &fields);
    if (values.return_address && event->kind != EVENT_FUNCTION) {
        char text[LOCATION_MAX_BYTES];
        struct location caller = symbols_locate_caller(symbols, event->task->image, values.return_address);
        perfetto_annotate(
            &fields, &(struct field_value){"caller", FIELD_TEXT,
                                           .text = span_between(text, put_location(text, symbols, &caller,
                                                                                   OPTION_SYM_OFFSET))});
    }
    return fields.at;
}

ALWAYS_INLINE void end_call(struct perfetto_view *view, struct packet_sequence *sequence,
                            const struct event *event)
{
    char *at;
    char *packet = begin_timed_packet(&view->writer, sequence, export_ns(view->trace, event_end(event)), &at);
    char *slice = proto_begin(at, PACKET_EVENT);
    at = proto_number(slice, SLICE_TYPE, TYPE_END);
    if (UNLIKELY(event->flags & EVENT_HAS_VALUES))
        at = put_values(at, &view->trace->symbols, event);
    if (UNLIKELY(event->reasons))
        at = perfetto_put_mark(at, mark_of(FIGURE_TOTAL, event->reasons));
    else if (UNLIKELY(event->self_reasons & REASON_SWITCH))
        at = perfetto_put_mark(at, mark_estimated(REASON_SWITCH));
    view->writer.output->end = proto_end(packet, proto_end(slice, at));
    view->slices[event->duration ? 64 - __builtin_clzll(event->duration) : 0]++;
}

static void add_instant(struct perfetto_view *view, struct packet_sequence *sequence,
                        const struct event *event)
{
    struct symbols *symbols = &view->trace->symbols;
    bool is_call = event->kind == EVENT_FUNCTION;
    char *at;
    char *packet = begin_timed_packet(&view->writer, sequence, export_ns(view->trace, event->time), &at);
    uint32_t name = intern(view, sequence, event->function + (is_call ? 0 : NAME_OF_EVENT), &at);
    char *slice = proto_begin(at, PACKET_EVENT);
    struct annotations fields = {
        proto_number(proto_number(slice, SLICE_TYPE, TYPE_INSTANT), SLICE_NAME_ID, name),
        slice + ANNOTATIONS_MAX_BYTES};
    if (is_call) {
        fields.at = put_source_id(fields.at, symbols, event->function, name);
        char text[LOCATION_MAX_BYTES];
        struct location caller = symbols_locate_caller(symbols, event->task->image, event->caller);
        perfetto_annotate(&fields, &(struct field_value){
                                       "caller", FIELD_TEXT,
                                       .text = span_between(text, put_location(text, symbols, &caller, 0))});
        if (event->flags & EVENT_HAS_VALUES)
            fields.at = put_values(fields.at, symbols, event);
        if (event_arguments(event).length)
            perfetto_annotate(&fields,
                              &(struct field_value){"arguments", FIELD_TEXT, .text = event_arguments(event)});
        if (event_call_details(event).repeats)
            perfetto_annotate(&fields, &(struct field_value){"repeats", FIELD_UNSIGNED,
                                                             .bits = event_call_details(event).repeats});
    } else {
        const char *system = event_title(symbols, event->function).system;
        fields.at =
            perfetto_put_escaped(fields.at, SLICE_CATEGORY, (struct span){system, strnlen(system, 200)});
        event_visit_fields(symbols, event, false, perfetto_annotate, &fields);
    }
    view->writer.output->end = proto_end(packet, proto_end(slice, fields.at));
    view->slices[0]++;
}

/* Writes what is neither a call nor an event: the beginning or end of a slice, an instant, or a counter's
 * value. */
static void add_on_track(struct perfetto_view *view, struct packet_sequence *sequence, enum track_kind kind,
                         uint64_t ns, unsigned type, const char *name, uint64_t value)
{
    static const char *const categories[TRACK_KINDS] = {
        [ON_THREAD] = "suspended", [ON_OFF_CPU] = "off-cpu", [ON_LOSSES] = "lost", [ON_QUALITY] = "quality"};
    uint64_t track = perfetto_track(&view->writer, sequence, kind);
    char *at;
    char *packet = begin_timed_packet(&view->writer, sequence, ns, &at);
    char *slice = proto_begin(at, PACKET_EVENT);
    at = proto_number(proto_number(slice, SLICE_TYPE, type), SLICE_TRACK, track);
    if (name)
        at = proto_text(proto_text(at, SLICE_NAME, span_of(name)), SLICE_CATEGORY, span_of(categories[kind]));
    view->writer.output->end = proto_end(
        packet, proto_end(slice, type == TYPE_COUNTER ? proto_number(at, SLICE_COUNTER, value) : at));
}

/* `mark` is for a span's end. */
static void add_on_marker_track(struct perfetto_view *view, const struct marker_payload *marker,
                                unsigned type, uint64_t ticks, struct mark mark)
{
    uint64_t track = perfetto_marker_track(&view->writer, marker);
    char *at;
    char *packet =
        begin_timed_packet(&view->writer, &view->writer.global, export_ns(view->trace, ticks), &at);
    char *slice = proto_begin(at, PACKET_EVENT);
    at = proto_number(proto_number(slice, SLICE_TYPE, type), SLICE_TRACK, track);
    if (type == TYPE_BEGIN)
        at = proto_text(perfetto_put_name(&view->writer, at, SLICE_NAME, marker->name), SLICE_CATEGORY,
                        span_of("span"));
    else if (marker->kind == MARKER_COUNTER)
        at = proto_number(at, SLICE_COUNTER, (uint64_t)marker->integer);
    else if (marker->kind == MARKER_REAL_COUNTER)
        at = proto_real(at, SLICE_REAL_COUNTER, marker->real);
    view->writer.output->end =
        proto_end(packet, proto_end(slice, mark.quality ? perfetto_put_mark(at, mark) : at));
}

/* One step of a span's flow. */
struct flow_step {
    unsigned type;
    uint64_t track;
    uint64_t ticks;
    unsigned flow_field;
};

static void add_flow_step(struct perfetto_view *view, const struct event *event, uint32_t name,
                          struct flow_step step)
{
    char *at;
    char *packet =
        begin_timed_packet(&view->writer, &view->writer.global, export_ns(view->trace, step.ticks), &at);
    char *slice = proto_begin(at, PACKET_EVENT);
    at = proto_number(proto_number(slice, SLICE_TYPE, step.type), SLICE_TRACK, step.track);
    at = proto_text(perfetto_put_name(&view->writer, at, SLICE_NAME, name), SLICE_CATEGORY,
                    span_of(step.type == TYPE_BEGIN ? "span" : "span-end"));
    struct annotations fields = {proto_fixed(at, step.flow_field, view->flows),
                                 slice + ANNOTATIONS_MAX_BYTES};
    if (step.type == TYPE_BEGIN)
        event_visit_fields(&view->trace->symbols, event, false, perfetto_annotate, &fields);
    view->writer.output->end = proto_end(packet, proto_end(slice, fields.at));
    view->slices[0]++;
}

/* A flow leads from an instant on the thread that started the span, through its slice, to one on `own_track`.
 */
static void add_whole_span(struct perfetto_view *view, uint64_t own_track, const struct event *event,
                           struct marker_payload marker)
{
    struct span_record record = {0};
    record_copy(event->record, &record, sizeof record);
    struct task starter = {.tid = (uint32_t)record.start_tid, .pid = (uint32_t)record.start_pid};
    text_put_escaped(starter.name,
                     (struct span){record.start_name, strnlen(record.start_name, THREAD_NAME_BYTES - 1)});
    uint64_t start = excess_over(event->time, marker.duration);
    marker.track = span_lanes_choose(&view->lanes, marker.name, start, event->time);
    view->flows++;
    const struct flow_step steps[] = {
        {TYPE_INSTANT, starter.tid ? perfetto_thread_track(&view->writer, &starter) : own_track, start,
         SLICE_FLOW},
        {TYPE_BEGIN, perfetto_marker_track(&view->writer, &marker), start, SLICE_FLOW},
        {TYPE_INSTANT, own_track, event->time, SLICE_LAST_OF_FLOW},
    };
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        add_flow_step(view, event, marker.name, steps[i]);
    add_on_marker_track(view, &marker, TYPE_END, event->time, (struct mark){0});
}

static void add_marker(struct perfetto_view *view, struct packet_sequence *sequence,
                       const struct event *event, const struct marker_payload *marker)
{
    struct event span;
    view->last_ns = max_u64(view->last_ns, export_ns(view->trace, event->time));
    if (marker_is_counter(marker)) {
        add_on_marker_track(view, marker, TYPE_COUNTER, event->time, (struct mark){0});
    } else if (marker->kind == MARKER_WHOLE_SPAN) {
        add_whole_span(view, perfetto_track(&view->writer, sequence, ON_THREAD), event, *marker);
    } else if (marker_span(marker, event, view->from, &span)) {
        add_on_marker_track(view, marker, TYPE_BEGIN, span.time, (struct mark){0});
        add_on_marker_track(view, marker, TYPE_END, event_end(&span), event_mark(&span));
        view->slices[0]++;
    }
}

static void take_other(struct perfetto_view *view, struct packet_sequence *sequence,
                       const struct event *event)
{
    uint64_t ns = export_ns(view->trace, event->time);
    struct marker_payload marker;
    if (event->kind == EVENT_RECORD && wait_slices_take(&view->waits, sequence, event, &view->flows))
        view->slices[0]++;
    if (marker_of(view->trace, event, &marker) && marker.kind != MARKER_MISSED_SPAN)
        add_marker(view, sequence, event, &marker);
    else if (event->kind == EVENT_RECORD || event->kind == EVENT_FUNCTION)
        add_instant(view, sequence, event);
    if (event->kind == EVENT_RECORD && event->function == EVENT_ID_HWLAT) {
        struct hwlat_payload sample = event_hwlat(event);
        add_on_track(view, &view->writer.global, ON_HWLAT, ns, TYPE_COUNTER, NULL,
                     max_u64(sample.inner_us, sample.outer_us));
    } else if (event->kind == EVENT_SWITCH && event->duration) {
        add_on_track(view, sequence, ON_THREAD,
                     export_ns(view->trace, max_u64(event->time - event->duration, view->from)), TYPE_BEGIN,
                     "Suspended", 0);
        add_on_track(view, sequence, ON_THREAD, ns, TYPE_END, NULL, 0);
    } else if (event->kind == EVENT_WAIT) {
        add_on_track(view, sequence, ON_THREAD, ns, TYPE_BEGIN, "Waiting for ftrail", 0);
        add_on_track(view, sequence, ON_THREAD, export_ns(view->trace, event->time + event->duration),
                     TYPE_END, NULL, 0);
    } else if (event->kind == EVENT_OFF_CPU) {
        add_on_track(view, sequence, ON_OFF_CPU, ns, TYPE_BEGIN,
                     event->flags & EVENT_PREEMPTED ? "Preempted" : "Sleeping", 0);
        add_on_track(view, sequence, ON_OFF_CPU, export_ns(view->trace, event->time + event->duration),
                     TYPE_END, NULL, 0);
    }
}

static void end_thread(struct perfetto_view *view, const struct task *task)
{
    struct packet_sequence *sequence = ARRAY_AT(view->threads, task->index);
    view->last_ns = max_u64(view->last_ns, sequence->ns);
    if (task->coroutine) {
        sequence->is_vacant = true;
        return;
    }
    if (sequence->id && !sequence->is_vacant && strcmp(sequence->task.name, task->name) != 0)
        perfetto_describe_thread(&view->writer, sequence, task);
    perfetto_end_sequence(sequence);
}

static void begin_thread(struct perfetto_view *view, struct packet_sequence *sequence,
                         const struct event *event)
{
    if (!event->task->coroutine || event->task->pid != sequence->task.pid)
        perfetto_end_sequence(sequence);
    sequence->is_vacant = false;
    if (!sequence->id) {
        perfetto_adopt_track(&view->writer, sequence, event->task);
        perfetto_describe_thread(&view->writer, sequence, event->task);
    }
    view->first_ns = min_u64(view->first_ns, export_ns(view->trace, event->time));
}

static void add_loss(struct perfetto_view *view, const struct event *event)
{
    char name[64];
    wait_slices_take(&view->waits, NULL, event, NULL);
    snprintf(name, sizeof name, "%" PRIu64 " records lost", event->lost);
    /* A loss with no record after it has no time, and is shown at the end of the trace. */
    for (size_t i = 0; event->time == UINT64_MAX && i < view->threads.capacity; i++)
        view->last_ns = max_u64(view->last_ns, view->threads.items[i].ns);
    add_on_track(view, &view->writer.global, ON_LOSSES,
                 event->time == UINT64_MAX ? view->last_ns : export_ns(view->trace, event->time),
                 TYPE_INSTANT, name, 0);
}

static void take(struct sink *sink, const struct event *event)
{
    struct perfetto_view *view = (struct perfetto_view *)sink;
    if (UNLIKELY(event->kind == EVENT_LOST || event->kind == EVENT_THREAD_END)) {
        if (event->kind == EVENT_LOST)
            add_loss(view, event);
        else
            end_thread(view, event->task);
        return;
    }
    struct packet_sequence *sequence = ARRAY_AT(view->threads, event->task->index);
    if (UNLIKELY(!sequence->id || sequence->is_vacant))
        begin_thread(view, sequence, event);
    if (UNLIKELY(event->kind > EVENT_CALL)) {
        take_other(view, sequence, event);
    } else if (event->kind == EVENT_ENTRY) {
        begin_call(view, sequence, event, event->time);
    } else if (event->duration || !(event->flags & EVENT_NOT_A_CALL)) {
        if (event->kind == EVENT_CALL || (event->flags & EVENT_ENTRY_UNSEEN))
            begin_call(view, sequence, event,
                       max_u64(excess_over(event_end(event), event->duration), view->from));
        end_call(view, sequence, event);
    }
    sink->done = view->writer.output->failure;
}

/* If there are too many slices for the UI, this works out the --min-duration that would leave few enough. */
static void warn_of_size(const struct perfetto_view *view, struct export *export)
{
    uint64_t total = 0;
    size_t easy_from = COUNT_OF(view->slices);
    for (size_t bits = COUNT_OF(view->slices); bits-- > 0;)
        easy_from = (total += view->slices[bits]) <= EASY_SLICES ? bits : easy_from;
    if (total <= MOST_SLICES)
        return;
    uint64_t ns = timeline_duration(&view->trace->timeline, UINT64_C(1) << min_u64(easy_from - 1, 62)) + 1;
    AUTO_FREE char *duration = text_of_duration(ns > NS_PER_US ? (ns / NS_PER_US + 1) * NS_PER_US : ns);
    AUTO_FREE char *shorter =
        string_format("--min-duration %s leaves under %d million, or ", duration, EASY_SLICES / 1000000);
    snprintf(export->warning, sizeof export->warning,
             "%" PRIu64 " million slices are more than Perfetto's UI can hold; %snarrow it with --from, "
             "--to, --thread or --function",
             total / 1000000, view->slices[0] < total / 2 ? shorter : "");
}

int export_perfetto(struct export *export, struct error *error)
{
    (void)error;
    struct perfetto_view view = {.sink = {.take = take, .estimates_times = true, .ignores_self = true},
                                 .trace = export->trace,
                                 .from = narrowing_range(export->narrowing).from,
                                 .first_ns = UINT64_MAX};
    perfetto_writer_init(&view.writer, &export->trace->symbols, export->output);
    wait_slices_init(&view.waits, export->trace, &view.writer, view.from);
    struct mark mark =
        mark_of(FIGURE_SELF, narrowing_replay(export->narrowing, &view.sink, export->progress));
    if (mark.quality && view.first_ns <= view.last_ns) {
        add_on_track(&view, &view.writer.global, ON_QUALITY, view.first_ns, TYPE_BEGIN, mark_text(mark).text,
                     0);
        add_on_track(&view, &view.writer.global, ON_QUALITY, view.last_ns, TYPE_END, NULL, 0);
    }
    warn_of_size(&view, export);
    for (size_t i = 0; i < view.threads.capacity; i++)
        perfetto_end_sequence(&view.threads.items[i]);
    perfetto_writer_deinit(&view.writer);
    wait_slices_deinit(&view.waits);
    span_lanes_deinit(&view.lanes);
    free(view.threads.items);
    return 0;
}
