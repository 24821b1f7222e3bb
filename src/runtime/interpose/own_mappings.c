#include "runtime/interpose/own_mappings.h"

#define RANGE_LIMIT 4096
#define COUNT_BITS 28

/* Each holds a first page and a count of pages, so that one compare-exchange changes both; 0 is free. */
static uint64_t ranges[RANGE_LIMIT];
static size_t used; /* no range lies past these */

static uint64_t pack(uintptr_t start, uintptr_t end)
{
    return start < end ? start / PAGE_BYTES << COUNT_BITS | (end - start) / PAGE_BYTES : 0;
}

static uintptr_t start_of(uint64_t range)
{
    return (range >> COUNT_BITS) * PAGE_BYTES;
}

static uintptr_t end_of(uint64_t range)
{
    return start_of(range) + (range & ((UINT64_C(1) << COUNT_BITS) - 1)) * PAGE_BYTES;
}

void own_mappings_add(uintptr_t start, size_t size)
{
    uint64_t range = pack(start, start + round_up(size, PAGE_BYTES));
    for (size_t i = 0; range && i < RANGE_LIMIT; i++) {
        if (LOAD(ranges[i]) || !COMPARE_EXCHANGE(ranges[i], 0, range))
            continue;
        for (size_t old; (old = LOAD(used)) <= i && !COMPARE_EXCHANGE(used, old, i + 1);)
            continue;
        return;
    }
}

void own_mappings_remove(uintptr_t start, size_t size)
{
    uintptr_t end = start + round_up(size, PAGE_BYTES);
    for (size_t i = 0; start < end && i < LOAD(used); i++) {
        for (uint64_t range; (range = LOAD(ranges[i])) && start_of(range) < end && start < end_of(range);)
            if (COMPARE_EXCHANGE(ranges[i], range, pack(start_of(range), start)))
                own_mappings_add(end, excess_over(end_of(range), end));
    }
}

uintptr_t own_mappings_next_edge(uintptr_t address, bool *is_own)
{
    uintptr_t edge = UINTPTR_MAX;
    *is_own = false;
    for (size_t i = 0; i < LOAD(used); i++) {
        uint64_t range = LOAD(ranges[i]);
        if (start_of(range) > address) {
            edge = min_u64(edge, start_of(range));
        } else if (address < end_of(range)) {
            *is_own = true;
            return end_of(range);
        }
    }
    return edge;
}
