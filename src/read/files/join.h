/* The files of one recording as one trace, in which each record comes once. Their ids and ticks already
 * agree. */
#pragma once

#include "read/trace.h"

/* It takes over the parts, whose catalogs are in one pool (combined.h). So is the trace's. */
void trace_open_joined(struct trace *trace, struct trace **parts, size_t count);

/* What a trace's files state as their recording, or else something that serves as well. Never 0. */
uint64_t trace_recording_id(struct trace *trace);
