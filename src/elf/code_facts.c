#include "elf/code_facts.h"

#include "arch/relocation.h"

_Static_assert(RELOCATION_WINDOW_BYTES <= 8 * sizeof((struct function_facts *)NULL)->near_targets,
               "each near target has a bit");

struct cursor code_from(const struct code_facts *code, const struct function *function, uint64_t address)
{
    struct cursor bytes = elf_bytes_at(code->file, address, PF_X);
    bool is_last = function + 1 == code->list->items + code->list->count;
    uint64_t end = is_last ? function->address + round_up(function->size, 16) : function[1].address;
    return cursor_over(bytes.at, min_u64(cursor_left(&bytes), excess_over(end, address)));
}

bool code_has_target(const struct code_facts *code, const struct function *function, uint64_t start,
                     uint64_t end)
{
    for (uint64_t address = start; address < end; address++) {
        uint64_t offset = address - site_of(function);
        if (code_bit(code, code->marks, address) ||
            (offset < RELOCATION_WINDOW_BYTES && facts_of(code, function)->near_targets >> offset & 1))
            return true;
    }
    return false;
}

static bool keeps_frame_pointer(const struct code_facts *code, uint64_t address)
{
    struct frame_rules rules;
    return frame_rules_find(&code->tables, address, &rules) && rules.row.address.kind == RULE_IN_REGISTER &&
           rules.row.address.number == DWARF_FRAME_POINTER;
}

bool window_read(const struct code_facts *code, const struct function *function, uint64_t address,
                 struct window_instruction *read)
{
    const struct instruction *instruction = &read->instruction;
    if (!decode_effects(code->decoder, code_from(code, function, address), address, &read->instruction,
                        &read->effects))
        return false;
    bool uses_frame_pointer =
        instruction->stack_register == DWARF_FRAME_POINTER && !instruction->takes_address;
    read->is_movable = !read->effects.may_fault && relocation_accepts(instruction) &&
                       (!uses_frame_pointer || keeps_frame_pointer(code, address));
    read->is_plain =
        instruction->returns ||
        ((instruction->flow == FLOW_ON || instruction->flow == FLOW_PADDING) && !instruction->is_relative);
    return true;
}

struct window_extent window_from(const struct code_facts *code, const struct function *function,
                                 uint64_t start, size_t least)
{
    struct window_extent window = {.is_plain = true, .is_one_instruction = true};
    for (bool is_live = true; window.bytes < least;) {
        uint64_t address = start + window.bytes;
        struct window_instruction read;
        if (!window_read(code, function, address, &read))
            return (struct window_extent){0};
        enum flow flow = read.instruction.flow;
        window.is_one_instruction &= !is_live || !window.bytes;
        window.is_plain &= read.is_plain;
        window.bytes += read.instruction.length;
        bool fits =
            is_live ? read.is_movable && address - function->address < function->size : flow == FLOW_PADDING;
        /* A call returns to the instruction after it, which must therefore stay where it is. */
        if (!fits || (flow_is_call(flow) && window.bytes < least))
            return (struct window_extent){0};
        is_live &= !flow_stops(flow);
    }
    return code_has_target(code, function, start + 1, start + window.bytes) ? (struct window_extent){0}
                                                                            : window;
}

bool code_is_taken(const struct code_facts *code, uint64_t start, uint64_t end)
{
    for (uint64_t address = start; address < end; address++)
        if (code_bit(code, code->taken, address))
            return true;
    return false;
}

void code_take(const struct code_facts *code, uint64_t start, uint64_t end)
{
    for (uint64_t address = start; address < end; address++)
        set_code_bit(code, code->taken, address);
}

void code_give_back(const struct code_facts *code, uint64_t start, uint64_t end)
{
    for (uint64_t address = start; address < end && is_code(code, address); address++)
        code->taken[(address - code->start) / 8] &= ~(1U << (address - code->start) % 8);
}
