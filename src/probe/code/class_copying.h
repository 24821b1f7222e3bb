/* How a C++ value is copied, which decides in every ABI whether it is passed by reference. */
#pragma once

#include "probe/site.h"

/* A class that cannot be copied as bytes goes by reference. The greatest value among its parts decides. */
enum copying {
    COPIED_AS_BYTES,
    COPYING_UNKNOWN,
    COPIED_BY_CODE,
};

enum copying class_copying(Dwarf_Die *type);

/* Whether `entry` is a base class or a member that lies in its class's objects; and if so, its type. */
bool is_class_part(Dwarf_Die *entry, Dwarf_Die *type);
