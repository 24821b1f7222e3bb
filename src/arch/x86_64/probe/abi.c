/* Where the System V ABI for x86-64 puts a function's parameters and its result. */
#include "arch/calling_convention.h"
#include "probe/code/class_copying.h"
#include "probe/types.h"

#include <dwarf.h>
#include <string.h>

#define WORD_BYTES sizeof(uint64_t)
#define BOTH_WORDS 3

/* The registers that a value needs. `integers` and `vectors` have a bit for each of the value's two words. */
struct classification {
    unsigned integers;
    unsigned vectors;
    bool is_in_memory;
    bool is_unknown;
};

static void classify_scalar(Dwarf_Die *type, uint64_t offset, struct classification *needs)
{
    uint64_t size = size_of(type);
    uint64_t encoding = number_of(type, DW_AT_encoding, 0);
    bool is_real = encoding == DW_ATE_float || encoding == DW_ATE_decimal_float;
    if (!size || (is_real && size > WORD_BYTES) || encoding >= DW_ATE_lo_user ||
        dwarf_tag(type) == DW_TAG_ptr_to_member_type) {
        needs->is_unknown = true;
        return;
    }
    *(is_real || encoding == DW_ATE_complex_float ? &needs->vectors : &needs->integers) |=
        1U << offset / WORD_BYTES | 1U << (offset + size - 1) / WORD_BYTES;
    needs->is_in_memory |= offset % min_u64(size, WORD_BYTES) != 0 && encoding != DW_ATE_complex_float;
}

static void classify(Dwarf_Die *type, uint64_t offset, unsigned depth, struct classification *needs)
{
    uint64_t size = size_of(type);
    Dwarf_Die child;
    Dwarf_Die inner;
    if (depth == MOST_NESTING || dwarf_hasattr(type, DW_AT_GNU_vector) ||
        !range_fits(offset, size, 2 * WORD_BYTES)) {
        needs->is_unknown = true;
    } else if (is_aggregate(type)) {
        FOR_EACH_CHILD (child, type)
            if (is_class_part(&child, &inner))
                classify(&inner,
                         offset + number_of(&child, DW_AT_data_member_location,
                                            number_of(&child, DW_AT_data_bit_offset, 0) / 8 /
                                                max_u64(size_of(&inner), 1) * size_of(&inner)),
                         depth + 1, needs);
    } else if (dwarf_tag(type) == DW_TAG_array_type) {
        for (uint64_t at = 0; at < size && type_of(type, &inner); at += max_u64(size_of(&inner), 1))
            classify(&inner, offset + at, depth + 1, needs);
    } else {
        classify_scalar(type, offset, needs);
    }
}

static bool is_long_double(Dwarf_Die *type)
{
    return dwarf_tag(type) == DW_TAG_base_type && dwarf_diename(type) &&
           strcmp(dwarf_diename(type), "long double") == 0 && size_of(type) == 2 * WORD_BYTES;
}

/* The largest alignment that the type may have. Debug information does not say whether a struct is packed. */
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
        if (is_class_part(&child, &inner))
            alignment = max_u64(alignment, alignment_of(inner, depth + 1));
    return max_u64(alignment, WORD_BYTES);
}

static struct classification classification_of(Dwarf_Die *type)
{
    struct classification needs = {.is_in_memory = is_long_double(type) ||
                                                   (is_aggregate(type) && size_of(type) > 2 * WORD_BYTES)};
    if (!needs.is_in_memory)
        classify(type, 0, 0, &needs);
    /* A struct around one wide vector goes in a register, if the code was built for that width. */
    needs.is_unknown |= size_of(type) > 2 * WORD_BYTES && alignment_of(*type, 0) == size_of(type);
    needs.vectors &= ~needs.integers;
    return needs;
}

/* Returns the register of the value's first word. A word that has only padding takes none. */
static struct placement place_in_registers(struct classification needs, struct argument_usage usage,
                                           struct pieces *pieces)
{
    for (uint32_t word = 0; word < 2; word++) {
        struct placement place = {0};
        if (needs.integers >> word & 1)
            place = (struct placement){.passing = PASSED_IN_REGISTER, .number = usage.integers++};
        else if (needs.vectors >> word & 1)
            place = (struct placement){.passing = PASSED_IN_VECTOR, .number = usage.vectors++};
        if (place.passing)
            pieces->items[pieces->count++] = (struct piece){word * WORD_BYTES, WORD_BYTES, 0, place};
    }
    return pieces->count && !pieces->items->offset ? pieces->items->place : (struct placement){0};
}

struct placement abi_place_result(Dwarf_Die *type, struct argument_usage *usage, struct pieces *pieces)
{
    pieces->count = 0;
    enum copying copying = class_copying(type);
    struct classification needs = classification_of(type);
    if (is_long_double(type))
        return (struct placement){.passing = PASSED_ON_STACK};
    if (copying == COPIED_BY_CODE || (needs.is_in_memory && !needs.is_unknown)) {
        usage->integers++;
        return (struct placement){PASSED_IN_REGISTER, .is_indirect = true};
    }
    if (copying == COPIED_AS_BYTES && !needs.is_unknown)
        return place_in_registers(needs, *usage, pieces);
    usage->is_unknown |= is_aggregate(type) || size_of(type) > 2 * WORD_BYTES;
    return (struct placement){0};
}

static struct placement place_on_stack(uint64_t size, uint64_t alignment, struct argument_usage *usage)
{
    struct placement placement = {.passing = PASSED_ON_STACK,
                                  .number = CALL_PUSHED_BYTES + usage->stack_bytes};
    /* Whether there is padding depends on the compiler and its version. */
    usage->is_unknown |= usage->stack_bytes % alignment != 0;
    usage->stack_bytes += round_up(size, WORD_BYTES);
    return usage->is_unknown ? (struct placement){0} : placement;
}

struct placement abi_place_parameter(Dwarf_Die *type, struct argument_usage *usage, struct pieces *pieces)
{
    pieces->count = 0;
    enum copying copying = class_copying(type);
    bool is_indirect = copying == COPIED_BY_CODE;
    struct classification needs =
        is_indirect ? (struct classification){.integers = 1} : classification_of(type);
    unsigned integers = usage->integers + (unsigned)__builtin_popcount(needs.integers);
    unsigned vectors = usage->vectors + (unsigned)__builtin_popcount(needs.vectors);
    /* Before version 18, Clang splits an __int128 between the last register and the stack. */
    bool may_be_split =
        needs.integers == BOTH_WORDS && !is_aggregate(type) && integers == ARGUMENT_REGISTER_COUNT + 1;
    if ((usage->is_unknown |= needs.is_unknown || copying == COPYING_UNKNOWN || may_be_split))
        return (struct placement){0};
    struct placement placement;
    if (is_long_double(type))
        usage->stack_bytes = round_up(usage->stack_bytes, 2 * WORD_BYTES);
    if (needs.is_in_memory || integers > ARGUMENT_REGISTER_COUNT || vectors > VECTOR_ARGUMENT_COUNT) {
        placement = is_indirect ? place_on_stack(WORD_BYTES, WORD_BYTES, usage)
                                : place_on_stack(size_of(type), alignment_of(*type, 0), usage);
        pieces->items[0] = (struct piece){0, (uint32_t)size_of(type), 0, placement};
        pieces->count = placement.passing != PASSED_UNKNOWN;
    } else {
        placement = place_in_registers(needs, *usage, pieces);
        usage->integers = integers;
        usage->vectors = vectors;
    }
    placement.is_indirect = is_indirect;
    pieces->count = is_indirect ? 0 : pieces->count;
    return placement;
}
