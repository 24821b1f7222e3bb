#include "runtime/patch/code_ranges.h"

#include "runtime/core/heap.h"

#include <errno.h>

int code_ranges_add(struct code_ranges *ranges, uintptr_t start, size_t size, const void *data)
{
    struct code_range *range = ranges->first;
    while (range && range->size)
        range = range->next;
    if (!range && (range = heap_take(sizeof *range))) {
        range->next = ranges->first;
        STORE_RELEASE(ranges->first, range);
    }
    if (!range)
        return -ENOMEM;
    STORE(range->start, start);
    STORE(range->data, data);
    STORE_RELEASE(range->size, size);
    return 0;
}

void code_ranges_remove(struct code_ranges *ranges, uintptr_t start)
{
    for (struct code_range *range = ranges->first; range; range = range->next)
        if (range->start == start)
            STORE_RELEASE(range->size, 0);
}

const struct code_range *code_ranges_find(const struct code_ranges *ranges, uintptr_t address)
{
    for (const struct code_range *range = LOAD_ACQUIRE(ranges->first); range; range = range->next) {
        size_t size = LOAD_ACQUIRE(range->size);
        if (address - LOAD(range->start) < size)
            return range;
    }
    return NULL;
}
