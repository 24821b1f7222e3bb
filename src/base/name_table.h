/* Numbers distinct texts from 0, in order of their first use. A zeroed struct is empty. */
#pragma once

#include "base/id_map.h"
#include "base/memory.h"
#include "base/span.h"

struct name_table {
    ARRAY(char *) names;
    struct id_map by_hash; /* from an odd hash to a number; a collision takes the next odd hash */
};

void name_table_deinit(struct name_table *table);
/* The text must have no NUL in it. */
uint32_t name_table_number(struct name_table *table, struct span name);
bool name_table_has(const struct name_table *table, struct span name);
