/* The durations of the chosen functions' calls: how they are spread, and which were the slowest. */
#pragma once

#include "read/narrow.h"
#include "views/tables/table.h"

/* `chosen` is by function id. */
void tabulate_histogram(struct trace *trace, struct narrowing *narrowing, const bool *chosen,
                        progress_callback *progress, struct table *table);
void tabulate_slowest(struct trace *trace, struct narrowing *narrowing, const bool *chosen, size_t count,
                      progress_callback *progress, struct table *table);
