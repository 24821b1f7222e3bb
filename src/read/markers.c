#include "read/markers.h"

#include "event/span/format.h"

#include <string.h>

static struct marker_payload marker_of_span(const struct trace *trace, const struct event_type *type,
                                            const struct event *event)
{
    struct marker_payload marker = {
        .kind = MARKER_MISSED_SPAN, .name = type->span_name, .track_name = type->span_name};
    if (type->format.head->flags & EVENT_IS_SPAN) {
        struct span_record record = {0};
        record_copy(event->record, &record, sizeof record);
        marker.kind = MARKER_WHOLE_SPAN;
        /* Both conversions round down, so this gives back the recorded nanoseconds where it can. */
        marker.duration = ns_to_ticks(trace->timeline.rate, record.duration_ns);
        marker.duration += timeline_duration(&trace->timeline, marker.duration) < record.duration_ns;
    }
    return marker;
}

bool marker_of(const struct trace *trace, const struct event *event, struct marker_payload *marker)
{
    const struct symbols *symbols = &trace->symbols;
    const struct event_type *type =
        event->kind == EVENT_RECORD ? symbols_event(symbols, event->function) : NULL;
    if (type && type->span_name) {
        *marker = marker_of_span(trace, type, event);
        return true;
    }
    if (!type || !(type->format.head->flags & EVENT_IS_MARKER) ||
        event->record.size < FTRAIL_COMMON_BYTES + sizeof *marker)
        return false;
    memcpy(marker, event->record.bytes + FTRAIL_COMMON_BYTES, sizeof *marker);
    return marker->kind <= MARKER_REAL_COUNTER && marker->track && marker->name < symbols->id_limit &&
           marker->track_name < symbols->id_limit;
}

bool marker_span(const struct marker_payload *marker, const struct event *event, uint64_t from,
                 struct event *span)
{
    bool is_end = marker->kind == MARKER_SPAN_END;
    uint64_t start = is_end || marker->kind == MARKER_WHOLE_SPAN ? excess_over(event->time, marker->duration)
                                                                 : event->time;
    if (marker_is_counter(marker) || (is_end && start >= from))
        return false;
    *span = (struct event){.kind = EVENT_CALL,
                           .cpu = event->cpu,
                           .function = marker->name,
                           .task = event->task,
                           .time = start,
                           .duration = min_u64(marker->duration, UINT64_MAX - start)};
    if (marker->kind == MARKER_UNENDED_SPAN) {
        span->flags = EVENT_INEXACT;
        span->reasons = REASON_PARTIAL;
    } else if (marker->kind == MARKER_MISSED_SPAN) {
        span->flags = EVENT_INEXACT | EVENT_NOT_A_CALL;
        span->reasons = REASON_UNMATCHED;
    }
    return true;
}

/* A recorded span is known only from its end, so it belongs wholly to the time in which it ends. */
uint64_t marker_selected_ticks(const struct marker_payload *marker, const struct event *span, uint64_t from,
                               uint64_t to)
{
    return marker->kind == MARKER_WHOLE_SPAN
               ? span->duration
               : excess_over(min_u64(event_end(span), to), max_u64(span->time, from));
}

uint32_t first_thread_of(const struct trace *trace, const struct event *event)
{
    const struct event_type *type =
        event->kind == EVENT_RECORD ? symbols_event(&trace->symbols, event->function) : NULL;
    struct span_record record = {.start_tid = (int32_t)event->task->tid};
    if (type && (type->format.head->flags & EVENT_IS_SPAN))
        record_copy(event->record, &record, sizeof record);
    return (uint32_t)record.start_tid;
}
