/* Defines and removes probes. The file dynamic_events and the flag --probe use this. */
#pragma once

#include "control/control.h"
#include "event/probe/definition.h"

#define PROBE_EVENT_BYTES (2 * (size_t)PROBE_NAME_BYTES)

/* Defines the probe of one line. `event` receives its SYSTEM:NAME. */
int probes_define(struct control *control, struct span line, char event[PROBE_EVENT_BYTES],
                  struct error *error);
/*
 * The first of `words` is [GROUP/]EVENT, GROUP/, or empty for all. Any others must follow that name in a
 * probe's normal form. If one of those probes is in use, nothing is removed, and the result is -EBUSY.
 */
int probes_remove(struct control *control, struct span words, struct error *error);
