/*
 * A *late* event is one that a collector fires: the scheduler's or the kernel's, or a synthetic event that
 * one of those generates. It reaches its triggers some milliseconds after it happened, and the program has
 * gone on by then. Paired with an event of the program, it would meet an earlier or a later hit than its own,
 * and give a wrong time.
 */
#pragma once

#include "control/control.h"

bool events_are_late(struct control *control, struct span pattern);

/* Finds a hist trigger that reads a variable of another, where just one of their events is late. */
bool late_event_shares_variable(struct control *control, const char **late, const char **timely);
/* Finds a span of which an end is late. The name points into the top instance's settings. */
bool late_event_is_in_span(struct control *control, struct span *name);
