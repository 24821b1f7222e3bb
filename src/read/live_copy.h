/*
 * What a live instance holds at one moment, as the source of a trace. The rings are copied into memory when
 * the trace is opened, so it can be replayed any number of times while writers go on. The copy is in columns
 * (format/columns.h), which for most records take less room than the rings do, and never twice as much.
 */
#pragma once

#include "read/trace.h"
#include "shm/live_instance.h"

/* The trace does not refer to `instance` afterwards. */
void trace_open_live_copy(struct trace *trace, const struct live_instance *instance);
