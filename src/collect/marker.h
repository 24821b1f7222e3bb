/* trace_marker: text that someone outside the traced programs puts into the trace. */
#pragma once

#include "shm/live_instance.h"

/* Under the trail's lock. It is recorded as thread `tid`'s. Text too long for a record goes on in the next.
 */
int marker_write(struct live_instance *instance, uint32_t tid, struct span text, struct error *error);
