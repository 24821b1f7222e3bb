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
 * The whole span, as an EVENT_CALL of its name. So that each counts once, it comes with its beginning, or
 * with its end if it began before `from`. False for the other of the two, and for a counter.
 */
bool marker_span(const struct marker_payload *marker, const struct event *event, uint64_t from,
                 struct event *span);
