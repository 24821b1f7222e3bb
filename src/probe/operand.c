#include "probe/operand.h"

#include <dwarf.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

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

static void take_member(Dwarf_Die *member, uint64_t start, struct operand *value)
{
    uint64_t bits = (uint64_t)dwarf_bytesize(&value->type) * 8;
    uint64_t first =
        number_of(member, DW_AT_data_member_location, 0) * 8 + number_of(member, DW_AT_data_bit_offset, 0);
    value->bit_count = bits - 1 < 64 ? number_of(member, DW_AT_bit_size, 0) : 0;
    /* Before DWARF 5, bits were counted from the top. */
    if (dwarf_hasattr(member, DW_AT_bit_offset))
        first += bits - number_of(member, DW_AT_bit_offset, 0) - value->bit_count;
    value->bit_offset = value->bit_count ? first % bits : 0;
    value->offset += (int64_t)(start + (first - value->bit_offset) / 8);
}

/* The member may be in a base class, or in an anonymous struct or union. */
static bool find_member(Dwarf_Die type, uint64_t start, unsigned depth, struct operand *value,
                        char known[TEXT_BYTES])
{
    Dwarf_Die member;
    Dwarf_Die inner;
    FOR_EACH_CHILD (member, &type) {
        const char *name = dwarf_diename(&member);
        if ((dwarf_tag(&member) != DW_TAG_member && dwarf_tag(&member) != DW_TAG_inheritance) ||
            dwarf_hasattr(&member, DW_AT_declaration) || !type_of(&member, &inner))
            continue;
        if (name && span_is(value->name, name)) {
            value->type = inner;
            take_member(&member, start, value);
            return true;
        }
        uint64_t offset = number_of(&member, DW_AT_data_member_location,
                                    dwarf_hasattr(&member, DW_AT_data_member_location) ? UINT64_MAX : 0);
        if (name)
            text_append(known, TEXT_BYTES, ", ", name);
        else if (depth < MOST_NESTING && offset != UINT64_MAX &&
                 find_member(inner, start + offset, depth + 1, value, known))
            return true;
    }
    return false;
}

bool operand_take_member(struct operand *value, char known[TEXT_BYTES])
{
    return find_member(value->type, 0, 0, value, known);
}
