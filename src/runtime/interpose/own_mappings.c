#include "runtime/interpose/own_mappings.h"

#include "base/pages.h"
#include "runtime/interpose/state.h"

#define COUNT_BITS 28

static struct own_mappings *const own = &interpose_state.own_mappings;

static uint64_t pack(uintptr_t start, uintptr_t end)
{
    return start < end ? start / page_bytes() << COUNT_BITS | (end - start) / page_bytes() : 0;
}

static uintptr_t start_of(uint64_t range)
{
    return (range >> COUNT_BITS) * page_bytes();
}

static uintptr_t end_of(uint64_t range)
{
    return start_of(range) + (range & ((UINT64_C(1) << COUNT_BITS) - 1)) * page_bytes();
}

void own_mappings_add(uintptr_t start, size_t size)
{
    uint64_t range = pack(start, start + round_up(size, page_bytes()));
    for (size_t i = 0; range && i < OWN_RANGE_LIMIT; i++) {
        if (LOAD(own->ranges[i]) || !COMPARE_EXCHANGE(own->ranges[i], 0, range))
            continue;
        for (size_t old; (old = LOAD(own->used)) <= i && !COMPARE_EXCHANGE(own->used, old, i + 1);)
            continue;
        return;
    }
}

void own_mappings_remove(uintptr_t start, size_t size)
{
    uintptr_t end = start + round_up(size, page_bytes());
    for (size_t i = 0; start < end && i < LOAD(own->used); i++) {
        for (uint64_t range;
             (range = LOAD(own->ranges[i])) && start_of(range) < end && start < end_of(range);)
            if (COMPARE_EXCHANGE(own->ranges[i], range, pack(start_of(range), start)))
                own_mappings_add(end, excess_over(end_of(range), end));
    }
}

uintptr_t own_mappings_next_edge(uintptr_t address, bool *is_own)
{
    uintptr_t edge = UINTPTR_MAX;
    *is_own = false;
    for (size_t i = 0; i < LOAD(own->used); i++) {
        uint64_t range = LOAD(own->ranges[i]);
        if (start_of(range) > address) {
            edge = min_u64(edge, start_of(range));
        } else if (address < end_of(range)) {
            *is_own = true;
            return end_of(range);
        }
    }
    return edge;
}
