/* Finds which ids and which stretch of time a trace's records use. It reads few pieces if they have outlines.
 */
#pragma once

#include "read/trace.h"

/* Set `first_time` to UINT64_MAX, and zero the rest. */
struct trace_usage {
    uint64_t first_time;
    uint64_t last_time;
    uint32_t last_thread; /* these three are the highest ids */
    uint32_t last_image;
    uint32_t last_stack;
    struct id_map pids; /* and tids, which come from the same numbers */
};

void usage_add(struct trace_usage *usage, struct trace *trace);
