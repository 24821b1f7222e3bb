#include "runtime/patch/unwinding.h"

#include "runtime/heap.h"

/* Readers take no lock, so an entry is never freed. One with no size is free to be used again. */
struct code_range {
    struct code_range *next;
    const uint8_t *start;
    size_t size;
    const void *index;
};

static struct code_range *ranges;

void unwinding_add(const uint8_t *code, size_t size, const void *index)
{
    struct code_range *range = ranges;
    while (range && range->size)
        range = range->next;
    if (!range && (range = heap_take(sizeof *range))) {
        range->next = ranges;
        STORE_RELEASE(ranges, range);
    }
    if (!range)
        return;
    STORE(range->start, code);
    STORE(range->index, index);
    STORE_RELEASE(range->size, size);
}

void unwinding_remove(const uint8_t *code)
{
    for (struct code_range *range = ranges; range; range = range->next)
        if (range->start == code)
            STORE_RELEASE(range->size, 0);
}

bool unwinding_is_needed(void)
{
    return ranges != NULL;
}

static const struct code_range *range_holding(uintptr_t address)
{
    for (const struct code_range *range = LOAD_ACQUIRE(ranges); range; range = range->next) {
        size_t size = LOAD_ACQUIRE(range->size);
        if (address - (uintptr_t)LOAD(range->start) < size)
            return range;
    }
    return NULL;
}

bool unwinding_covers(uintptr_t address)
{
    return range_holding(address) != NULL;
}

int unwinding_find_object(void *address, struct dl_find_object *found)
{
    if (_dl_find_object(address, found) == 0)
        return 0;
    const struct code_range *range = range_holding((uintptr_t)address);
    if (!range)
        return -1;
    found->dlfo_flags = 0;
    found->dlfo_map_start = (void *)range->start;
    found->dlfo_map_end = (void *)(range->start + range->size);
    found->dlfo_link_map = NULL;
    found->dlfo_eh_frame = (void *)range->index;
    return 0;
}
