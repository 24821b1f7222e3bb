/* Starts and ends spans, as their events happen. It is safe in a hook, and makes no system call. */
#pragma once

#include "runtime/events/event_writers.h"

/* `time` is the event's, on the top instance's clock. `origin` is for the records that this may generate. */
void spans_follow(const struct runtime_event *event, struct event_record record, uint64_t time,
                  struct event_origin origin);
