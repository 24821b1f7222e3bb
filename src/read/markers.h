/* The spans and counters of an imported log. They come as events, which the text views print as any other. */
#pragma once

#include "read/event.h"
#include "read/symbols.h"

/* False if the event is no marker. */
bool marker_of(const struct symbols *symbols, const struct event *event, struct marker_payload *marker);

static inline bool marker_is_counter(const struct marker_payload *marker)
{
    return marker->kind == MARKER_COUNTER || marker->kind == MARKER_REAL_COUNTER;
}

/*
 * Gives the whole span as an EVENT_CALL of its name. A span has two markers, and only one of them gives it:
 * the beginning, or the end if the span began before `from`. Returns false for the other, and for a counter.
 */
bool marker_span(const struct marker_payload *marker, const struct event *event, uint64_t from,
                 struct event *span);
