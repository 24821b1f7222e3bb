#include "runtime/patch/unwinding.h"

#include "runtime/patch/code_ranges.h"
#include "runtime/patch/state.h"

int unwinding_add(const uint8_t *code, size_t size, const void *index)
{
    return code_ranges_add(&patch_state.unwind_ranges, (uintptr_t)code, size, index);
}

void unwinding_remove(const uint8_t *code)
{
    code_ranges_remove(&patch_state.unwind_ranges, (uintptr_t)code);
}

bool unwinding_is_needed(void)
{
    return patch_state.unwind_ranges.first != NULL;
}

bool unwinding_covers(uintptr_t address)
{
    return code_ranges_find(&patch_state.unwind_ranges, address) != NULL;
}

int unwinding_find_object(void *address, struct dl_find_object *found)
{
    if (_dl_find_object(address, found) == 0)
        return 0;
    const struct code_range *range = code_ranges_find(&patch_state.unwind_ranges, (uintptr_t)address);
    if (!range)
        return -1;
    found->dlfo_flags = 0;
    found->dlfo_map_start = (void *)range->start;
    found->dlfo_map_end = (void *)(range->start + range->size);
    found->dlfo_link_map = NULL;
    found->dlfo_eh_frame = (void *)range->data;
    return 0;
}
