#include "probe/code/class_copying.h"

#include "probe/sequences.h"
#include "probe/types.h"

#include <dwarf.h>
#include <string.h>

bool is_class_part(Dwarf_Die *entry, Dwarf_Die *type)
{
    return (dwarf_tag(entry) == DW_TAG_member || dwarf_tag(entry) == DW_TAG_inheritance) &&
           !dwarf_hasattr(entry, DW_AT_declaration) && type_of(entry, type);
}

static bool takes_its_own_class(Dwarf_Die *method, Dwarf_Die *class)
{
    Dwarf_Die child;
    Dwarf_Die type;
    FOR_EACH_CHILD (child, method)
        if (dwarf_tag(&child) == DW_TAG_formal_parameter && !dwarf_hasattr(&child, DW_AT_artificial))
            return type_of(&child, &type) && is_reference(&type) && type_of(&type, &type) &&
                   dwarf_diename(&type) && strcmp(dwarf_diename(&type), dwarf_diename(class)) == 0;
    return false;
}

static enum copying copying_by_method(Dwarf_Die *method, Dwarf_Die *class)
{
    const char *name = dwarf_diename(method);
    if (number_of(method, DW_AT_virtuality, 0))
        return COPIED_BY_CODE;
    if (!name || !dwarf_diename(class) || dwarf_hasattr(method, DW_AT_artificial) ||
        number_of(method, DW_AT_defaulted, 0) == DW_DEFAULTED_in_class)
        return COPIED_AS_BYTES;
    struct span stem = {dwarf_diename(class), strcspn(dwarf_diename(class), "<")};
    bool is_assignment = strcmp(name, "operator=") == 0;
    if (*name != '~' && !((span_is(stem, name) || is_assignment) && takes_its_own_class(method, class)))
        return COPIED_AS_BYTES;
    /* An assignment may have deleted the constructors. Only DWARF 5 is sure to say what is defaulted. */
    Dwarf_Half version = 0;
    dwarf_cu_info(method->cu, &version, NULL, NULL, NULL, NULL, NULL, NULL);
    return is_assignment || version < 5 || dwarf_hasattr(method, DW_AT_deleted) ? COPYING_UNKNOWN
                                                                                : COPIED_BY_CODE;
}

/* Clang's debug information says how a class is passed. With GCC, that must be inferred from its methods. */
static enum copying copying_of(Dwarf_Die type, unsigned depth)
{
    if (dwarf_tag(&type) == DW_TAG_array_type && !type_of(&type, &type))
        return COPYING_UNKNOWN;
    uint64_t convention = number_of(&type, DW_AT_calling_convention, 0);
    if (convention || !is_aggregate(&type))
        return convention == DW_CC_pass_by_reference ? COPIED_BY_CODE : COPIED_AS_BYTES;
    if (is_std_string(&type))
        return COPIED_BY_CODE;
    if (depth == MOST_NESTING || dwarf_hasattr(&type, DW_AT_declaration))
        return COPYING_UNKNOWN;
    enum copying copying = COPIED_AS_BYTES;
    Dwarf_Die child;
    Dwarf_Die inner;
    FOR_EACH_CHILD (child, &type) {
        if (dwarf_tag(&child) == DW_TAG_subprogram)
            copying = max_u64(copying, copying_by_method(&child, &type));
        else if (is_class_part(&child, &inner))
            copying = number_of(&child, DW_AT_virtuality, 0) ? COPIED_BY_CODE
                                                             : max_u64(copying, copying_of(inner, depth + 1));
    }
    return copying;
}

enum copying class_copying(Dwarf_Die *type)
{
    return copying_of(*type, 0);
}
