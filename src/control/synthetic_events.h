/* Defines, lists and removes synthetic events, for synthetic_events, dynamic_events and --probe. */
#pragma once

#include "control/probes.h"

#include <stdio.h>

/* Whether a line of dynamic_events defines a synthetic event. */
bool is_synthetic_line(struct span line);

/*
 * `line` is "NAME FIELD[; FIELD]...", and with `is_dynamic` has "s:" or "s:synthetic/" before that. `event`
 * receives the SYSTEM:NAME.
 */
int synthetic_events_define(struct control *control, struct span line, bool is_dynamic,
                            char event[PROBE_EVENT_BYTES], struct error *error);

/*
 * An empty name stands for all. Returns how many it has removed. If one of them is in use, none is, and the
 * result is -EBUSY.
 */
int synthetic_events_remove(struct control *control, struct span name, struct error *error);

void synthetic_events_print(const struct settings *top, const char *prefix, FILE *out);
