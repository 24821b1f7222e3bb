/* The columns of --lines. */
#pragma once

#include "views/tables/table.h"

/*
 * Adds the file and line of each row's function or call site, if the trace is to show lines. Call it once the
 * unwanted rows are gone, and before table_present_names().
 */
void table_add_sources(struct table *table, struct symbols *symbols);
