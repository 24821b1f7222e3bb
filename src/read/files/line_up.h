/* Places several recordings on one scale of time, by the wall clock, and keeps their ids apart. */
#pragma once

#include "read/files/translation.h"
#include "read/files/usage.h"

struct merged_part {
    struct trace *trace;
    struct trace_usage usage;
    int64_t to_unix_ns; /* at its first record */
    uint64_t start_ns;  /* on the wall clock */
    struct translation translation;
};

/*
 * Sorts the parts by their start, and fills in all but the modules and events of their translations. `tick`
 * is the length of the merged trace's tick, as in struct tick_rate. Its nanoseconds are those of the first
 * part.
 */
int line_up(struct merged_part *parts, size_t count, uint64_t *tick, struct error *error);
void merged_part_deinit(struct merged_part *part);
