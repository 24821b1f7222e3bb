/*
 * Spans and counters. They come as events, which the text views print as any other. An imported log has a
 * marker at each end of a span. A span that was recorded with --span has one record, at its end.
 */
#pragma once

#include "read/event.h"
#include "read/trace.h"

/* False if the event is neither a marker nor a span's record. The latter has no `track` and no `pid`. */
bool marker_of(const struct trace *trace, const struct event *event, struct marker_payload *marker);

static inline bool marker_is_counter(const struct marker_payload *marker)
{
    return marker->kind == MARKER_COUNTER || marker->kind == MARKER_REAL_COUNTER;
}

/*
 * Gives the whole span as an EVENT_CALL of its name. An imported span has two markers, and only one of them
 * gives it: the beginning, or the end if the span began before `from`. Returns false for the other, and for a
 * counter. Spans that were not timed give an EVENT_NOT_A_CALL, which has only its `reasons`.
 */
bool marker_span(const struct marker_payload *marker, const struct event *event, uint64_t from,
                 struct event *span);

/* How much of that span counts in the selected time. */
uint64_t marker_selected_ticks(const struct marker_payload *marker, const struct event *span, uint64_t from,
                               uint64_t to);

/* The tid of the thread that started a recorded span. For any other event, that of its own thread. */
uint32_t first_thread_of(const struct trace *trace, const struct event *event);
