/*
 * There are two sources: the ABI, where the compiler was bound by it, and the place that debug information
 * gives, traced back to the entry. Neither is always right. GCC does not record that a function has another
 * convention, and a parameter that is assigned to at once may be given the place of its new value. So each is
 * checked against the other, and what is left in doubt is unknown.
 */
#include "probe/code/parameters.h"

#include "probe/code/argument_use.h"
#include "probe/code/locations.h"
#include "probe/lengths.h"
#include "probe/types.h"

#include <dwarf.h>

#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h>
#endif

struct parameter_candidate {
    Dwarf_Die entry;
    struct placement as_declared; /* even if the compiler was not bound by that */
    struct placement by_abi;
    struct placement traced;
    bool is_spilled;
    struct pieces abi_pieces; /* as if the function had been left as it was declared */
    struct pieces traced_pieces;
};

struct parameter_candidates {
    struct parameter_candidate items[PARAMETER_LIMIT];
    size_t count;
    bool has_more;
};

static bool origin_of(Dwarf_Die *entry, Dwarf_Die *origin)
{
    Dwarf_Attribute attribute;
    return dwarf_formref_die(dwarf_attr(entry, DW_AT_abstract_origin, &attribute), origin);
}

static Dwarf_Die first_origin_of(Dwarf_Die entry)
{
    for (unsigned depth = 0; depth < MOST_NESTING && origin_of(&entry, &entry);)
        depth++;
    return entry;
}

/* With link-time optimisation, GCC may list a parameter twice, and give only one of the two a location. */
static bool merge_repeated(struct parameter_candidates *list, Dwarf_Die parameter)
{
    const void *origin = first_origin_of(parameter).addr;
    for (size_t i = 0; origin != parameter.addr && i < list->count; i++) {
        Dwarf_Die *listed = &list->items[i].entry;
        if (first_origin_of(*listed).addr == origin) {
            *listed = dwarf_hasattr(listed, DW_AT_location) ? *listed : parameter;
            return true;
        }
    }
    return false;
}

static void list_children(Dwarf_Die *parent, bool is_pack, struct parameter_candidates *list)
{
    Dwarf_Die child;
    FOR_EACH_CHILD (child, parent) {
        int tag = dwarf_tag(&child);
        if (tag == DW_TAG_formal_parameter && !is_pack && merge_repeated(list, child))
            continue;
        if (tag == DW_TAG_GNU_formal_parameter_pack && !is_pack)
            list_children(&child, true, list);
        else if (tag == DW_TAG_formal_parameter && list->count < PARAMETER_LIMIT)
            list->items[list->count++].entry = child;
        else
            list->has_more |= tag == DW_TAG_formal_parameter || tag == DW_TAG_unspecified_parameters;
    }
}

/*
 * The copy of a function that was also inlined or cloned may list its parameters in another order, or only
 * some. False if the two lists do not fit together.
 */
static bool list_as_declared(Dwarf_Die *function, struct parameter_candidates *list)
{
    Dwarf_Die origin = first_origin_of(*function);
    AUTO_FREE struct parameter_candidates *declared = allocate_zeroed(2, sizeof *declared);
    struct parameter_candidates *own = declared + 1;
    list_children(&origin, false, declared);
    list_children(function, false, own);
    list->has_more = declared->has_more || own->has_more;
    size_t found = 0;
    for (size_t i = 0; i < declared->count; i++) {
        Dwarf_Die *entry = &declared->items[i].entry;
        size_t at = 0;
        while (at < own->count && first_origin_of(own->items[at].entry).addr != entry->addr)
            at++;
        found += at < own->count;
        /* GCC declares the hidden parameters of all of a constructor's variants, which follow `this`. */
        if (at < own->count || !i || !dwarf_hasattr(entry, DW_AT_artificial))
            list->items[list->count++].entry = at < own->count ? own->items[at].entry : *entry;
    }
    if (found < own->count)
        *list = *own;
    return found == own->count;
}

/* Without a prototype, a float arrives as a double. */
static bool is_promoted(struct callee *callee, Dwarf_Die *type)
{
    Dwarf_Die unit;
    Dwarf_Die origin = first_origin_of(callee->entry);
    int language = dwarf_diecu(&origin, &unit, NULL, NULL) ? dwarf_srclang(&unit) : 0;
    return is_real(type) && size_of(type) == sizeof(float) &&
           !dwarf_hasattr_integrate(&origin, DW_AT_prototyped) &&
           (language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 ||
            language == DW_LANG_C11);
}

static bool placements_conflict(const struct callee *callee, struct placement earlier, struct placement later)
{
    /* LLVM removes and splits parameters, but leaves them in order. */
    return earlier.passing && earlier.passing == later.passing &&
           (earlier.number == later.number || (!callee->is_gcc && earlier.number > later.number));
}

static bool lies_alike(const struct piece *first, const struct piece *second)
{
    return placements_equal(first->place, second->place) &&
           first->offset - first->skipped == second->offset - second->skipped;
}

/* Past its pieces, the index gives the place of the parameter's first word. */
static struct placement traced_place(const struct parameter_candidate *candidate, size_t index)
{
    return index < candidate->traced_pieces.count ? candidate->traced_pieces.items[index].place
                                                  : candidate->traced;
}

static bool candidates_conflict(const struct callee *callee, const struct parameter_candidate *earlier,
                                const struct parameter_candidate *later)
{
    for (size_t i = 0; i <= earlier->traced_pieces.count; i++)
        for (size_t j = 0; j <= later->traced_pieces.count; j++)
            if (placements_conflict(callee, traced_place(earlier, i), traced_place(later, j)))
                return true;
    return false;
}

static bool pieces_conflict(const struct callee *callee, const struct pieces *pieces)
{
    for (const struct piece *later = pieces->items; later < pieces->items + pieces->count; later++)
        for (const struct piece *earlier = pieces->items; earlier < later; earlier++)
            if (placements_conflict(callee, earlier->place, later->place) && !lies_alike(earlier, later))
                return true;
    return false;
}

/* Whether a register may bring some of this parameter, and none is known to. */
static bool is_unaccounted(const struct parameter_candidate *candidate, Dwarf_Die *type)
{
    const struct pieces *pieces = &candidate->traced_pieces;
    if (!type->addr || is_empty(type) || size_of(type) > 2 * sizeof(uint64_t))
        return false;
    if (!pieces->count)
        return !candidate->traced.passing;
    const struct piece *last = &pieces->items[pieces->count - 1];
    return pieces->items->offset >= sizeof(uint64_t) ||
           last->offset + last->bytes + sizeof(uint64_t) <= size_of(type);
}

/* Whether a parameter between the two has the same kind of place. LLVM keeps them in order, so it would
 * conflict. */
static bool are_kept_apart(const struct parameter_candidates *list, size_t own, size_t other)
{
    const struct parameter_candidate *candidate = &list->items[own];
    enum passing passing = traced_place(candidate, 0).passing;
    for (size_t i = 1; i < candidate->traced_pieces.count; i++)
        if (traced_place(candidate, i).passing != passing)
            return false;
    for (size_t i = min_u64(own, other) + 1; i < max_u64(own, other); i++)
        if (traced_place(&list->items[i], 0).passing == passing)
            return true;
    return false;
}

/* Whether it has been traced in whole words. A narrower value cannot become one without an instruction. */
static bool is_in_whole_words(const struct parameter_candidate *candidate, Dwarf_Die *type)
{
    const struct pieces *pieces = &candidate->traced_pieces;
    for (size_t i = 0; i < pieces->count; i++)
        if (pieces->items[i].bytes != sizeof(uint64_t))
            return false;
    return pieces->count || (is_scalar(type) && size_of(type) == sizeof(uint64_t));
}

/*
 * After p = q, the first place of p may be the register of q. That shows as a conflict only if q has been
 * traced too. It often has not if its address is taken, because it is stored late. And the frame's slot of p
 * may be filled from any parameter, once the optimiser has dropped the store of its own value.
 */
static bool may_have_other_value(const struct callee *callee, struct parameter_candidates *list,
                                 struct parameters *parameters, size_t index)
{
    const struct parameter_candidate *own = &list->items[index];
    if (!callee->is_optimised || own->traced.is_indirect ||
        (own->by_abi.passing && placements_equal(own->traced, own->by_abi)))
        return false;
    for (size_t i = 0; i < list->count; i++) {
        struct parameter_candidate *other = &list->items[i];
        Dwarf_Die *type = &parameters->items[i].type;
        Dwarf_Die *own_type = &parameters->items[index].type;
        if (i == index || !is_unaccounted(other, type) ||
            (!callee->is_gcc && are_kept_apart(list, index, i)) ||
            (is_scalar(type) && is_scalar(own_type) && is_real(type) != is_real(own_type)))
            continue;
        if (is_scalar(type) && size_of(type) < sizeof(uint64_t) && is_in_whole_words(own, own_type))
            continue;
        /* A debug build of Rust gives no place to an unused struct that is passed by its address. */
        bool may_be_passed =
            callee->is_c || size_of(type) <= sizeof(uint64_t) || dwarf_hasattr(&other->entry, DW_AT_location);
        if (own->is_spilled ? may_be_passed : locator_is_in_frame(&other->entry))
            return true;
    }
    return false;
}

/* Returns whether the places that remain agree with the ABI. */
static bool drop_doubtful_placements(const struct callee *callee, struct parameter_candidates *list,
                                     struct parameters *parameters)
{
    bool is_doubtful[PARAMETER_LIMIT] = {0};
    for (size_t later = 0; later < list->count; later++) {
        is_doubtful[later] =
            pieces_conflict(callee, &list->items[later].traced_pieces) ||
            (parameters->items[later].type.addr && may_have_other_value(callee, list, parameters, later));
        for (size_t earlier = 0; earlier < later; earlier++)
            if (candidates_conflict(callee, &list->items[earlier], &list->items[later]))
                is_doubtful[earlier] = is_doubtful[later] = true;
    }
    bool agrees = true;
    for (size_t i = 0; i < list->count; i++) {
        struct parameter_candidate *candidate = &list->items[i];
        if (is_doubtful[i])
            candidate->traced_pieces.count = 0;
        if (!candidate->traced.passing || placements_equal(candidate->traced, candidate->by_abi))
            continue;
        bool differs = candidate->by_abi.passing;
        agrees &= is_doubtful[i] || !differs;
        if (is_doubtful[i] || (differs && callee->is_optimised && (candidate->is_spilled || !callee->is_gcc)))
            candidate->traced = (struct placement){0};
    }
    return agrees;
}

/* This is a lower bound. A pack may be empty, so it is not counted. */
static size_t count_mangled_parameters(const char *symbol)
{
    AUTO_FREE void *memory = NULL;
    const struct demangle_component *part = cplus_demangle_v3_components(symbol, DMGL_PARAMS, &memory);
    if (!part || part->type != DEMANGLE_COMPONENT_TYPED_NAME ||
        (part = part->u.s_binary.right)->type != DEMANGLE_COMPONENT_FUNCTION_TYPE)
        return 0;
    size_t count = 0;
    while ((part = part->u.s_binary.right))
        count += part->u.s_binary.left && part->u.s_binary.left->type != DEMANGLE_COMPONENT_PACK_EXPANSION;
    return count;
}

/* Clang without optimisation does not list an unused parameter of a class type, but the symbol does. */
static bool lacks_some(struct callee *callee, struct parameter_candidates *list)
{
    Dwarf_Attribute attribute;
    const char *symbol =
        dwarf_formstring(dwarf_attr_integrate(&callee->entry, DW_AT_linkage_name, &attribute));
    size_t listed = list->has_more;
    for (size_t i = 0; i < list->count; i++)
        listed += !dwarf_hasattr_integrate(&list->items[i].entry, DW_AT_artificial);
    return symbol && callee->is_c && !callee->is_gcc && listed < count_mangled_parameters(symbol);
}

/* LLVM's callers do not pass what they see to be unused. GCC's do, but may leave a struct unfilled. */
static bool may_use_abi(const struct callee *callee, const struct parameter_candidate *candidate,
                        Dwarf_Die *type, bool agrees_with_abi)
{
    struct placement place = candidate->by_abi;
    if (!agrees_with_abi || !place.passing)
        return false;
    if (!callee->is_optimised || (callee->is_gcc && !place.is_indirect))
        return true;
    bool is_one_register =
        place.passing == PASSED_IN_REGISTER && !place.is_indirect && size_of(type) <= sizeof(uint64_t);
    return (is_one_register &&
            argument_register_is_used(&callee->file->code, callee->start, callee->end, place.number)) ||
           !callee_has_informed_caller(callee);
}

/* LLVM marks a function whose parameters it has changed as one that a debugger must not call. */
static bool has_usual_convention(const struct callee *callee)
{
    Dwarf_Die entry = callee->entry;
    uint64_t convention = number_of(&entry, DW_AT_calling_convention, DW_CC_normal);
    return convention == DW_CC_normal || convention == DW_CC_nocall;
}

static struct placement choose_placement(const struct callee *callee,
                                         const struct parameter_candidate *candidate, Dwarf_Die *type,
                                         bool agrees_with_abi)
{
    struct placement traced = candidate->traced;
    /* Of a struct that is passed by its address on the stack, LLVM gives that place as if it held the struct.
     */
    bool is_copied =
        candidate->as_declared.passing && !candidate->as_declared.is_indirect && has_usual_convention(callee);
    if (!callee->is_gcc && is_aggregate(type) && traced.passing == PASSED_ON_STACK && !traced.is_indirect &&
        !placements_equal(traced, candidate->by_abi) && !(is_copied && size_of(type) > 2 * sizeof(uint64_t)))
        return (struct placement){0};
    return traced.passing || !may_use_abi(callee, candidate, type, agrees_with_abi) ? traced
                                                                                    : candidate->by_abi;
}

/* The piece of the ABI's that has the start of `traced`, if that is a word in the same kind of register. */
static const struct piece *word_holding(const struct pieces *by_abi, const struct piece *traced)
{
    for (const struct piece *word = by_abi->items; word < by_abi->items + by_abi->count; word++)
        if (word->place.passing != PASSED_ON_STACK && word->place.passing == traced->place.passing &&
            traced->offset - word->offset == traced->skipped)
            return word;
    return NULL;
}

static struct pieces choose_pieces(const struct callee *callee, const struct parameter_candidate *candidate,
                                   struct parameter *parameter, bool agrees_with_abi)
{
    struct placement first = parameter->placement;
    if (!is_aggregate(&parameter->type) || first.is_indirect)
        return (struct pieces){0};
    if (first.passing == PASSED_ON_STACK)
        return (struct pieces){{{0, (uint32_t)size_of(&parameter->type), 0, first}}, 1};
    bool has_abi = candidate->by_abi.passing && agrees_with_abi;
    if (has_abi && placements_equal(first, candidate->by_abi) &&
        may_use_abi(callee, candidate, &parameter->type, agrees_with_abi))
        return candidate->abi_pieces;
    struct pieces pieces = candidate->traced_pieces;
    for (struct piece *piece = pieces.items; piece < pieces.items + pieces.count; piece++) {
        const struct piece *word = word_holding(&candidate->abi_pieces, piece);
        if (has_abi && (!word || !placements_equal(word->place, piece->place)))
            return (struct pieces){0};
        /* Clang passes each word of a struct as one value, which LLVM may drop or move, but never splits. */
        if (word && !callee->is_gcc && has_usual_convention(callee))
            *piece = (struct piece){word->offset, word->bytes, 0, piece->place};
    }
    return pieces;
}

void parameters_locate(struct callee *callee, struct parameters *parameters)
{
    AUTO_FREE struct parameter_candidates *list = allocate_zeroed(1, sizeof *list);
    AUTO_FREE struct locator *locator = allocate_zeroed(1, sizeof *locator);
    locator_init(locator, callee);
    bool is_in_order = list_as_declared(&callee->entry, list);
    *parameters = (struct parameters){
        .count = list->count, .has_more = list->has_more, .lacks_some = lacks_some(callee, list)};
    struct argument_usage usage = {.is_unknown = !is_in_order || parameters->lacks_some || !callee->is_c};
    Dwarf_Die result;
    if (type_of(&callee->entry, &result))
        abi_place_result(&result, &usage, &(struct pieces){0});
    for (size_t i = 0; i < list->count; i++) {
        struct parameter_candidate *candidate = &list->items[i];
        struct parameter *parameter = &parameters->items[i];
        parameter->name = dwarf_diename(&candidate->entry);
        bool has_type = type_of(&candidate->entry, &parameter->type);
        usage.is_unknown |= !has_type;
        if (!has_type)
            continue;
        candidate->as_declared = abi_place_parameter(&parameter->type, &usage, &candidate->abi_pieces);
        candidate->by_abi = callee->keeps_parameters ? candidate->as_declared : (struct placement){0};
        candidate->traced =
            locator_trace(locator, &candidate->entry, &parameter->type, &candidate->is_spilled);
        if (is_aggregate(&parameter->type) && !candidate->traced.is_indirect)
            locator_trace_pieces(locator, &candidate->entry, &parameter->type, &candidate->traced_pieces);
        parameter->is_in_frame =
            !callee->is_gcc && locator_is_in_frame(&candidate->entry) &&
            (candidate->traced.passing != PASSED_ON_STACK || candidate->traced.is_indirect);
        if (is_promoted(callee, &parameter->type))
            candidate->by_abi = candidate->traced = (struct placement){0};
    }
    bool agrees = drop_doubtful_placements(callee, list, parameters);
    for (size_t i = 0; i < list->count; i++) {
        struct parameter *parameter = &parameters->items[i];
        if (!parameter->type.addr)
            continue;
        parameter->placement = choose_placement(callee, &list->items[i], &parameter->type, agrees);
        parameter->pieces = choose_pieces(callee, &list->items[i], parameter, agrees);
        parameter->has_length = i + 1 < list->count && parameter_is_length_of(parameter + 1, parameter);
    }
}
