/* The detached ftrail process in which the tracer hwlat runs. It keeps its first settings; a change replaces
 * it. */
#pragma once

#include "trail/live_instance.h"

/* Refuses what would keep it from starting. */
int source_check(const struct settings *settings, struct error *error);
/* For the stored settings. */
int source_start(struct live_instance *instance, struct error *error);
/* Returns once it has ended. */
void source_stop(struct live_instance *instance);
/* Its pid, or 0 if it does not run. */
uint32_t source_pid(const struct live_trail *live, unsigned index);

/* What "ftrail hwlat SOURCE_FLAG NAME INDEX" does. The caller's process returns at once, and a child stays.
 */
#define SOURCE_FLAG "--for-trail"
int source_serve(const char *name, unsigned index, struct error *error);
