/* At the end of a recording, accounts for the spans that were not timed. */
#pragma once

#include "shm/live_instance.h"

/*
 * Records the starts that are still open, and leaves a note in the catalog for each span that has missed any.
 * Call it before the instance is retired.
 */
void span_misses_publish(struct live_instance *instance);
