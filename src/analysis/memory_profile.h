/* Allocations, and what was never freed, for each call site of kmem:kmalloc. */
#pragma once

#include "read/narrow.h"
#include "views/tables/table.h"

/* Most bytes first, after a row for all if `with_total`. Fails if the trace lacks the event. */
int tabulate_memory(struct trace *trace, struct narrowing *narrowing, progress_callback *progress,
                    bool with_total, struct table *table, struct error *error);
