/* The functions' names in a table's first column. A table whose first column is anything else is left alone.
 */
#pragma once

#include "read/symbols.h"
#include "views/tables/table.h"

/* Keeps the first `most` rows whose function `glob` selects, by any of its names. `glob` may be NULL. */
void table_keep_functions(struct table *table, const struct symbols *symbols, const char *glob, size_t most);

enum name_style {
    NAMES_SHORT,       /* as short as keeps the rows apart, and as filters still take them */
    NAMES_FULL,        /* however long */
    NAMES_FOR_SCRIPTS, /* likewise; and those that share a function's code get a column, not a remark */
};

/* The last step before printing. */
void table_present_names(struct table *table, const struct symbols *symbols, enum name_style style);
