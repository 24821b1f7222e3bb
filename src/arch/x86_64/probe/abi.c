#include "arch/x86_64/probe/abi.h"

#include "arch/x86_64/registers.h"
#include "probe/types.h"

#include <dwarf.h>
#include <string.h>

#define WORD_BYTES sizeof(uint64_t)
#define BOTH_WORDS 3

/* What a value needs. Each is a mask of its two words. */
struct demand {
    unsigned integers;
    unsigned vectors;
    bool is_in_memory;
    bool is_unknown;
};

/* A C++ class that cannot be copied as bytes goes by reference. The greatest among its parts decides. */
enum copying {
    COPIED_AS_BYTES,
    COPYING_UNKNOWN,
    COPIED_BY_CODE,
};

static bool is_part(Dwarf_Die *entry, Dwarf_Die *type)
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

/* Clang says which it is. For GCC it follows from the methods. */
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
        else if (is_part(&child, &inner))
            copying = number_of(&child, DW_AT_virtuality, 0) ? COPIED_BY_CODE
                                                             : max_u64(copying, copying_of(inner, depth + 1));
    }
    return copying;
}

static void classify_scalar(Dwarf_Die *type, uint64_t offset, struct demand *demand)
{
    uint64_t size = size_of(type);
    uint64_t encoding = number_of(type, DW_AT_encoding, 0);
    bool is_real = encoding == DW_ATE_float || encoding == DW_ATE_decimal_float;
    if (!size || (is_real && size > WORD_BYTES) || encoding >= DW_ATE_lo_user ||
        dwarf_tag(type) == DW_TAG_ptr_to_member_type) {
        demand->is_unknown = true;
        return;
    }
    *(is_real || encoding == DW_ATE_complex_float ? &demand->vectors : &demand->integers) |=
        1U << offset / WORD_BYTES | 1U << (offset + size - 1) / WORD_BYTES;
    demand->is_in_memory |= offset % min_u64(size, WORD_BYTES) != 0 && encoding != DW_ATE_complex_float;
}

static void classify(Dwarf_Die *type, uint64_t offset, unsigned depth, struct demand *demand)
{
    uint64_t size = size_of(type);
    Dwarf_Die child;
    Dwarf_Die inner;
    if (depth == MOST_NESTING || dwarf_hasattr(type, DW_AT_GNU_vector) ||
        !range_fits(offset, size, 2 * WORD_BYTES)) {
        demand->is_unknown = true;
    } else if (is_aggregate(type)) {
        FOR_EACH_CHILD (child, type)
            if (is_part(&child, &inner))
                classify(&inner,
                         offset + number_of(&child, DW_AT_data_member_location,
                                            number_of(&child, DW_AT_data_bit_offset, 0) / 8 /
                                                max_u64(size_of(&inner), 1) * size_of(&inner)),
                         depth + 1, demand);
    } else if (dwarf_tag(type) == DW_TAG_array_type) {
        for (uint64_t at = 0; at < size && type_of(type, &inner); at += max_u64(size_of(&inner), 1))
            classify(&inner, offset + at, depth + 1, demand);
    } else {
        classify_scalar(type, offset, demand);
    }
}

static bool is_long_double(Dwarf_Die *type)
{
    return dwarf_tag(type) == DW_TAG_base_type && dwarf_diename(type) &&
           strcmp(dwarf_diename(type), "long double") == 0 && size_of(type) == 2 * WORD_BYTES;
}

/* The most that it may need. Debug information does not say whether a struct is packed. */
static uint64_t alignment_of(Dwarf_Die type, unsigned depth)
{
    Dwarf_Die child;
    Dwarf_Die inner;
    uint64_t alignment = number_of(&type, DW_AT_alignment, WORD_BYTES);
    if (dwarf_hasattr(&type, DW_AT_GNU_vector) || depth == MOST_NESTING)
        return max_u64(size_of(&type), alignment);
    if (dwarf_tag(&type) == DW_TAG_array_type && type_of(&type, &inner))
        return alignment_of(inner, depth + 1);
    if (!is_aggregate(&type))
        return size_of(&type) > WORD_BYTES ? 2 * WORD_BYTES : WORD_BYTES;
    FOR_EACH_CHILD (child, &type)
        if (is_part(&child, &inner))
            alignment = max_u64(alignment, alignment_of(inner, depth + 1));
    return max_u64(alignment, WORD_BYTES);
}

static struct demand demand_of(Dwarf_Die *type)
{
    struct demand demand = {.is_in_memory = is_long_double(type) ||
                                            (is_aggregate(type) && size_of(type) > 2 * WORD_BYTES)};
    if (!demand.is_in_memory)
        classify(type, 0, 0, &demand);
    /* A struct around one wide vector goes in a register, if the code was built for that width. */
    demand.is_unknown |= size_of(type) > 2 * WORD_BYTES && alignment_of(*type, 0) == size_of(type);
    demand.vectors &= ~demand.integers;
    return demand;
}

/* Nowhere for an empty struct. */
static struct home first_register(struct demand demand, const struct supply *supply)
{
    if (demand.integers & 1)
        return (struct home){.passing = PASSED_IN_REGISTER, .number = supply->integers};
    return demand.vectors & 1 ? (struct home){.passing = PASSED_IN_VECTOR, .number = supply->vectors}
                              : (struct home){0};
}

struct home abi_place_result(Dwarf_Die *type, struct supply *supply)
{
    enum copying copying = copying_of(*type, 0);
    struct demand demand = demand_of(type);
    if (is_long_double(type))
        return (struct home){.passing = PASSED_ON_STACK};
    if (copying == COPIED_BY_CODE || (demand.is_in_memory && !demand.is_unknown)) {
        supply->integers++;
        return (struct home){PASSED_IN_REGISTER, .is_indirect = true};
    }
    if (copying == COPIED_AS_BYTES && !demand.is_unknown)
        return first_register(demand, supply);
    supply->is_unknown |= is_aggregate(type) || size_of(type) > 2 * WORD_BYTES;
    return (struct home){0};
}

static struct home place_on_stack(uint64_t size, uint64_t alignment, struct supply *supply)
{
    struct home home = {.passing = PASSED_ON_STACK, .number = WORD_BYTES + supply->stack_bytes};
    /* Whether there is padding depends on the compiler and its version. */
    supply->is_unknown |= supply->stack_bytes % alignment != 0;
    supply->stack_bytes += round_up(size, WORD_BYTES);
    return supply->is_unknown ? (struct home){0} : home;
}

struct home abi_place_parameter(Dwarf_Die *type, struct supply *supply)
{
    enum copying copying = copying_of(*type, 0);
    bool is_indirect = copying == COPIED_BY_CODE;
    struct demand demand = is_indirect ? (struct demand){.integers = 1} : demand_of(type);
    unsigned integers = supply->integers + (unsigned)__builtin_popcount(demand.integers);
    unsigned vectors = supply->vectors + (unsigned)__builtin_popcount(demand.vectors);
    /* Before version 18, Clang splits an __int128 between the last register and the stack. */
    bool may_be_split =
        demand.integers == BOTH_WORDS && !is_aggregate(type) && integers == ARGUMENT_REGISTER_COUNT + 1;
    if ((supply->is_unknown |= demand.is_unknown || copying == COPYING_UNKNOWN || may_be_split))
        return (struct home){0};
    struct home home = first_register(demand, supply);
    if (is_long_double(type))
        supply->stack_bytes = round_up(supply->stack_bytes, 2 * WORD_BYTES);
    if (demand.is_in_memory || integers > ARGUMENT_REGISTER_COUNT || vectors > VECTOR_ARGUMENT_COUNT) {
        home = is_indirect ? place_on_stack(WORD_BYTES, WORD_BYTES, supply)
                           : place_on_stack(size_of(type), alignment_of(*type, 0), supply);
    } else {
        supply->integers = integers;
        supply->vectors = vectors;
    }
    home.is_indirect = is_indirect;
    return home;
}
