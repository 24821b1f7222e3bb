#include "analysis/why/account.h"

#define DENSE_FAULT_NS 15000.0
#define LEAST_FAULT_NS 1000.0

static uint32_t key_of(uint32_t node, enum time_use use)
{
    return node * USE_COUNT + use + 1;
}

void account_deinit(struct account *account)
{
    free(account->cells.items);
    id_map_deinit(&account->places);
    *account = (struct account){0};
}

uint32_t account_add_cell(struct account *account, uint32_t node, enum time_use use)
{
    const struct id_map_cell *place = id_map_find(&account->places, key_of(node, use));
    if (place)
        return place->value;
    id_map_add(&account->places, key_of(node, use), (uint32_t)account->cells.count);
    ARRAY_PUSH(account->cells, (struct account_cell){.node = node, .use = use});
    return (uint32_t)account->cells.count - 1;
}

struct account_cell *account_cell(struct account *account, uint32_t node, enum time_use use)
{
    uint32_t index = account_add_cell(account, node, use);
    return &account->cells.items[index];
}

const struct account_cell *account_find(const struct account *account, uint32_t node, enum time_use use)
{
    static const struct account_cell empty;
    const struct id_map_cell *place = id_map_find(&account->places, key_of(node, use));
    return place ? &account->cells.items[place->value] : &empty;
}

double account_total(const struct account *account)
{
    double total = 0;
    for (size_t i = 0; i < account->cells.count; i++)
        total += account->cells.items[i].ns;
    return total;
}

void account_add(struct account *into, const struct account *from, double weight)
{
    for (size_t i = 0; i < from->cells.count; i++) {
        const struct account_cell *part = &from->cells.items[i];
        struct account_cell *cell = account_cell(into, part->node, part->use);
        cell->ns += weight * part->ns;
        cell->count += weight * part->count;
        if (part->longest > cell->longest) {
            cell->longest = part->longest;
            cell->call = part->call;
            cell->blame = part->blame;
        }
    }
    if (from->unplaced_ns * weight > into->unplaced_ns)
        into->unplaced_use = from->unplaced_use;
    into->unplaced_ns += weight * from->unplaced_ns;
    into->unplaced_faults += weight * from->unplaced_faults;
    into->reasons |= from->reasons;
}

double time_of_faults(double faults, double around_ns)
{
    return around_ns <= faults * DENSE_FAULT_NS ? around_ns : faults * LEAST_FAULT_NS;
}
