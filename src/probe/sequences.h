/* Knows the standard libraries' types that hold a pointer to some items: strings, their views, and slices. */
#pragma once

#include "probe/site.h"

enum sequence_layout {
    SEQUENCE_COUNTED,    /* a pointer and a count */
    SEQUENCE_TERMINATED, /* a pointer to characters that end in a NUL */
    SEQUENCE_OF_LIBCXX,  /* see LIBCXX_STRING_TYPE */
};

struct sequence {
    enum sequence_layout layout;
    uint64_t pointer_offset;
    uint64_t count_offset;
    bool is_text;
    bool is_owner;  /* it is no view: the items are its own */
    Dwarf_Die item; /* unless it is text: a number or a pointer */
};

/* Whether the type is one of those, with a layout that is known. */
bool sequence_of(Dwarf_Die *type, struct sequence *sequence);
/* That may be known even if debug information lacks its members. */
bool is_std_string(Dwarf_Die *type);
