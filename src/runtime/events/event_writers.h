/* The functions that a site calls while its event is on. All of them are safe in a signal handler. */
#pragma once

#include "runtime/events/events.h"

/* Returns the cheapest writer that serves the event's listeners and filters as they are now. */
ftrail_writer *event_writer_for(const struct runtime_event *event);

/* Serves any event. */
ftrail_writer event_write_anywhere;
/* Writes to one instance, when the assembly's fast path cannot. */
void event_write_slowly(const struct ftrail_site *site, void *record, size_t size, unsigned instance);
