/*
 * The detached ftrail processes that record from outside. hwlat's keeps its first settings, and a change
 * replaces it. The collector follows changes, so that it misses nothing.
 */
#pragma once

#include "control/control.h"

const char *source_name(enum source_kind kind);

/* Refuses what would keep them from starting. */
int sources_check(const struct settings *settings, struct error *error);

/*
 * Makes them follow the stored settings: starts those that are needed, or have died, and ends the others.
 * What is only left out goes to `warning`, which is otherwise empty.
 */
int sources_update(struct live_instance *instance, struct error *warning, struct error *error);

/* Both return once they have ended. */
void source_stop(struct live_instance *instance, enum source_kind kind);
void sources_stop(struct live_instance *instance);

/* Its pid, or 0 if it does not run. */
uint32_t source_pid(const struct live_trail *live, unsigned index, enum source_kind kind);

/* What "ftrail SOURCE_FLAG KIND NAME INDEX" does. The caller's process returns at once, and a child stays. */
#define SOURCE_FLAG "--source"
int source_serve(const char *kind, const char *name, unsigned index, struct error *error);
