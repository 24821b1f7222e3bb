/* The events that the settings define, as against those that programs have. */
#pragma once

#include "read/symbols.h"

/* Adds the events that the top instance defines now, and hides those whose definitions have been removed. */
void dynamic_events_add(struct symbols *symbols, const struct settings *top);
