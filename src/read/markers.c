#include "read/markers.h"

#include <string.h>

bool marker_of(const struct symbols *symbols, const struct event *event, struct marker_payload *marker)
{
    const struct event_type *type =
        event->kind == EVENT_RECORD ? symbols_event(symbols, event->function) : NULL;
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
    uint64_t start = is_end ? excess_over(event->time, marker->duration) : event->time;
    if (marker_is_counter(marker) || (is_end && start >= from))
        return false;
    bool is_unended = marker->kind == MARKER_UNENDED_SPAN;
    *span = (struct event){.kind = EVENT_CALL,
                           .flags = is_unended ? EVENT_INEXACT : 0,
                           .reasons = is_unended ? REASON_PARTIAL : 0,
                           .cpu = event->cpu,
                           .function = marker->name,
                           .task = event->task,
                           .time = start,
                           .duration = min_u64(marker->duration, UINT64_MAX - start)};
    return true;
}
