/* Chooses the instructions at a function's start that must make room for a jump. */
#include "arch/x86_64/elf/opening.h"
#include "elf/functions.h"

void opening_read(const struct decoder *decoder, struct cursor code, uint64_t address, size_t size,
                  struct opening *opening)
{
    opening->address = address;
    opening->count = 0;
    size_t offset = opening->offsets[0] = 0;
    for (struct instruction *item = opening->items;
         offset < size && decode(decoder, code, address + offset, item); item++) {
        cursor_take(&code, item->length);
        opening->offsets[++opening->count] = (uint8_t)(offset += item->length);
    }
}

size_t opening_index_at(const struct opening *opening, size_t count, uint64_t address)
{
    size_t index = 0;
    while (index < count && opening->address + opening->offsets[index] != address)
        index++;
    return index;
}

bool opening_jumps_within(const struct opening *opening, size_t index, size_t count)
{
    const struct instruction *item = &opening->items[index];
    return item->flow != FLOW_CALL && item->target - opening->address < opening->offsets[count];
}

bool opening_is_dead(const struct opening *opening, size_t index, size_t count)
{
    for (size_t other = 0; other < count; other++)
        if (opening->items[other].flow != FLOW_CALL &&
            opening->items[other].target == opening->address + opening->offsets[index])
            return false;
    return index &&
           (flow_stops(opening->items[index - 1].flow) || opening_is_dead(opening, index - 1, count));
}

/* The copy of a call pushes its return address before it reads the operand. */
bool relocation_accepts(const struct instruction *instruction)
{
    return instruction->flow != FLOW_FIXED &&
           !(instruction->flow == FLOW_INDIRECT_CALL && instruction->stack_register == DWARF_STACK_POINTER);
}

static enum obstacle check(const struct opening *opening, size_t index, size_t count, size_t own_bytes)
{
    const struct instruction *item = &opening->items[index];
    if (item->flow != FLOW_PADDING &&
        (opening->offsets[index] >= own_bytes || opening_is_dead(opening, index, count)))
        return OBSTACLE_TOO_SHORT;
    if (flow_is_call(item->flow) && index + 1 < count)
        return OBSTACLE_EARLY_RETURN_ADDRESS;
    if (!relocation_accepts(item))
        return OBSTACLE_FIXED_INSTRUCTION;
    if (opening_jumps_within(opening, index, count) &&
        opening_index_at(opening, count, item->target) == count)
        return OBSTACLE_ENTERED_EARLY;
    return OBSTACLE_NONE;
}

size_t relocation_measure(const struct decoder *decoder, struct function *function, struct cursor code)
{
    struct opening opening;
    opening_read(decoder, code, function->address + function->site_offset, RELOCATION_WINDOW_BYTES, &opening);
    size_t own_bytes = function->size - function->site_offset;
    size_t count = 0;
    while (count < opening.count && opening.offsets[count] < JUMP_BYTES)
        count++;
    function->obstacle = opening.offsets[count] < JUMP_BYTES ? OBSTACLE_TOO_SHORT : OBSTACLE_NONE;
    for (size_t index = count; index < opening.count && opening.offsets[index] < own_bytes; index++) {
        if (index >= count && opening_jumps_within(&opening, index, count)) {
            count = index + 1;
            index = 0;
        }
    }
    for (size_t index = 0; index < count && !function->obstacle; index++)
        function->obstacle = check(&opening, index, count, own_bytes);
    if (function->obstacle == OBSTACLE_EARLY_RETURN_ADDRESS && opening.offsets[count - 1] >= JUMP_BYTES)
        function->obstacle = OBSTACLE_ENTERED_EARLY;
    return function->obstacle ? 0 : opening.offsets[count];
}
