/* Defining and removing probes: what dynamic_events and --probe come down to. */
#pragma once

#include "control/control.h"
#include "event/probe_definition.h"
#include "read/caveats.h"

#define PROBE_EVENT_BYTES (2 * (size_t)PROBE_NAME_BYTES)

/* Takes one line. `event` receives SYSTEM:NAME. */
int probes_define(struct control *control, struct span line, char event[PROBE_EVENT_BYTES],
                  struct error *error);
/* `name` is [GROUP/]EVENT or GROUP/; empty for all. A probe that is in use stays, and gives -EBUSY. */
int probes_remove(struct control *control, struct span name, struct error *error);

/* Makes the probes' events among the symbols those that the top instance's settings define now. */
void probes_add_events(struct symbols *symbols, const struct settings *top);
/* Tells of each probe whose function is none of these. */
void probes_say_unmatched(struct symbols *symbols, const struct settings *top, caveat_callback *say);
