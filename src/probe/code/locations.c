/*
 * A debug build gives a parameter one place, a stack slot that it reaches only in the prologue. An optimised
 * one gives a list of places, which need not begin at the entry. Either way, following the instructions up to
 * there shows which register or word of the stack the value came in.
 */
#include "probe/code/locations.h"

#include "probe/code/class_copying.h"
#include "probe/types.h"

#include <dwarf.h>

#define WORD_BYTES 8
#define WORD_BITS 64
/* No larger struct is passed in pieces. */
#define SPLIT_MAX_BYTES 32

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
    if (dwarf_getlocation(dwarf_attr(&callee->entry, DW_AT_frame_base, &attribute), &base, &count) != 0)
        return;
    /* LLVM adds an offset where it probes the pages of a large frame. */
    bool has_offset = count == 3 && base->atom == DW_OP_call_frame_cfa && base[1].atom == DW_OP_consts &&
                      base[2].atom == DW_OP_plus;
    if (count != 1 && !has_offset)
        return;
    if (base->atom == DW_OP_call_frame_cfa && callee->file->code.decoder)
        locator->frame_base =
            content_plus((struct content){CONTENT_ADDRESS, CALL_PUSHED_BYTES, .bits = WORD_BITS},
                         has_offset ? (int64_t)base[1].number : 0);
    else if (base->atom == DW_OP_reg0 + DWARF_STACK_POINTER)
        locator->frame_base = locator->stack_pointer;
    else if (base->atom == DW_OP_reg0 + DWARF_FRAME_POINTER)
        locator->frame_base = locator->frame_pointer;
}

/* The first place that debug information gives a byte of a parameter. */
struct first_place {
    Dwarf_Attribute attribute;
    Dwarf_Op *operations; /* of the piece that has the byte */
    size_t count;
    uint64_t skipped; /* how many of that piece's bytes come before it */
    uint64_t bits;    /* how many are left from there */
    uint64_t start;
    bool is_single;
    bool is_piece;
};

/* Narrows the operations down to those of the piece that has the byte at `offset`. False if that has no
 * place. */
static bool choose_piece(struct first_place *location, uint64_t offset)
{
    uint64_t start = 0; /* in bits */
    size_t first = 0;
    for (size_t i = 0; i < location->count; i++) {
        const Dwarf_Op *operation = &location->operations[i];
        if (operation->atom != DW_OP_piece && operation->atom != DW_OP_bit_piece)
            continue;
        uint64_t bits = min_u64(operation->number, UINT32_MAX / 8) * (operation->atom == DW_OP_piece ? 8 : 1);
        if (offset * 8 < start + bits) {
            location->operations += first;
            location->count = operation->number2 || start % 8 ? 0 : i - first;
            location->skipped = offset - start / 8;
            location->bits = start + bits - offset * 8;
            location->is_piece = true;
            return location->count;
        }
        start += bits;
        first = i + 1;
    }
    location->skipped = offset;
    location->bits = UINT32_MAX;
    location->is_piece = false;
    return location->count && !first;
}

/*
 * GCC lists the place in which a parameter arrives even if that holds for no instruction. LLVM gives a
 * struct's pieces their places one after another.
 */
static bool find_first_location(const struct callee *callee, Dwarf_Die *parameter, uint64_t offset,
                                struct first_place *location)
{
    Dwarf_Addr base;
    Dwarf_Addr end;
    Dwarf_Block block;
    if (!dwarf_attr(parameter, DW_AT_location, &location->attribute))
        return false;
    ptrdiff_t next = 0;
    for (size_t tries = 0; tries < PIECE_LIMIT; tries++) {
        next = dwarf_getlocations(&location->attribute, next, &base, &location->start, &end,
                                  &location->operations, &location->count);
        if (next <= 0 || !location->count)
            return false;
        location->is_single = dwarf_formblock(&location->attribute, &block) == 0;
        location->start = location->is_single ? callee->start : location->start;
        if (choose_piece(location, offset))
            return location->start >= callee->start;
    }
    return false;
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

/* What an operation with that constant leaves of the content. */
static struct content apply_operation(struct content content, uint8_t atom, uint64_t constant)
{
    if (atom == DW_OP_shr || atom == DW_OP_shra)
        return constant % 8 ? (struct content){0} : content_after(content, constant / 8);
    content.bits =
        (unsigned)min_u64(content.bits, ~constant ? (uint64_t)__builtin_ctzll(~constant) : WORD_BITS);
    return atom == DW_OP_and ? content : (struct content){0};
}

/* Handles a place that is a computed value, if that is only a register as it was at the entry, or a part of
 * one. */
static struct content computed_content(const struct prologue *prologue, struct first_place *location)
{
    Dwarf_Op *operations = location->operations;
    Dwarf_Attribute inner;
    Dwarf_Op *named;
    size_t count;
    if ((operations->atom == DW_OP_entry_value || operations->atom == DW_OP_GNU_entry_value) &&
        location->count == 2 && dwarf_getlocation_attr(&location->attribute, operations, &inner) == 0 &&
        dwarf_getlocation(&inner, &named, &count) == 0 && count == 1)
        return (struct content){CONTENT_REGISTER, register_of(named, DW_OP_reg0), .bits = WORD_BITS};
    struct content content = content_of(prologue, register_of(operations, DW_OP_breg0));
    for (const Dwarf_Op *at = operations + 1; at < operations + location->count - 1; at++) {
        bool is_literal = at->atom >= DW_OP_lit0 && at->atom <= DW_OP_lit31;
        Dwarf_Die type;
        if (is_literal || at->atom == DW_OP_constu) {
            content = apply_operation(content, at[1].atom,
                                      is_literal ? at->atom - (uint64_t)DW_OP_lit0 : at->number);
            at++;
        } else if (at->atom == DW_OP_convert) {
            bool is_known = dwarf_getlocation_die(&location->attribute, at, &type) == 0 && is_word(&type);
            content.bits = (unsigned)min_u64(content.bits, is_known ? size_of(&type) * 8 : 1);
        } else {
            return (struct content){0};
        }
    }
    return operations->number ? (struct content){0} : content;
}

/* What a parameter's byte came from. */
struct byte_origin {
    struct content content;
    bool is_indirect; /* the content is the address of the parameter */
    bool is_spilled;
    bool is_in_place; /* debug information gives the caller's part of the stack for all of the parameter */
    uint64_t bits;    /* how many debug information describes from there on */
};

static struct content stored_content(struct locator *locator, const struct first_place *location,
                                     struct byte_origin *origin)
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
        origin->is_indirect = true;
        return location->count == 1 && !operations->number ? base : (struct content){0};
    }
    origin->is_indirect = location->count == 2 && operations[1].atom == DW_OP_deref;
    if (location->count > 1U + origin->is_indirect)
        return (struct content){0};
    origin->is_spilled = location->start == locator->callee->start;
    struct content address = content_plus(base, (int64_t)(operations->number + location->skipped));
    struct content content =
        prologue_load(origin->is_spilled ? &locator->whole : &locator->part, address, origin->is_spilled);
    /* A parameter in the caller's part of the stack lies where it was passed, unless the function has stored
     * a register there, as with ms_abi.
     */
    if (origin->is_spilled && address.kind == CONTENT_ADDRESS && address.number >= CALL_PUSHED_BYTES &&
        content.kind != CONTENT_REGISTER)
        content = (struct content){CONTENT_STACK_WORD, address.number, .bits = UINT32_MAX};
    origin->is_in_place =
        !location->is_piece && address.kind == CONTENT_ADDRESS && address.number >= CALL_PUSHED_BYTES;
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
    if (is_one_bit(type) || (is_wide && placement.passing != PASSED_ON_STACK))
        return 1;
    return size_of(type) * 8;
}

static struct byte_origin origin_of(struct locator *locator, Dwarf_Die *parameter, uint64_t offset)
{
    struct callee *callee = locator->callee;
    struct first_place location;
    if (!find_first_location(callee, parameter, offset, &location))
        return (struct byte_origin){0};
    prologue_follow(&locator->part, &callee->file->code, callee->start, location.start);
    if (locator->part.end != location.start)
        return (struct byte_origin){0};
    struct byte_origin origin = {.bits = location.bits};
    unsigned number = register_of(location.operations, DW_OP_reg0);
    if (location.operations[location.count - 1].atom == DW_OP_stack_value)
        origin.content = content_after(computed_content(&locator->part, &location), location.skipped);
    else if (number == OTHER_REGISTER)
        origin.content = stored_content(locator, &location, &origin);
    else if (location.count == 1)
        origin.content = content_after(content_of(&locator->part, number), location.skipped);
    if (location.is_single && !callee->tracks_values && !origin.is_spilled)
        origin.content = (struct content){0};
    return origin;
}

struct placement locator_trace(struct locator *locator, Dwarf_Die *parameter, Dwarf_Die *type,
                               bool *is_spilled)
{
    *is_spilled = false;
    if (!size_of(type) && !dwarf_hasattr(type, DW_AT_declaration))
        return (struct placement){0};
    struct byte_origin origin = origin_of(locator, parameter, 0);
    struct content content = origin.content;
    *is_spilled = origin.is_spilled && !(origin.is_in_place && content.kind == CONTENT_STACK_WORD);
    struct placement placement = placement_of(content);
    placement.is_indirect = origin.is_indirect;
    bool is_whole = origin.is_indirect ? content.bits >= WORD_BITS && origin.bits >= size_of(type) * 8
                                       : min_u64(content.bits, origin.bits) >= bits_needed(type, placement);
    return is_whole && !content.skipped && placement.passing ? placement : (struct placement){0};
}

/* Of a bool, only the lowest bit need be traced. */
static bool is_bool_at(Dwarf_Die type, uint64_t offset, unsigned depth)
{
    Dwarf_Die child;
    Dwarf_Die inner;
    if (!is_aggregate(&type) || depth == MOST_NESTING)
        return !offset && is_one_bit(&type);
    FOR_EACH_CHILD (child, &type) {
        uint64_t into = offset - number_of(&child, DW_AT_data_member_location, UINT32_MAX);
        if (is_class_part(&child, &inner) && into < size_of(&inner))
            return is_bool_at(inner, into, depth + 1);
    }
    return false;
}

static struct piece piece_of(struct byte_origin origin, uint32_t offset)
{
    struct content content = origin.content;
    if (content.kind == CONTENT_STACK_WORD) {
        content.skipped = (unsigned)(content.number % WORD_BYTES);
        content.number -= content.skipped;
    }
    uint64_t bits = min_u64(content.bits, origin.bits);
    struct piece piece = {offset, (uint32_t)min_u64(bits / 8, excess_over(WORD_BYTES, content.skipped)),
                          content.skipped, placement_of(content)};
    piece.bytes = piece.place.passing && !origin.is_indirect && !origin.is_in_place ? piece.bytes : 0;
    return piece;
}

void locator_trace_pieces(struct locator *locator, Dwarf_Die *parameter, Dwarf_Die *type,
                          struct pieces *pieces)
{
    uint64_t size = size_of(type);
    for (uint32_t offset = 0; offset < size && size <= SPLIT_MAX_BYTES && pieces->count < PIECE_LIMIT;) {
        struct byte_origin origin = origin_of(locator, parameter, offset);
        if (origin.content.bits == 1 && is_bool_at(*type, offset, 0))
            origin.content.bits = 8;
        struct piece piece = piece_of(origin, offset);
        if (piece.bytes)
            pieces->items[pieces->count++] = piece;
        offset += piece.bytes ? piece.bytes : 1;
    }
}

bool locator_is_in_frame(Dwarf_Die *parameter)
{
    Dwarf_Attribute attribute;
    Dwarf_Op *operations;
    size_t count;
    return dwarf_getlocation(dwarf_attr(parameter, DW_AT_location, &attribute), &operations, &count) == 0 &&
           count && operations->atom == DW_OP_fbreg &&
           (count == 1 || (count == 2 && operations[1].atom == DW_OP_deref));
}
