/*
 * Different recordings as one trace. Each keeps its own streams, whose records are translated as they are
 * read.
 */
#pragma once

#include "read/trace.h"

/* It takes over the parts, also when it fails. Their catalogs are in a pool (combined.h), and the trace's is
 * not. */
int trace_open_merged(struct trace *trace, struct trace **parts, size_t count, struct error *error);
