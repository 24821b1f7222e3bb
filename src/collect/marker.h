/* trace_marker: text that someone outside the traced programs puts into the trace. */
#pragma once

#include "event/format_builder.h"
#include "shm/live_instance.h"

/*
 * Records `text` as an event of thread `tid`. Text that is too long for one record is split over several. The
 * caller holds the trail's lock.
 */
int marker_write(struct live_instance *instance, uint32_t tid, struct span text, struct error *error);

/* The format of MARKER_EVENT, which lies in `buffer`. */
struct event_format marker_trigger_format(struct format_buffer *buffer);
