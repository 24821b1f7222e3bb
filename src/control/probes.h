/* Defining and removing probes: what dynamic_events and --probe come down to. */
#pragma once

#include "control/control.h"
#include "event/probe_definition.h"

#define PROBE_EVENT_BYTES (2 * (size_t)PROBE_NAME_BYTES)

/* Takes one line. `event` receives SYSTEM:NAME. */
int probes_define(struct control *control, struct span line, char event[PROBE_EVENT_BYTES],
                  struct error *error);
/* `name` is [GROUP/]EVENT or GROUP/; empty for all. A probe that is in use stays, and gives -EBUSY. */
int probes_remove(struct control *control, struct span name, struct error *error);
