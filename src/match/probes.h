/* Checks the probes that the settings define against the functions and events that a catalog has. */
#pragma once

#include "base/error.h"
#include "event/probe/definition.h"
#include "read/caveats.h"

/* Adds the events of the probes that the top instance defines now, and hides those of removed probes. */
void probes_add_events(struct symbols *symbols, const struct settings *top);

/* Fails with the likely cause if the catalog has no function that `target` selects. */
int probes_check_function(struct symbols *symbols, struct probe_target target, struct error *error);

/* Reports each probe whose function the catalog does not have. */
void probes_say_unmatched(struct symbols *symbols, const struct settings *top, caveat_callback *say);

/* The USDT event that the target names, or NULL. */
const struct event_format *probes_find_usdt(const struct symbols *symbols, struct probe_target target);
