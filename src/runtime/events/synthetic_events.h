/* The synthetic events that this process's triggers may generate. */
#pragma once

#include "event/synthetic/generate.h"

/* Under the runtime's lock: makes an event for each definition in the settings. */
void synthetic_events_connect(void);

/* The `generate` of the runtime's struct firing_ops. It is safe in a hook. */
void synthetic_events_generate(const struct firing *firing, uint64_t key,
                               const struct synthetic_values *values);
