/* Makes, maps and frees the tables of a live trail's spans. For the tools. */
#pragma once

#include "shm/live.h"

/* Gives a table to each span that lacks one. On failure, live_spans_free() undoes what it has done. */
int live_spans_create(struct live_trail *live, struct settings *settings, struct error *error);
/* Frees the tables that `settings` has, and `kept` has not. */
void live_spans_free(struct live_trail *live, const struct settings *settings, const struct settings *kept);

/* Returns false if there is no such table. */
bool live_span_map(struct live_trail *live, struct span_place place, struct span_table *table);
void live_span_unmap(struct span_table *table, struct span_place place);
