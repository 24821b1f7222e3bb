/* Rewrites what a probe names through debug information, such as req->len, as registers and offsets. */
#pragma once

#include "event/probe/definition.h"
#include "probe/site.h"

/*
 * Any other mistake in the line is left as it is, for probe_parse() to report. `warnings` starts as NULL, and
 * gets a line for each thing that the probe leaves out or cannot vouch for. The caller frees it, and
 * `resolved`.
 */
int probe_resolve_names(struct probe_scope scope, struct span line, char **resolved, char **warnings,
                        struct error *error);

/* Returns -EINVAL, with an error that points into the line. */
int probe_refuse(struct span line, struct probe_failure failure, struct error *error);
