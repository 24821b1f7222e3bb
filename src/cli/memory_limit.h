/*
 * Limits the memory that reading a trace may take. Every view keeps something for each thread, open call or
 * name, and a few compressed bytes can stand for a million of those. All of them come from chunks, so one
 * check before each chunk covers every view.
 */
#pragma once

#include "read/trace.h"

/* From now on, the command exits with an error if reading `trace` takes far more memory than its size
 * explains. Fails if FTRAIL_READ_LIMIT_MB is malformed. */
int memory_limit_apply(struct trace *trace, struct error *error);
