/*
 * A trampoline's return address lies one byte into its origin. Usually the origin is the original of the
 * instruction at hand. But if that has only one byte, the address is also that of the next instruction, and
 * nongnu libunwind keeps one set of rules for an address, whether it is a return address or was interrupted.
 * So where the next instruction is live and has other rules, the origin is an earlier one in the window.
 */
#include "arch/x86_64/runtime/trampoline_origin.h"

#define OPCODE_FIRST_PUSH 0x50
#define OPCODE_FIRST_POP 0x58
#define OPCODE_POP_RBP 0x5d
#define OPCODE_LAST_POP 0x5f
#define OPCODE_RETURN 0xc3
#define OPCODE_LEAVE 0xc9
#define PREFIX_UPPER_REGISTER 0x41

static bool is_ambiguous(const struct trampoline_plan *plan, size_t at)
{
    uint8_t opcode = plan->original[at];
    return at + 1 >= plan->size && ((opcode >= OPCODE_FIRST_PUSH && opcode <= OPCODE_LAST_POP) ||
                                    opcode == OPCODE_LEAVE || opcode == OPCODE_RETURN);
}

/*
 * By how much the instruction lowers the stack pointer, if that is all that stands between its rules and the
 * state after it. What it has popped is still in the red zone.
 */
static int32_t growth_of(const struct decoder *decoder, const uint8_t *code, size_t length)
{
    uint8_t opcode = code[code[0] == PREFIX_UPPER_REGISTER];
    if (opcode >= OPCODE_FIRST_PUSH && opcode < OPCODE_FIRST_POP)
        return sizeof(uintptr_t);
    if (opcode >= OPCODE_FIRST_POP && opcode <= OPCODE_LAST_POP)
        return code[0] == OPCODE_POP_RBP ? STACK_CHANGE_UNKNOWN : -(int32_t)sizeof(uintptr_t);
    struct instruction item;
    struct side_effects effects;
    bool is_known = decode_effects(decoder, cursor_over(code, length), 0, &item, &effects) &&
                    !flow_stops(item.flow) && effects.stack_growth % (int32_t)sizeof(uintptr_t) == 0;
    return is_known ? effects.stack_growth : STACK_CHANGE_UNKNOWN;
}

struct unwind_origin origin_at(const struct trampoline_plan *plan, const struct decoder *decoder,
                               const struct opening *opening, size_t at)
{
    struct unwind_origin origin = {.address = plan->address + at};
    if (!is_ambiguous(plan, at))
        return origin;
    if (plan->original[at] == OPCODE_RETURN)
        return FUNCTION_ITSELF;
    size_t index = opening ? opening_index_at(opening, opening->count, origin.address) : 0;
    while (index && is_ambiguous(plan, opening->offsets[index])) {
        size_t offset = opening->offsets[--index];
        int32_t growth = growth_of(decoder, plan->original + offset, opening->items[index].length);
        if (growth == STACK_CHANGE_UNKNOWN)
            break;
        origin = (struct unwind_origin){plan->address + offset, origin.sunk + growth};
    }
    return origin;
}

bool origin_needs_opening(const struct trampoline_plan *plan)
{
    return is_ambiguous(plan, plan->size - 1) || is_ambiguous(plan, plan->size);
}
