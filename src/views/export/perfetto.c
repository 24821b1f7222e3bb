/*
 * Perfetto's TrackEvent. Each thread is a sequence of packets with its own default track, interned names and
 * an incremental clock, so that a call takes some 25 bytes. The field numbers are those of its trace.proto.
 */
#include "views/export/export.h"

#include "base/text.h"
#include "read/markers.h"
#include "views/event_fields.h"
#include "views/export/protobuf.h"
#include "views/locations.h"

#include <inttypes.h>
#include <stdio.h>

/* The UI holds about 2 GB, and takes some 200 bytes for a slice. */
#define MOST_SLICES 10000000
#define EASY_SLICES 2000000
/* What an event's fields may take of a line of the output. */
#define FIELDS_MAX_BYTES (12 * KB)

// clang-format off
enum { TRACE_PACKET = 1 };
enum { PACKET_CLOCKS = 6, PACKET_TIME = 8, PACKET_SEQUENCE = 10, PACKET_EVENT = 11, PACKET_INTERNED = 12,
       PACKET_FLAGS = 13, PACKET_CLOCK = 58, PACKET_DEFAULTS = 59, PACKET_TRACK = 60 };
enum { DEFAULTS_EVENT = 11, DEFAULTS_CLOCK = 58, EVENT_DEFAULTS_TRACK = 11 };
enum { CLOCKS_CLOCK = 1, CLOCK_ID = 1, CLOCK_TIME = 2, CLOCK_IS_INCREMENTAL = 3 };
enum { TRACK_UUID = 1, TRACK_NAME = 2, TRACK_PROCESS = 3, TRACK_THREAD = 4, TRACK_PARENT = 5, TRACK_COUNTER = 8 };
enum { PROCESS_PID = 1, PROCESS_NAME = 6, THREAD_PID = 1, THREAD_TID = 2, THREAD_NAME = 5 };
enum { SLICE_ANNOTATION = 4, SLICE_TYPE = 9, SLICE_NAME_ID = 10, SLICE_TRACK = 11, SLICE_CATEGORY = 22,
       SLICE_NAME = 23, SLICE_COUNTER = 30, SLICE_REAL_COUNTER = 44 };
enum { TYPE_BEGIN = 1, TYPE_END, TYPE_INSTANT, TYPE_COUNTER };
enum { INTERNED_NAME = 2, NAME_ID = 1, NAME_TEXT = 2 };
enum { ANNOTATION_UNSIGNED = 3, ANNOTATION_SIGNED = 4, ANNOTATION_REAL = 5, ANNOTATION_TEXT = 6,
       ANNOTATION_POINTER = 7, ANNOTATION_NAME = 10 };
enum { STATE_CLEARED = 1, BOOT_CLOCK = 6, SEQUENCE_CLOCK = 64 };
// clang-format on

/* A track's uuid is its kind, and above that a sequence, a pid or a marker's track. */
enum track_kind {
    ON_THREAD = 1,
    ON_OFF_CPU,
    ON_PROCESS,
    ON_LOSSES,
    ON_HWLAT,
    ON_QUALITY,
    ON_MARKERS,
    TRACK_KINDS,
};

struct sequence {
    uint32_t id;     /* 0 before its first packet */
    uint32_t tracks; /* a bit for each kind that has been described */
    uint64_t ns;
    struct id_map names; /* from a function or an event, plus 1, to its interned id */
    struct task task;    /* as last described */
    bool is_vacant;      /* its coroutine has ended, and the next of that process may have its track */
};

struct perfetto_view {
    struct sink sink;
    struct trace *trace;
    struct output *output;
    uint64_t from;
    uint32_t sequences;
    struct sequence global;
    ARRAY(struct sequence) threads;
    struct id_map processes;     /* that have been described */
    struct id_map marker_tracks; /* likewise */
    uint64_t first_ns;
    uint64_t last_ns;
    uint64_t slices[64 + 1]; /* by the bits in their duration */
};

/* Event ids among function ids. */
#define NAME_OF_EVENT (1U << 30)

static uint64_t uuid_of(enum track_kind kind, uint32_t owner)
{
    return (uint64_t)owner * TRACK_KINDS + kind;
}

static char *begin_packet(const struct perfetto_view *view, const struct sequence *sequence, char **at)
{
    char *packet = proto_begin(output_line(view->output), TRACE_PACKET);
    *at = proto_number(packet, PACKET_SEQUENCE, sequence->id);
    return packet;
}

static char *put_clock(char *at, unsigned id, uint64_t ns)
{
    char *clock = proto_begin(at, CLOCKS_CLOCK);
    at = proto_number(proto_number(clock, CLOCK_ID, id), CLOCK_TIME, ns);
    return proto_end(clock, id == SEQUENCE_CLOCK ? proto_number(at, CLOCK_IS_INCREMENTAL, true) : at);
}

/* Each sequence's clock starts from 0: Perfetto wants its snapshots in order, and threads need not come so.
 */
static void start_sequence(struct perfetto_view *view, struct sequence *sequence)
{
    sequence->id = ++view->sequences;
    char *at;
    char *packet = begin_packet(view, sequence, &at);
    char *defaults = proto_begin(proto_number(at, PACKET_FLAGS, STATE_CLEARED), PACKET_DEFAULTS);
    char *events = proto_begin(proto_number(defaults, DEFAULTS_CLOCK, SEQUENCE_CLOCK), DEFAULTS_EVENT);
    at = proto_end(defaults, proto_end(events, proto_number(events, EVENT_DEFAULTS_TRACK,
                                                            uuid_of(ON_THREAD, sequence->id))));
    char *clocks = proto_begin(at, PACKET_CLOCKS);
    view->output->end =
        proto_end(packet, proto_end(clocks, put_clock(put_clock(clocks, BOOT_CLOCK, 0), SEQUENCE_CLOCK, 0)));
}

static void describe_track(const struct perfetto_view *view, struct sequence *sequence, enum track_kind kind)
{
    const struct task *task = &sequence->task;
    char *at;
    char *packet = begin_packet(view, sequence, &at);
    char *track = proto_begin(at, PACKET_TRACK);
    at = proto_number(track, TRACK_UUID, uuid_of(kind, kind == ON_PROCESS ? task->pid : sequence->id));
    if (kind == ON_PROCESS) {
        char *process = proto_begin(at, TRACK_PROCESS);
        at = proto_end(process, proto_text(proto_number(process, PROCESS_PID, task->pid), PROCESS_NAME,
                                           span_of(task->name)));
    } else if (kind == ON_THREAD && task->tid && !task->coroutine) {
        char *thread = proto_begin(at, TRACK_THREAD);
        at = proto_number(proto_number(thread, THREAD_PID, task->pid), THREAD_TID, task->tid);
        at = proto_end(thread, proto_text(at, THREAD_NAME, span_of(task->name)));
    } else {
        const char *names[TRACK_KINDS] = {[ON_THREAD] = task->coroutine ? "coroutine" : task->name,
                                          [ON_QUALITY] = "quality",
                                          [ON_OFF_CPU] = "off CPU",
                                          [ON_LOSSES] = "lost records",
                                          [ON_HWLAT] = "hwlat: longest gap (us)"};
        at = proto_text(at, TRACK_NAME, span_of(names[kind]));
    }
    if (kind == ON_OFF_CPU)
        at = proto_number(at, TRACK_PARENT, uuid_of(ON_THREAD, sequence->id));
    if (kind == ON_THREAD && task->coroutine)
        at = proto_number(at, TRACK_PARENT, uuid_of(ON_PROCESS, task->pid));
    if (kind == ON_HWLAT)
        at = proto_text(at, TRACK_COUNTER, span_of(""));
    view->output->end = proto_end(packet, proto_end(track, at));
    sequence->tracks |= 1U << kind;
}

static uint64_t track_for(struct perfetto_view *view, struct sequence *sequence, enum track_kind kind)
{
    if (!sequence->id)
        start_sequence(view, sequence);
    if (!(sequence->tracks >> kind & 1))
        describe_track(view, sequence, kind);
    return uuid_of(kind, sequence->id);
}

static void describe_process(struct perfetto_view *view, struct sequence *sequence)
{
    sequence->tracks &= ~(1U << ON_PROCESS);
    track_for(view, sequence, ON_PROCESS);
    if (sequence->task.pid && !id_map_find(&view->processes, sequence->task.pid))
        id_map_add(&view->processes, sequence->task.pid, 0);
}

static void describe_thread(struct perfetto_view *view, struct sequence *sequence, const struct task *task)
{
    sequence->task = *task;
    sequence->task.pid = task->pid ? task->pid : task->tid;
    sequence->tracks &= ~(1U << ON_THREAD);
    if (task->coroutine && !id_map_find(&view->processes, sequence->task.pid))
        describe_process(view, sequence);
    track_for(view, sequence, ON_THREAD);
    if (task->tid && task->tid == sequence->task.pid && !task->coroutine)
        describe_process(view, sequence);
}

/* The clock of a sequence cannot go back, so an earlier time is given whole. */
ALWAYS_INLINE char *begin_timed(const struct perfetto_view *view, struct sequence *sequence, uint64_t ns,
                                char **at)
{
    char *packet = begin_packet(view, sequence, at);
    if (LIKELY(ns >= sequence->ns)) {
        *at = proto_number(*at, PACKET_TIME, ns - sequence->ns);
        sequence->ns = ns;
    } else {
        *at = proto_number(proto_number(*at, PACKET_TIME, ns), PACKET_CLOCK, BOOT_CLOCK);
    }
    return packet;
}

static char *put_safe_text(char *at, unsigned field, struct span text)
{
    char *start = proto_begin(at, field);
    return proto_end(
        start,
        text_put_escaped(start, (struct span){text.start, min_u64(text.length, FIELDS_MAX_BYTES / 2)}));
}

/* Adds the name to the packet, if the sequence does not have it yet. */
ALWAYS_INLINE uint32_t intern(const struct perfetto_view *view, struct sequence *sequence, uint32_t name,
                              char **at)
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
              ? put_safe_text(end, NAME_TEXT, span_of(event_title(symbols, name - NAME_OF_EVENT).name))
              : proto_text(end, NAME_TEXT, span_of(symbols_label(symbols, name)->text));
    *at = proto_end(interned, proto_end(entry, end));
    return id;
}

ALWAYS_INLINE void begin_call(const struct perfetto_view *view, struct sequence *sequence,
                              const struct event *event, uint64_t ticks)
{
    char *at;
    char *packet = begin_timed(view, sequence, export_ns(view->trace, ticks), &at);
    uint32_t name = intern(view, sequence, event->function, &at);
    char *slice = proto_begin(at, PACKET_EVENT);
    at = proto_number(proto_number(slice, SLICE_TYPE, TYPE_BEGIN), SLICE_NAME_ID, name);
    if (UNLIKELY(event->flags & EVENT_NOT_A_CALL))
        at = proto_text(at, SLICE_CATEGORY, span_of("continued"));
    view->output->end = proto_end(packet, proto_end(slice, at));
}

struct annotating {
    char *at;
    const char *limit;
};

static void annotate(void *context, const struct field_value *field)
{
    static const unsigned numbers[] = {[FIELD_SIGNED] = ANNOTATION_SIGNED,
                                       [FIELD_UNSIGNED] = ANNOTATION_UNSIGNED,
                                       [FIELD_POINTER] = ANNOTATION_POINTER};
    struct annotating *packet = context;
    if (packet->at > packet->limit)
        return;
    char *annotation = proto_begin(packet->at, SLICE_ANNOTATION);
    char *at =
        put_safe_text(annotation, ANNOTATION_NAME, (struct span){field->name, strnlen(field->name, 200)});
    at = field->kind == FIELD_TEXT   ? put_safe_text(at, ANNOTATION_TEXT, field->text)
         : field->kind == FIELD_REAL ? proto_real(at, ANNOTATION_REAL, field->real)
                                     : proto_number(at, numbers[field->kind], field->bits);
    packet->at = proto_end(annotation, at);
}

static char *put_mark(char *at, struct mark mark)
{
    struct annotating fields = {at, at + FIELDS_MAX_BYTES};
    annotate(&fields,
             &(struct field_value){"quality", FIELD_TEXT, .text = span_of(quality_name(mark.quality))});
    annotate(&fields,
             &(struct field_value){"reason", FIELD_TEXT, .text = span_of(reasons_text(mark.reasons).text)});
    return fields.at;
}

ALWAYS_INLINE void end_call(struct perfetto_view *view, struct sequence *sequence, const struct event *event)
{
    char *at;
    char *packet = begin_timed(view, sequence, export_ns(view->trace, event_end(event)), &at);
    char *slice = proto_begin(at, PACKET_EVENT);
    at = proto_number(slice, SLICE_TYPE, TYPE_END);
    if (UNLIKELY(event->reasons))
        at = put_mark(at, mark_of(FIGURE_TOTAL, event->reasons));
    else if (UNLIKELY(event->self_reasons & REASON_SWITCH))
        at = put_mark(at, mark_estimated(REASON_SWITCH));
    view->output->end = proto_end(packet, proto_end(slice, at));
    view->slices[event->duration ? 64 - __builtin_clzll(event->duration) : 0]++;
}

static void add_instant(struct perfetto_view *view, struct sequence *sequence, const struct event *event)
{
    struct symbols *symbols = &view->trace->symbols;
    bool is_call = event->kind == EVENT_FUNCTION;
    char *at;
    char *packet = begin_timed(view, sequence, export_ns(view->trace, event->time), &at);
    uint32_t name = intern(view, sequence, event->function + (is_call ? 0 : NAME_OF_EVENT), &at);
    char *slice = proto_begin(at, PACKET_EVENT);
    struct annotating fields = {
        proto_number(proto_number(slice, SLICE_TYPE, TYPE_INSTANT), SLICE_NAME_ID, name),
        slice + FIELDS_MAX_BYTES};
    if (is_call) {
        char text[LOCATION_MAX_BYTES];
        struct location caller = symbols_locate_caller(symbols, event->task->image, event->caller);
        annotate(&fields,
                 &(struct field_value){"caller", FIELD_TEXT,
                                       .text = span_between(text, put_location(text, symbols, &caller, 0))});
        if (event_arguments(event).length)
            annotate(&fields, &(struct field_value){"arguments", FIELD_TEXT, .text = event_arguments(event)});
        if (event_call_details(event).repeats)
            annotate(&fields, &(struct field_value){"repeats", FIELD_UNSIGNED,
                                                    .bits = event_call_details(event).repeats});
    } else {
        const char *system = event_title(symbols, event->function).system;
        fields.at = put_safe_text(fields.at, SLICE_CATEGORY, (struct span){system, strnlen(system, 200)});
        event_visit_fields(symbols, event, false, annotate, &fields);
    }
    view->output->end = proto_end(packet, proto_end(slice, fields.at));
    view->slices[0]++;
}

/* A slice's begin or end, an instant or a counter's value, which is neither a call nor an event. */
static void add_on_own_stack(struct perfetto_view *view, struct sequence *sequence, enum track_kind kind,
                             uint64_t ns, unsigned type, const char *name, uint64_t value)
{
    static const char *const categories[TRACK_KINDS] = {
        [ON_THREAD] = "suspended", [ON_OFF_CPU] = "off-cpu", [ON_LOSSES] = "lost", [ON_QUALITY] = "quality"};
    uint64_t track = track_for(view, sequence, kind);
    char *at;
    char *packet = begin_timed(view, sequence, ns, &at);
    char *slice = proto_begin(at, PACKET_EVENT);
    at = proto_number(proto_number(slice, SLICE_TYPE, type), SLICE_TRACK, track);
    if (name)
        at = proto_text(proto_text(at, SLICE_NAME, span_of(name)), SLICE_CATEGORY, span_of(categories[kind]));
    view->output->end = proto_end(
        packet, proto_end(slice, type == TYPE_COUNTER ? proto_number(at, SLICE_COUNTER, value) : at));
}

static char *put_bare_name(const struct perfetto_view *view, char *at, unsigned field, uint32_t function)
{
    const struct label *label = symbols_label(&view->trace->symbols, function);
    return proto_text(at, field, (struct span){label->text, label->name_length});
}

static void describe_marker_track(struct perfetto_view *view, const struct marker_payload *marker)
{
    if (marker->pid && !id_map_find(&view->processes, marker->pid)) {
        view->global.task.pid = marker->pid;
        describe_process(view, &view->global);
    }
    char *at;
    char *packet = begin_packet(view, &view->global, &at);
    char *track = proto_begin(at, PACKET_TRACK);
    at = proto_number(track, TRACK_UUID, uuid_of(ON_MARKERS, marker->track));
    at = put_bare_name(view, at, TRACK_NAME, marker->track_name);
    if (marker->pid)
        at = proto_number(at, TRACK_PARENT, uuid_of(ON_PROCESS, marker->pid));
    if (marker_is_counter(marker))
        at = proto_text(at, TRACK_COUNTER, span_of(""));
    view->output->end = proto_end(packet, proto_end(track, at));
    id_map_add(&view->marker_tracks, marker->track, 0);
}

/* `mark` is for a span's end. */
static void add_on_marker_track(struct perfetto_view *view, const struct marker_payload *marker,
                                unsigned type, uint64_t ticks, struct mark mark)
{
    if (!id_map_find(&view->marker_tracks, marker->track))
        describe_marker_track(view, marker);
    char *at;
    char *packet = begin_timed(view, &view->global, export_ns(view->trace, ticks), &at);
    char *slice = proto_begin(at, PACKET_EVENT);
    at = proto_number(proto_number(slice, SLICE_TYPE, type), SLICE_TRACK, uuid_of(ON_MARKERS, marker->track));
    if (type == TYPE_BEGIN)
        at = proto_text(put_bare_name(view, at, SLICE_NAME, marker->name), SLICE_CATEGORY, span_of("span"));
    else if (marker->kind == MARKER_COUNTER)
        at = proto_number(at, SLICE_COUNTER, (uint64_t)marker->integer);
    else if (marker->kind == MARKER_REAL_COUNTER)
        at = proto_real(at, SLICE_REAL_COUNTER, marker->real);
    view->output->end = proto_end(packet, proto_end(slice, mark.quality ? put_mark(at, mark) : at));
}

static void add_marker(struct perfetto_view *view, const struct event *event,
                       const struct marker_payload *marker)
{
    struct event span;
    view->last_ns = max_u64(view->last_ns, export_ns(view->trace, event->time));
    if (marker_is_counter(marker)) {
        add_on_marker_track(view, marker, TYPE_COUNTER, event->time, (struct mark){0});
    } else if (marker_span(marker, event, view->from, &span)) {
        add_on_marker_track(view, marker, TYPE_BEGIN, span.time, (struct mark){0});
        add_on_marker_track(view, marker, TYPE_END, event_end(&span), event_mark(&span));
        view->slices[0]++;
    }
}

static void take_other(struct perfetto_view *view, struct sequence *sequence, const struct event *event)
{
    uint64_t ns = export_ns(view->trace, event->time);
    struct marker_payload marker;
    if (marker_of(&view->trace->symbols, event, &marker))
        add_marker(view, event, &marker);
    else if (event->kind == EVENT_RECORD || event->kind == EVENT_FUNCTION)
        add_instant(view, sequence, event);
    if (event->kind == EVENT_RECORD && event->function == EVENT_ID_HWLAT) {
        struct hwlat_payload sample = event_hwlat(event);
        add_on_own_stack(view, &view->global, ON_HWLAT, ns, TYPE_COUNTER, NULL,
                         max_u64(sample.inner_us, sample.outer_us));
    } else if (event->kind == EVENT_SWITCH && event->duration) {
        add_on_own_stack(view, sequence, ON_THREAD,
                         export_ns(view->trace, max_u64(event->time - event->duration, view->from)),
                         TYPE_BEGIN, "Suspended", 0);
        add_on_own_stack(view, sequence, ON_THREAD, ns, TYPE_END, NULL, 0);
    } else if (event->kind == EVENT_OFF_CPU) {
        add_on_own_stack(view, sequence, ON_OFF_CPU, ns, TYPE_BEGIN,
                         event->flags & EVENT_PREEMPTED ? "Preempted" : "Sleeping", 0);
        add_on_own_stack(view, sequence, ON_OFF_CPU, export_ns(view->trace, event->time + event->duration),
                         TYPE_END, NULL, 0);
    }
}

static void end_sequence(struct sequence *sequence)
{
    id_map_deinit(&sequence->names);
    *sequence = (struct sequence){0};
}

static void end_thread(struct perfetto_view *view, const struct task *task)
{
    struct sequence *sequence = ARRAY_AT(view->threads, task->index);
    view->last_ns = max_u64(view->last_ns, sequence->ns);
    if (task->coroutine) {
        sequence->is_vacant = true;
        return;
    }
    if (sequence->id && !sequence->is_vacant && strcmp(sequence->task.name, task->name) != 0)
        describe_thread(view, sequence, task);
    end_sequence(sequence);
}

static void begin_thread(struct perfetto_view *view, struct sequence *sequence, const struct event *event)
{
    if (!event->task->coroutine || event->task->pid != sequence->task.pid)
        end_sequence(sequence);
    sequence->is_vacant = false;
    if (!sequence->id)
        describe_thread(view, sequence, event->task);
    view->first_ns = min_u64(view->first_ns, export_ns(view->trace, event->time));
}

static void add_loss(struct perfetto_view *view, const struct event *event)
{
    char name[64];
    snprintf(name, sizeof name, "%" PRIu64 " records lost", event->lost);
    for (size_t i = 0; event->time == UINT64_MAX && i < view->threads.capacity; i++)
        view->last_ns = max_u64(view->last_ns, view->threads.items[i].ns);
    add_on_own_stack(view, &view->global, ON_LOSSES,
                     event->time == UINT64_MAX ? view->last_ns : export_ns(view->trace, event->time),
                     TYPE_INSTANT, name, 0);
}

static void take(struct sink *sink, const struct event *event)
{
    struct perfetto_view *view = (struct perfetto_view *)sink;
    if (UNLIKELY(event->kind == EVENT_LOST || event->kind == EVENT_THREAD_END)) {
        event->kind == EVENT_LOST ? add_loss(view, event) : end_thread(view, event->task);
        return;
    }
    struct sequence *sequence = ARRAY_AT(view->threads, event->task->index);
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
    sink->done = view->output->failure;
}

static void judge_size(const struct perfetto_view *view, struct export *export)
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
    struct perfetto_view view = {.sink.take = take,
                                 .trace = export->trace,
                                 .output = export->output,
                                 .from = narrowing_range(export->narrowing).from,
                                 .first_ns = UINT64_MAX};
    start_sequence(&view, &view.global);
    struct mark mark =
        mark_of(FIGURE_SELF, narrowing_replay(export->narrowing, &view.sink, export->progress));
    if (mark.quality && view.first_ns <= view.last_ns) {
        add_on_own_stack(&view, &view.global, ON_QUALITY, view.first_ns, TYPE_BEGIN, mark_text(mark).text, 0);
        add_on_own_stack(&view, &view.global, ON_QUALITY, view.last_ns, TYPE_END, NULL, 0);
    }
    judge_size(&view, export);
    for (size_t i = 0; i < view.threads.capacity; i++)
        end_sequence(&view.threads.items[i]);
    id_map_deinit(&view.processes);
    id_map_deinit(&view.marker_tracks);
    free(view.threads.items);
    return 0;
}
