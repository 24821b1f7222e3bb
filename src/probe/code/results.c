/* Where a function's result is at its return, as far as that is sure. */
#include "probe/code/class_copying.h"
#include "probe/code/parameters.h"
#include "probe/code/result_use.h"
#include "probe/types.h"

#include <dwarf.h>

#define WORD_BYTES sizeof(uint64_t)
#define MOST_STEPS 256

/* The numbers and pointers of a struct. */
struct leaves {
    size_t count;
    uint64_t offsets; /* all of theirs, with a bitwise or */
    bool has_real;
    bool has_other; /* an array, a union, or an enum that holds data */
};

static void count_leaves(Dwarf_Die type, uint64_t offset, unsigned depth, struct leaves *leaves)
{
    if (dwarf_tag(&type) != DW_TAG_structure_type || depth == MOST_NESTING) {
        leaves->count++;
        leaves->offsets |= offset;
        leaves->has_real |= is_real(&type);
        leaves->has_other |= !is_scalar(&type);
        return;
    }
    Dwarf_Die child;
    Dwarf_Die inner;
    FOR_EACH_CHILD (child, &type) {
        leaves->has_other |= dwarf_tag(&child) == DW_TAG_variant_part;
        if (is_class_part(&child, &inner) && size_of(&inner))
            count_leaves(inner, offset + number_of(&child, DW_AT_data_member_location, 0), depth + 1, leaves);
    }
}

/*
 * Debug information does not say whether a function of Rust is extern "C". So only the structs that rustc's
 * own convention returns as C does have a known place: a large one, one value, two values of a word each, and
 * up to a word of integers. Two values within one word are not among them, since rustc gives each a register.
 */
static bool rust_returns_as_c(Dwarf_Die *type)
{
    struct leaves leaves = {0};
    count_leaves(*type, 0, 0, &leaves);
    uint64_t size = size_of(type);
    if (size > 2 * WORD_BYTES || leaves.has_other)
        return size > 2 * WORD_BYTES;
    if (leaves.count == 2)
        return leaves.offsets == WORD_BYTES;
    return size <= WORD_BYTES && (leaves.count == 1 || !leaves.has_real);
}

static unsigned register_of(struct placement place)
{
    if (place.passing == PASSED_IN_VECTOR)
        return FIRST_FOLLOWED_VECTOR + (unsigned)place.number;
    return place.number ? SECOND_RESULT_REGISTER : RESULT_REGISTER;
}

/* LLVM drops the words of a result that no caller uses, and moves the later ones up. */
static bool pieces_are_kept(const struct callee *callee, const struct pieces *pieces)
{
    for (size_t i = 0; i < pieces->count; i++) {
        struct placement place = pieces->items[i].place;
        bool has_next = i + 1 < pieces->count && pieces->items[i + 1].place.passing == place.passing;
        if (!has_next && !result_is_kept(callee, register_of(place)))
            return false;
    }
    return true;
}

static bool reads_first_argument(const struct callee *callee)
{
    static const uint8_t registers[] = {ARGUMENT_REGISTERS};
    struct step step = {.next = callee->start};
    for (size_t count = 0; count < MOST_STEPS && machine_code_step(&callee->file->code, step.next, &step);
         count++) {
        if (step.reads & REGISTER_BIT(registers[0]))
            return step.effect != EFFECT_PUSH;
        if ((step.writes & REGISTER_BIT(registers[0])) ||
            (step.flow > FLOW_PADDING && step.flow != FLOW_BRANCH))
            break;
    }
    return false;
}

/*
 * LLVM may cease to return the address of a result in memory, but still takes it before the parameters. It is
 * there if the first register is in use, and is no parameter's.
 */
static bool takes_result_address(struct callee *callee)
{
    AUTO_FREE struct parameters *parameters = allocate_zeroed(1, sizeof *parameters);
    parameters_locate(callee, parameters);
    if (callee->is_gcc || parameters->lacks_some)
        return false;
    for (struct parameter *each = parameters->items; each < parameters->items + parameters->count; each++)
        if (!each->type.addr || !(is_real(&each->type) || is_empty(&each->type)))
            return each->placement.passing == PASSED_IN_REGISTER && each->placement.number == 1;
    return reads_first_argument(callee);
}

bool result_locate(struct callee *callee, struct parameter *result)
{
    *result = (struct parameter){0};
    if (!type_of(&callee->entry, &result->type))
        return false;
    Dwarf_Die *type = &result->type;
    struct pieces pieces;
    struct placement placement = abi_place_result(type, &(struct argument_usage){0}, &pieces);
    /* Every language returns an integer, a pointer or a real as C does. */
    bool is_struct = is_aggregate(type);
    if (dwarf_tag(type) == DW_TAG_array_type
            ? !callee->is_c
            : is_struct && !callee->is_c && !(is_in_rust(type) && rust_returns_as_c(type)))
        return true;
    if (!callee->keeps_result) {
        /* Another convention may return a struct in other registers. */
        uint64_t convention = number_of(&callee->entry, DW_AT_calling_convention, DW_CC_normal);
        if (is_struct && convention != DW_CC_normal)
            return true;
        result->is_only_at_entry = placement.is_indirect && takes_result_address(callee);
        if (placement.is_indirect ? !result->is_only_at_entry : !pieces_are_kept(callee, &pieces))
            return true;
    }
    result->placement = placement;
    if (is_struct)
        result->pieces = pieces;
    return true;
}
