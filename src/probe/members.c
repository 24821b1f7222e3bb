/*
 * A struct's own members come first, and then those of the structs within it, a level at a time. No pointer
 * is followed, except to a string, so that one system call can usually copy them all.
 */
#include "probe/members.h"

#include "probe/code/class_copying.h"
#include "probe/sequences.h"

#include <ctype.h>
#include <dwarf.h>

#define MOST_LEVELS 3
/* Each string is one more place to copy. */
#define MOST_STRINGS 4
/* A longer array of characters is a buffer, and seldom a name. */
#define MOST_CHARACTERS 256

struct member_choice {
    struct value_spelling *spelling;
    const char *name;
    const char *list;
    size_t most;
    size_t strings;
};

static bool has_members(Dwarf_Die *type)
{
    return is_aggregate(type) && dwarf_tag(type) != DW_TAG_union_type &&
           !dwarf_hasattr(type, DW_AT_declaration) && !sequence_of(type, &(struct sequence){0});
}

bool leads_to_members(Dwarf_Die *type)
{
    Dwarf_Die target;
    return type->addr &&
           (is_pointer(type) ? type_of(type, &target) && has_members(&target) : has_members(type));
}

/* Such names are reserved for the insides of the standard library. */
static bool is_reserved(const char *name)
{
    return name[0] == '_' && (name[1] == '_' || isupper((unsigned char)name[1]));
}

static bool is_string(Dwarf_Die *type)
{
    struct sequence sequence;
    Dwarf_Die item;
    if (sequence_of(type, &sequence))
        return sequence.is_text;
    bool is_short_array =
        dwarf_tag(type) == DW_TAG_array_type && size_of(type) > 1 && size_of(type) <= MOST_CHARACTERS;
    return (is_short_array || dwarf_tag(type) == DW_TAG_pointer_type) && type_of(type, &item) &&
           is_plain_char(&item);
}

/* Of a slice, the last fetch is its length, and only that is taken. */
static void take_member(struct member_choice *choice, struct operand member, const char *suffix)
{
    bool is_text = is_string(&member.type);
    bool is_wanted = is_text ? choice->strings < MOST_STRINGS
                             : (is_scalar(&member.type) && !is_pointer(&member.type)) ||
                                   sequence_of(&member.type, &(struct sequence){0});
    struct value_spelling *spelling = choice->spelling;
    struct value_spelling own = {spelling->callee, .is_return = spelling->is_return};
    if (is_wanted && !spell_value(&own, member, span_of(""))) {
        const struct spelt_fetch *last = &own.fetches.items[own.fetches.count - 1];
        ARRAY_PUSH(spelling->fetches,
                   (struct spelt_fetch){string_format("%s%s", suffix, last->suffix), string_copy(last->text),
                                        .may_be_stale = last->may_be_stale});
        if (spelling_fits(spelling, choice->name, choice->list))
            choice->strings += is_text;
        else
            spelling_truncate(spelling, spelling->fetches.count - 1);
    }
    spelling_deinit(&own);
}

/* Takes the members that lie `level` structs down. Those of a base class count as the class's own. */
static void take_level(struct member_choice *choice, struct operand value, const char *prefix, unsigned level,
                       unsigned depth)
{
    Dwarf_Die member;
    Dwarf_Die inner;
    FOR_EACH_CHILD (member, &value.type) {
        struct operand part = value;
        const char *name = dwarf_diename(&member) ? member_name(dwarf_diename(&member)) : NULL;
        if (choice->spelling->fetches.count >= choice->most)
            return;
        if (!is_class_part(&member, &inner) || dwarf_hasattr(&member, DW_AT_artificial) ||
            (name && is_reserved(name)) || !operand_enter(&part, &member, inner))
            continue;
        AUTO_FREE char *own = string_format("%s%s", prefix, name ? name : "");
        AUTO_FREE char *deeper = string_format("%s%s", own, name ? "." : "");
        if (!has_members(&inner) && name && !level)
            take_member(choice, part, own);
        else if (has_members(&inner) && (level || !name) && depth < MOST_NESTING)
            take_level(choice, part, deeper, level - (name != NULL), depth + 1);
    }
}

void spell_members(struct value_spelling *spelling, struct operand value, const char *name, const char *list,
                   size_t most)
{
    struct member_choice choice = {spelling, name, list, .most = most};
    bool has_arrow = is_pointer(&value.type) && !is_reference(&value.type) && !is_in_rust(&value.type);
    if (is_pointer(&value.type)) {
        operand_dereference(&value);
        type_of(&value.type, &value.type);
    }
    for (unsigned level = 0; level < MOST_LEVELS; level++)
        take_level(&choice, value, has_arrow ? "->" : ".", level, 0);
}
