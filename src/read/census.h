/* Counts a trace's records without replaying them. */
#pragma once

#include "read/trace.h"

struct census {
    uint64_t records;
    uint64_t bytes;  /* in the rings, without sync records */
    uint64_t oldest; /* a time; 0 if there is no record */
};

/* Counts the records that are not hidden (see trace_hides()). `cpu` may be ALL_CPUS. */
struct census census_of(struct trace *trace, uint32_t cpu);

/* Visits every sync record, stream by stream. */
void census_visit_runs(struct trace *trace, void (*visit)(void *context, const struct sync_payload *sync),
                       void *context);
