#include "base/name_table.h"

#include <string.h>

void name_table_deinit(struct name_table *table)
{
    for (size_t i = 0; i < table->names.count; i++)
        free(table->names.items[i]);
    free(table->names.items);
    id_map_deinit(&table->by_hash);
}

/* Leaves in `hash` where the name is, or where it would go. */
static const struct id_map_cell *find(const struct name_table *table, struct span name, uint32_t *hash)
{
    *hash = (uint32_t)hash_bytes(HASH_SEED, name.start, name.length) | 1;
    for (const struct id_map_cell *cell; (cell = id_map_find(&table->by_hash, *hash)); *hash += 2)
        if (span_is(name, table->names.items[cell->value]))
            return cell;
    return NULL;
}

bool name_table_has(const struct name_table *table, struct span name)
{
    uint32_t hash;
    return find(table, name, &hash);
}

uint32_t name_table_number(struct name_table *table, struct span name)
{
    uint32_t hash;
    const struct id_map_cell *cell = find(table, name, &hash);
    if (cell)
        return cell->value;
    id_map_add(&table->by_hash, hash, (uint32_t)table->names.count);
    ARRAY_PUSH(table->names, memcpy(allocate_zeroed(name.length + 1, 1), name.start, name.length));
    return (uint32_t)table->names.count - 1;
}
