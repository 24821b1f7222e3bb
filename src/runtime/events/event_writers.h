/* What a site calls while its event is on. All of it is safe in a signal handler. */
#pragma once

#include "runtime/events/events.h"

/* The cheapest one that serves the event's listeners and filters as they are now. */
ftrail_writer *event_writer_for(const struct event *event);

/* Builds a marker's record from its arguments, and passes it to its event's writer. */
ftrail_writer event_write_marker;

/* Serves any event. The fast path in assembly falls back on event_write_slowly(). */
ftrail_writer event_write_anywhere;
ftrail_writer event_write_slowly;
