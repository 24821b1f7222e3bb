#include "probe/operand.h"

#include "probe/code/class_copying.h"
#include "probe/sequences.h"

#include <dwarf.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define WORD_BYTES sizeof(uint64_t)
#define NOT_KEPT "This is on the stack, and is not kept for the return; probe the entry"

static void name_result_register(struct operand *value, struct placement place)
{
    static const char *const names[DWARF_REGISTERS] = {REGISTER_NAMES};
    if (place.passing == PASSED_IN_VECTOR)
        snprintf(value->base, sizeof value->base, "%%" VECTOR_REGISTER_NAME "%" PRIu64, place.number);
    else
        snprintf(value->base, sizeof value->base, "%%%s",
                 names[place.number ? SECOND_RESULT_REGISTER : RESULT_REGISTER]);
}

/* The value has `bytes`, and starts `skipped` bytes into that place. */
static const char *start_at(struct operand *value, struct placement place, uint64_t skipped, uint64_t bytes)
{
    bool is_on_stack = place.passing == PASSED_ON_STACK;
    uint64_t number = place.number + 1;
    value->offset = 0;
    if (is_on_stack && !value->is_at_return) {
        snprintf(value->base, sizeof value->base, "$stack");
        value->offset = (int64_t)(place.number + skipped);
        value->is_in_memory = true;
        return NULL;
    }
    /* The function may overwrite its arguments on the stack, so a return reads copies of them. */
    if (is_on_stack) {
        uint64_t offset = place.number + skipped - CALL_PUSHED_BYTES;
        number = ARGUMENT_REGISTER_COUNT + 1 + offset / WORD_BYTES;
        skipped = offset % WORD_BYTES;
        if (offset / WORD_BYTES >= FETCH_KEPT_STACK_WORDS || skipped + bytes > WORD_BYTES)
            return NOT_KEPT;
    }
    if (value->is_result)
        name_result_register(value, place);
    else
        snprintf(value->base, sizeof value->base, "$%s%" PRIu64,
                 place.passing == PASSED_IN_VECTOR ? "farg" : "arg", number);
    /* $argN with no shift is not taken for a real. */
    if (skipped || (is_real(&value->type) && place.passing == PASSED_IN_REGISTER))
        sprintf(value->base + strlen(value->base), ">>%" PRIu64, skipped * 8);
    return NULL;
}

const char *operand_of_parameter(const struct parameter *parameter, bool is_at_return, struct operand *value)
{
    struct placement placement = parameter->placement;
    if (!placement.passing && !parameter->pieces.count)
        return NO_SURE_PLACE;
    value->type = parameter->type;
    value->is_at_return = is_at_return;
    bool is_whole_struct = is_aggregate(&value->type) && !placement.is_indirect;
    const char *reason = placement.passing ? start_at(value, placement, 0, 1) : NULL;
    if (reason)
        return reason;
    value->sure_reads = parameter->is_in_frame ? FETCH_MAX_STEPS : value->is_in_memory && !is_whole_struct;
    if (placement.is_indirect)
        operand_dereference(value);
    value->is_in_pieces = is_whole_struct && !value->is_in_memory;
    value->pieces = parameter->pieces;
    value->length = parameter->has_length ? parameter + 1 : NULL;
    value->is_on_stack = is_whole_struct && placement.passing == PASSED_ON_STACK;
    return NULL;
}

const char *operand_of_result(struct callee *callee, struct operand *value)
{
    struct parameter result;
    if (!result_locate(callee, &result))
        return "This function returns 'void' type";
    value->type = result.type;
    value->is_result = value->is_at_return = true;
    value->is_in_memory = result.placement.is_indirect;
    value->is_in_pieces = is_aggregate(&result.type) && !value->is_in_memory;
    value->pieces = result.pieces;
    /* The function has written its result, and the text that belongs to it. */
    struct sequence sequence;
    bool owns_items = sequence_of(&result.type, &sequence) && sequence.is_owner;
    value->sure_reads = result.placement.is_indirect ? 1 + owns_items : 0;
    if (result.placement.passing == PASSED_IN_VECTOR)
        name_result_register(value, result.placement);
    else
        snprintf(value->base, sizeof value->base, result.is_only_at_entry ? "$arg1" : "$retval");
    if (!is_word(&result.type) && !is_real(&result.type) && !is_aggregate(&result.type))
        return why_not_fetched(&result.type);
    if (!result.placement.passing)
        return "The compiler has left no sure place for the result, and may have dropped it; "
               "%" RESULT_REGISTER_NAME " is the register";
    return NULL;
}

const char *operand_settle(struct operand *value, uint64_t bytes)
{
    if (!value->is_in_pieces)
        return NULL;
    uint64_t first = (uint64_t)value->offset + value->bit_offset / 8;
    if (value->bit_count)
        bytes = (value->bit_offset % 8 + value->bit_count + 7) / 8;
    for (const struct piece *piece = value->pieces.items; piece < value->pieces.items + value->pieces.count;
         piece++) {
        if (first < piece->offset || !range_fits(first - piece->offset, bytes, piece->bytes))
            continue;
        value->is_in_pieces = false;
        value->bit_offset %= 8;
        return start_at(value, piece->place, piece->skipped + first - piece->offset, bytes);
    }
    return "The compiler has left no sure place for this member";
}

void operand_load(struct operand *value)
{
    AUTO_FREE char *base = string_copy(value->base);
    if (value->is_in_memory && *base == '@' && !strpbrk(base, "+-"))
        snprintf(value->base, sizeof value->base, "%s%+" PRId64, base, value->offset);
    else if (value->is_in_memory)
        snprintf(value->base, sizeof value->base, "%+" PRId64 "(%s)", value->offset, base);
    value->is_in_memory = false;
    value->offset = 0;
}

void operand_dereference(struct operand *value)
{
    operand_load(value);
    value->is_in_memory = true;
}

void operand_follow_reference(struct operand *value)
{
    Dwarf_Die inner;
    if (!is_reference(&value->type) || !type_of(&value->type, &inner) || is_aggregate(&inner))
        return;
    operand_dereference(value);
    value->type = inner;
}

bool operand_enter(struct operand *value, Dwarf_Die *member, Dwarf_Die type)
{
    uint64_t start = number_of(member, DW_AT_data_member_location,
                               dwarf_hasattr(member, DW_AT_data_member_location) ? UINT64_MAX : 0);
    if (start == UINT64_MAX)
        return false;
    uint64_t bits = size_of(&type) * 8;
    uint64_t first = start * 8 + number_of(member, DW_AT_data_bit_offset, 0);
    value->type = type;
    value->length = NULL;
    value->bit_count = bits - 1 < 64 ? number_of(member, DW_AT_bit_size, 0) : 0;
    /* Before DWARF 5, bits were counted from the top. */
    if (dwarf_hasattr(member, DW_AT_bit_offset))
        first += bits - number_of(member, DW_AT_bit_offset, 0) - value->bit_count;
    value->bit_offset = value->bit_count ? first % bits : 0;
    value->offset += (int64_t)((first - value->bit_offset) / 8);
    return true;
}

/* The member may be in a base class, or in an anonymous struct or union. Rust calls a tuple's first one __0.
 */
static bool find_member(unsigned depth, struct operand *value, char known[TEXT_BYTES])
{
    Dwarf_Die type = value->type;
    Dwarf_Die member;
    Dwarf_Die inner;
    FOR_EACH_CHILD (member, &type) {
        if (!is_class_part(&member, &inner))
            continue;
        const char *name = dwarf_diename(&member);
        if (name && (span_is(value->name, name) || span_is(value->name, member_name(name))))
            return operand_enter(value, &member, inner);
        struct operand part = *value;
        if (name) {
            text_append(known, TEXT_BYTES, ", ", member_name(name));
        } else if (depth < MOST_NESTING && operand_enter(&part, &member, inner) &&
                   find_member(depth + 1, &part, known)) {
            *value = part;
            return true;
        }
    }
    return false;
}

bool operand_take_member(struct operand *value, char known[TEXT_BYTES])
{
    return find_member(0, value, known);
}
