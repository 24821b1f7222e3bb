/* Chooses the members that req->* stands for: the numbers and the strings of a struct. */
#pragma once

#include "probe/spelling.h"

/* One word of a probe stands for this many at most. */
#define MOST_CHOSEN_MEMBERS 24

/* Whether the type is a struct that has members to choose from, or a pointer or a reference to one. */
bool leads_to_members(Dwarf_Die *type);

/*
 * Adds up to `most` fetches, with suffixes such as "->len". It takes only those that can follow the words of
 * `list` under that name. The value's type must lead to members.
 */
void spell_members(struct value_spelling *spelling, struct operand value, const char *name, const char *list,
                   size_t most);
