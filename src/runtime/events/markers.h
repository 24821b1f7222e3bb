/* Builds the records of trace_mark() and trace_printk() from their arguments. Safe in a signal handler. */
#pragma once

#include "runtime/events/events.h"

/* Under the runtime's lock: works out from the event's fields and format how its record is built. */
void marker_plan(struct runtime_event *event, const char *printf_format);
/* Returns the function that a site calls with its arguments. It passes the record on to the event's writer.
 */
ftrail_writer *marker_writer_for(const struct runtime_event *event);
