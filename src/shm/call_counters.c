#include "shm/call_counters.h"

#include "base/pages.h"
#include "shm/mapping.h"

#include <errno.h>

int call_counters_claim(const struct trail *trail, uint32_t function)
{
    uint32_t *functions = trail->header->call_counters.functions;
    if (!LOAD(functions[0]) &&
        pages_populate(trail_call_counters(trail), offsetof(struct call_counters, own)) < 0)
        return -ENOSPC;
    for (int column = 0; column < CALL_COUNTER_LIMIT; column++) {
        if (!LOAD(functions[column]))
            COMPARE_EXCHANGE(functions[column], 0, function);
        if (LOAD(functions[column]) == function)
            return column;
    }
    return -ENOSPC;
}

void call_counters_provide_row(const struct trail *trail, uint32_t row)
{
    uint8_t *has_memory = &trail->header->call_counters.has_memory[row];
    if (!LOAD(*has_memory) &&
        pages_populate(trail_call_counters(trail)->own[row], sizeof(call_counter_row)) == 0)
        STORE_RELEASE(*has_memory, true);
}

uint32_t call_counters_in_use(const struct trail *trail)
{
    uint32_t columns = 0;
    while (columns < CALL_COUNTER_LIMIT && LOAD_ACQUIRE(trail->header->call_counters.functions[columns]))
        columns++;
    return columns;
}

uint32_t call_counters_sum(const struct trail *trail, call_counter_row sums)
{
    const struct call_counter_index *index = &trail->header->call_counters;
    const struct call_counters *counters = trail_call_counters(trail);
    uint32_t columns = call_counters_in_use(trail);
    for (uint32_t column = 0; column < columns; column++)
        sums[column] = LOAD(counters->shared[column]) - LOAD(counters->cleared[column]);
    for (uint32_t row = 0; row < SHADOW_STACK_COUNT && columns; row++)
        if (LOAD_ACQUIRE(index->has_memory[row]))
            for (uint32_t column = 0; column < columns; column++)
                sums[column] += LOAD(counters->own[row][column]);
    return columns;
}

void call_counters_clear(const struct trail *trail)
{
    call_counter_row sums;
    for (uint32_t column = call_counters_sum(trail, sums); column-- > 0;)
        FETCH_ADD(trail_call_counters(trail)->cleared[column], sums[column]);
}
