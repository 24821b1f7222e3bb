/* Selects a table's rows by the functions in its first column, and shortens or expands their names. */
#pragma once

#include "read/symbols.h"
#include "views/tables/table.h"

bool table_names_functions(const struct table *table);

/* Keeps the first `most` rows whose function `glob` selects, by any of its names. `glob` may be NULL. */
void table_keep_functions(struct table *table, const struct symbols *symbols, const char *glob, size_t most);

enum name_style {
    NAMES_SHORT,       /* shortened, as long as the rows stay distinct and filters still accept the names */
    NAMES_FULL,        /* in full, however long */
    NAMES_FOR_SCRIPTS, /* in full, and functions that share code are listed in a column of their own */
};

/* Call this last before printing. It does nothing if the first column does not name functions. */
void table_present_names(struct table *table, const struct symbols *symbols, enum name_style style);
