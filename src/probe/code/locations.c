/*
 * A debug build gives a parameter one place, a stack slot that it reaches only in the prologue. An optimised
 * one gives a list of places, which need not begin at the entry. Either way, following the instructions up to
 * there shows which register or word of the stack the value came in.
 */
#include "probe/code/locations.h"

#include "probe/types.h"

#include <dwarf.h>

#define WORD_BYTES 8
#define WORD_BITS 64

static bool moves_stack_pointer(const struct callee *callee)
{
    struct step step;
    for (uint64_t at = callee->start; at < callee->end; at = step.next)
        if (!machine_code_step(&callee->file->code, at, &step) ||
            (!step.returns && (step.writes & REGISTER_BIT(DWARF_STACK_POINTER))))
            return true;
    return false;
}

/* LLVM counts from the registers as they are after the prologue, even in a place that it gives for the entry.
 */
static void find_frame(struct locator *locator)
{
    struct callee *callee = locator->callee;
    AUTO_FREE Dwarf_Addr *ends = NULL;
    if (dwarf_entry_breakpoints(&callee->entry, &ends) <= 0)
        return;
    prologue_follow(&locator->part, &callee->file->code, callee->start, *ends);
    struct content stack = locator->part.registers[DWARF_STACK_POINTER];
    /* LLVM may put off making the frame until a path needs one. */
    if (locator->part.end != *ends ||
        (stack.kind == CONTENT_ADDRESS && !stack.number && moves_stack_pointer(callee)))
        return;
    locator->stack_pointer = stack;
    locator->frame_pointer = locator->part.registers[DWARF_FRAME_POINTER];
}

void locator_init(struct locator *locator, struct callee *callee)
{
    *locator = (struct locator){.callee = callee};
    prologue_follow(&locator->whole, &callee->file->code, callee->start, callee->end);
    if (!callee->is_gcc)
        find_frame(locator);
    Dwarf_Attribute attribute;
    Dwarf_Op *base;
    size_t count;
    if (dwarf_getlocation(dwarf_attr(&callee->entry, DW_AT_frame_base, &attribute), &base, &count) != 0 ||
        count != 1)
        return;
    if (base->atom == DW_OP_call_frame_cfa && callee->file->code.decoder)
        locator->frame_base = (struct content){CONTENT_ADDRESS, CALL_PUSHED_BYTES, WORD_BITS};
    else if (base->atom == DW_OP_reg0 + DWARF_STACK_POINTER)
        locator->frame_base = locator->stack_pointer;
    else if (base->atom == DW_OP_reg0 + DWARF_FRAME_POINTER)
        locator->frame_base = locator->frame_pointer;
}

struct first_place {
    Dwarf_Attribute attribute;
    Dwarf_Op *operations; /* of its first piece */
    size_t count;
    uint64_t bits; /* of that piece */
    uint64_t start;
    bool is_single;
};

/* GCC lists the place in which a parameter arrives even if that holds for no instruction. */
static bool find_first_location(const struct callee *callee, Dwarf_Die *parameter,
                                struct first_place *location)
{
    Dwarf_Addr base;
    Dwarf_Addr end;
    Dwarf_Block block;
    if (!dwarf_attr(parameter, DW_AT_location, &location->attribute) ||
        dwarf_getlocations(&location->attribute, 0, &base, &location->start, &end, &location->operations,
                           &location->count) <= 0)
        return false;
    location->is_single = dwarf_formblock(&location->attribute, &block) == 0;
    location->start = location->is_single ? callee->start : location->start;
    location->bits = UINT32_MAX;
    for (size_t i = 0; i < location->count; i++) {
        const Dwarf_Op *operation = &location->operations[i];
        if (operation->atom == DW_OP_piece || operation->atom == DW_OP_bit_piece) {
            location->bits = operation->number * (operation->atom == DW_OP_piece ? 8 : 1);
            location->count = operation->number2 ? 0 : i;
        }
    }
    return location->count && location->start >= callee->start;
}

/* The register that an operation names, as arch/data_flow.h numbers it. `first` is DW_OP_reg0 or DW_OP_breg0.
 */
static unsigned register_of(const Dwarf_Op *operation, unsigned first)
{
    uint64_t number = operation->atom - first;
    if (first == DW_OP_reg0 && operation->atom == DW_OP_regx)
        number = operation->number;
    else if (number > DW_OP_reg31 - DW_OP_reg0)
        return OTHER_REGISTER;
    if (number < DWARF_REGISTERS)
        return (unsigned)number;
    uint64_t vector = number - DWARF_FIRST_VECTOR;
    return vector < FOLLOWED_REGISTERS - FIRST_FOLLOWED_VECTOR ? FIRST_FOLLOWED_VECTOR + (unsigned)vector
                                                               : OTHER_REGISTER;
}

static struct content content_of(const struct prologue *prologue, unsigned number)
{
    return number < FOLLOWED_REGISTERS ? prologue->registers[number] : (struct content){0};
}

/* Handles a place that is a computed value, if that is only a register as it was at the entry, or a register
 * cut to a bool. */
static struct content computed_content(const struct prologue *prologue, struct first_place *location)
{
    Dwarf_Op *operations = location->operations;
    Dwarf_Attribute inner;
    Dwarf_Op *named;
    size_t count;
    if ((operations->atom == DW_OP_entry_value || operations->atom == DW_OP_GNU_entry_value) &&
        location->count == 2 && dwarf_getlocation_attr(&location->attribute, operations, &inner) == 0 &&
        dwarf_getlocation(&inner, &named, &count) == 0 && count == 1)
        return (struct content){CONTENT_REGISTER, register_of(named, DW_OP_reg0), WORD_BITS};
    struct content content = content_of(prologue, register_of(operations, DW_OP_breg0));
    for (const Dwarf_Op *at = operations + 1; at < operations + location->count - 1; at++) {
        bool is_mask = at->atom == DW_OP_constu && (at->number & 1) && at[1].atom == DW_OP_and;
        if (!is_mask && at->atom != DW_OP_convert)
            return (struct content){0};
        at += is_mask;
        content.bits = (unsigned)min_u64(content.bits, 1);
    }
    return operations->number ? (struct content){0} : content;
}

static struct content stored_content(struct locator *locator, const struct first_place *location,
                                     bool *is_indirect, bool *is_spilled)
{
    const Dwarf_Op *operations = location->operations;
    unsigned number = register_of(operations, DW_OP_breg0);
    struct content base =
        operations->atom == DW_OP_fbreg ? locator->frame_base : content_of(&locator->part, number);
    if (number == DWARF_STACK_POINTER)
        base = locator->stack_pointer;
    if (number == DWARF_FRAME_POINTER && locator->frame_pointer.kind >= CONTENT_ADDRESS)
        base = locator->frame_pointer;
    if (base.kind == CONTENT_REGISTER || base.kind == CONTENT_STACK_WORD) {
        *is_indirect = true;
        return location->count == 1 && !operations->number ? base : (struct content){0};
    }
    *is_indirect = location->count == 2 && operations[1].atom == DW_OP_deref;
    if (location->count > 1U + *is_indirect)
        return (struct content){0};
    *is_spilled = location->start == locator->callee->start;
    struct content address = content_plus(base, (int64_t)operations->number);
    struct content content =
        prologue_load(*is_spilled ? &locator->whole : &locator->part, address, *is_spilled);
    /* A parameter in the caller's part of the stack lies where it was passed, unless the function has stored
     * a register there, as with ms_abi.
     */
    if (*is_spilled && address.kind == CONTENT_ADDRESS && address.number >= CALL_PUSHED_BYTES &&
        content.kind != CONTENT_REGISTER)
        return (struct content){CONTENT_STACK_WORD, address.number, UINT32_MAX};
    return content;
}

static struct placement placement_of(struct content content)
{
    static const uint8_t registers[] = {ARGUMENT_REGISTERS};
    uint64_t number = (uint64_t)content.number;
    if (content.kind == CONTENT_STACK_WORD && number % WORD_BYTES == 0)
        return (struct placement){.passing = PASSED_ON_STACK, .number = number};
    if (content.kind == CONTENT_REGISTER && number - FIRST_FOLLOWED_VECTOR < VECTOR_ARGUMENT_COUNT)
        return (struct placement){.passing = PASSED_IN_VECTOR, .number = number - FIRST_FOLLOWED_VECTOR};
    for (size_t i = 0; content.kind == CONTENT_REGISTER && i < COUNT_OF(registers); i++)
        if (number == registers[i])
            return (struct placement){.passing = PASSED_IN_REGISTER, .number = i};
    return (struct placement){0};
}

/* Of a wide value in registers, only the first register is of interest. On the stack, its members can be
 * fetched. */
static uint64_t bits_needed(Dwarf_Die *type, struct placement placement)
{
    bool is_wide = is_aggregate(type) || size_of(type) > WORD_BYTES;
    if (number_of(type, DW_AT_encoding, 0) == DW_ATE_boolean ||
        (is_wide && placement.passing != PASSED_ON_STACK))
        return 1;
    return size_of(type) * 8;
}

/* LLVM's callers do not fill in a struct on the stack if they see that the function never reads it. */
static bool reads_stack(const struct locator *locator, uint64_t offset, uint64_t size)
{
    const struct callee *callee = locator->callee;
    struct step step;
    for (uint64_t at = callee->start; at < callee->end && machine_code_step(&callee->file->code, at, &step);
         at = step.next) {
        struct content base =
            step.from.number == DWARF_STACK_POINTER ? locator->stack_pointer : locator->frame_pointer;
        struct content address = content_plus(base, step.from.offset);
        if (step.from.is_memory && address.kind == CONTENT_ADDRESS &&
            (uint64_t)address.number - offset < size &&
            (step.from.number == DWARF_STACK_POINTER || step.from.number == DWARF_FRAME_POINTER))
            return true;
    }
    return false;
}

static bool is_believable(const struct locator *locator, Dwarf_Die *type, struct placement placement)
{
    if (placement.passing != PASSED_ON_STACK || placement.is_indirect || !is_aggregate(type))
        return placement.passing;
    return locator->callee->is_gcc || !locator->callee->is_optimised ||
           reads_stack(locator, placement.number, size_of(type));
}

struct placement locator_trace(struct locator *locator, Dwarf_Die *parameter, Dwarf_Die *type,
                               bool *is_spilled)
{
    struct callee *callee = locator->callee;
    struct first_place location;
    *is_spilled = false;
    if (!size_of(type) && !dwarf_hasattr(type, DW_AT_declaration))
        return (struct placement){0};
    if (!find_first_location(callee, parameter, &location))
        return (struct placement){0};
    prologue_follow(&locator->part, &callee->file->code, callee->start, location.start);
    if (locator->part.end != location.start)
        return (struct placement){0};
    struct content content = {0};
    bool is_indirect = false;
    unsigned number = register_of(location.operations, DW_OP_reg0);
    if (location.operations[location.count - 1].atom == DW_OP_stack_value)
        content = computed_content(&locator->part, &location);
    else if (number == OTHER_REGISTER)
        content = stored_content(locator, &location, &is_indirect, is_spilled);
    else if (location.count == 1)
        content = content_of(&locator->part, number);
    if (location.is_single && !callee->tracks_values && !*is_spilled)
        return (struct placement){0};
    struct placement placement = placement_of(content);
    placement.is_indirect = is_indirect;
    bool is_whole = is_indirect ? content.bits >= WORD_BITS && location.bits >= size_of(type) * 8
                                : min_u64(content.bits, location.bits) >= bits_needed(type, placement);
    return is_whole && is_believable(locator, type, placement) ? placement : (struct placement){0};
}
