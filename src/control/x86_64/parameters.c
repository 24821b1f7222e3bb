/*
 * Debug information gives the place of a parameter after the prologue, which may have moved it. So the ABI
 * decides, except where a compiler was free to leave it. What cannot be known for sure is unknown.
 */
#include "control/x86_64/parameters.h"

#include "select/x86_64/registers.h"

#include <dwarf.h>

#define VECTOR_REGISTER_COUNT 8
#define WORD_BYTES sizeof(uint64_t)

/* What a value needs. Each is a mask of its two words. */
struct demand {
    unsigned integers;
    unsigned vectors;
    bool is_in_memory;
    bool is_unknown;
};

static uint64_t size_of(Dwarf_Die *type)
{
    Dwarf_Word size;
    return dwarf_aggregate_size(type, &size) == 0 ? size : 0;
}

/* A C++ class that is not trivial goes by reference. Clang says which; for GCC, any with methods may be one.
 */
static bool may_go_by_reference(Dwarf_Die *type, unsigned depth)
{
    uint64_t convention = number_of(type, DW_AT_calling_convention, 0);
    if (convention || depth == MOST_NESTING)
        return convention != DW_CC_pass_by_value;
    Dwarf_Die child;
    Dwarf_Die inner;
    FOR_EACH_CHILD (child, type)
        if (dwarf_tag(&child) == DW_TAG_subprogram ||
            ((dwarf_tag(&child) == DW_TAG_member || dwarf_tag(&child) == DW_TAG_inheritance) &&
             type_of(&child, &inner) && is_aggregate(&inner) && may_go_by_reference(&inner, depth + 1)))
            return true;
    return false;
}

static void classify(Dwarf_Die *type, uint64_t offset, unsigned depth, struct demand *demand)
{
    uint64_t size = size_of(type);
    uint64_t encoding = dwarf_tag(type) == DW_TAG_base_type ? number_of(type, DW_AT_encoding, 0) : 0;
    Dwarf_Die child;
    Dwarf_Die inner;
    if (depth == MOST_NESTING || dwarf_hasattr(type, DW_AT_GNU_vector) ||
        (encoding == DW_ATE_float && size > WORD_BYTES) || !range_fits(offset, size, 2 * WORD_BYTES)) {
        demand->is_unknown = true;
    } else if (is_aggregate(type)) {
        FOR_EACH_CHILD (child, type)
            if ((dwarf_tag(&child) == DW_TAG_member || dwarf_tag(&child) == DW_TAG_inheritance) &&
                !dwarf_hasattr(&child, DW_AT_declaration) && type_of(&child, &inner))
                classify(&inner,
                         offset + number_of(&child, DW_AT_data_member_location,
                                            number_of(&child, DW_AT_data_bit_offset, 0) / 8 /
                                                max_u64(size_of(&inner), 1) * size_of(&inner)),
                         depth + 1, demand);
    } else if (dwarf_tag(type) == DW_TAG_array_type) {
        for (uint64_t at = 0; at < size && type_of(type, &inner); at += max_u64(size_of(&inner), 1))
            classify(&inner, offset + at, depth + 1, demand);
    } else if (size) {
        bool is_real = encoding == DW_ATE_float || encoding == DW_ATE_complex_float;
        *(is_real ? &demand->vectors : &demand->integers) |=
            1U << offset / WORD_BYTES | 1U << (offset + size - 1) / WORD_BYTES;
        demand->is_in_memory |= offset % min_u64(size, WORD_BYTES) != 0 && encoding != DW_ATE_complex_float;
    }
}

static struct demand demand_of(Dwarf_Die *type)
{
    struct demand demand = {.is_unknown = is_aggregate(type) && (may_go_by_reference(type, 0) ||
                                                                 dwarf_hasattr(type, DW_AT_declaration)),
                            .is_in_memory = is_aggregate(type) && size_of(type) > 2 * WORD_BYTES};
    if (!demand.is_in_memory)
        classify(type, 0, 0, &demand);
    demand.vectors &= ~demand.integers;
    return demand;
}

/*
 * A list of locations is exact at each address, the entry included. So is a single register, except where GCC
 * did not track variables: that counts only with `takes_single`.
 */
static bool find_stated_register(Dwarf_Die *entry, uint64_t address, bool takes_single, uint64_t *number)
{
    static const uint8_t registers[] = {ARGUMENT_REGISTERS};
    Dwarf_Attribute attribute;
    Dwarf_Op *operations;
    size_t count;
    Dwarf_Block single;
    if (!dwarf_attr(entry, DW_AT_location, &attribute) ||
        (!takes_single && dwarf_formblock(&attribute, &single) == 0) ||
        dwarf_getlocation_addr(&attribute, address, &operations, &count, 1) != 1 || count != 1)
        return false;
    for (*number = 0; *number < COUNT_OF(registers); ++*number)
        if (operations->atom == DW_OP_reg0 + registers[*number])
            return true;
    return false;
}

struct supply {
    unsigned integers; /* that are taken */
    unsigned vectors;
    uint64_t stack_bytes;
    bool is_unknown;
};

static void place(struct parameter *parameter, struct supply *supply)
{
    struct demand demand = demand_of(&parameter->type);
    unsigned integers = supply->integers + (unsigned)__builtin_popcount(demand.integers);
    unsigned vectors = supply->vectors + (unsigned)__builtin_popcount(demand.vectors);
    if ((supply->is_unknown |= demand.is_unknown))
        return;
    if (demand.is_in_memory || integers > ARGUMENT_REGISTER_COUNT || vectors > VECTOR_REGISTER_COUNT) {
        uint64_t alignment = demand.integers == 3 && !is_aggregate(&parameter->type)
                                 ? 2 * WORD_BYTES
                                 : number_of(&parameter->type, DW_AT_alignment, WORD_BYTES);
        supply->stack_bytes = round_up(supply->stack_bytes, max_u64(alignment, WORD_BYTES));
        parameter->passing = PASSED_ON_STACK;
        parameter->number = WORD_BYTES + supply->stack_bytes;
        supply->stack_bytes += round_up(size_of(&parameter->type), WORD_BYTES);
        return;
    }
    parameter->passing = demand.integers & 1 ? PASSED_IN_REGISTER : PASSED_IN_VECTORS;
    parameter->number = supply->integers;
    supply->integers = integers;
    supply->vectors = vectors;
}

/* Clang drops the unused parameters of a static function, and says so only at times. */
static bool may_be_dropped(struct probe_site *site, Dwarf_Die *entry)
{
    return !dwarf_hasattr_integrate(&site->function, DW_AT_external) && !dwarf_hasattr(entry, DW_AT_location);
}

size_t parameters_locate(struct probe_site *site, struct parameter parameters[PARAMETER_LIMIT])
{
    Dwarf_Die unit;
    Dwarf_Die entry;
    Dwarf_Attribute attribute;
    if (!dwarf_diecu(&site->function, &unit, NULL, NULL))
        return 0;
    const char *producer = dwarf_formstring(dwarf_attr(&unit, DW_AT_producer, &attribute));
    bool is_gcc = producer && span_starts_with(span_of(producer), "GNU");
    bool is_rust = dwarf_srclang(&unit) == DW_LANG_Rust;
    struct demand result = type_of(&site->function, &entry) ? demand_of(&entry) : (struct demand){0};
    struct supply supply = {.integers = result.is_in_memory,
                            .is_unknown =
                                site->chosen.is_clone || (result.is_unknown && is_aggregate(&entry))};
    bool is_stated[PARAMETER_LIMIT];
    bool follows_abi = true;
    size_t count = 0;
    FOR_EACH_CHILD (entry, &site->function) {
        struct parameter *parameter = &parameters[count];
        supply.is_unknown |= dwarf_tag(&entry) == DW_TAG_GNU_formal_parameter_pack;
        if (dwarf_tag(&entry) != DW_TAG_formal_parameter || count == PARAMETER_LIMIT)
            continue;
        *parameter = (struct parameter){.name = dwarf_diename(&entry)};
        if (!type_of(&entry, &parameter->type))
            break;
        supply.is_unknown |=
            (!is_gcc && may_be_dropped(site, &entry)) || (is_rust && is_aggregate(&parameter->type));
        place(parameter, &supply);
        uint64_t number;
        is_stated[count] =
            find_stated_register(&entry, site->chosen.address, !is_gcc || supply.is_unknown, &number);
        if (is_stated[count++]) {
            follows_abi &= supply.is_unknown ||
                           (parameter->passing == PASSED_IN_REGISTER && parameter->number == number);
            *parameter = (struct parameter){parameter->name, parameter->type, PASSED_IN_REGISTER, number};
        }
    }
    for (size_t i = 0; i < count; i++)
        parameters[i].passing = follows_abi || is_stated[i] ? parameters[i].passing : PASSED_UNKNOWN;
    return count;
}
