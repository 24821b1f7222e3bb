/* Builds an area: a trampoline for each window (arch/trampoline.h), and the sites whose slots those call
 * through. */
#include "runtime/patch/area.h"

#include "arch/decoder.h"
#include "arch/hooks.h"
#include "arch/patch.h"
#include "arch/relocation.h"
#include "base/pages.h"
#include "runtime/core/runtime.h"
#include "runtime/interpose/interpose.h"
#include "runtime/patch/area_plan.h"
#include "runtime/patch/choice.h"
#include "runtime/patch/module_memory.h"
#include "runtime/patch/unwinding.h"
#include "runtime/trail/prefault.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

_Static_assert(sizeof((struct patch_area *)NULL)->module == MODULE_NAME_BYTES, "a module's name fits");

/* A hook for each of a window's instructions, and one at each end. */
#define MOST_PLACES (RELOCATED_MAX_BYTES + 2)

/* The same steps run twice. The first time there is no area, and they only add up the room that they need. */
struct area_builder {
    const struct area_plan *plan;
    struct trampoline_space space;
    struct patch_area *area;
    struct decoder *decoder;
    int failure;
};

/* Leaves the window without a patch if it has no trampoline. */
static void build_trampoline(struct area_builder *builder, struct trampoline_plan *plan,
                             struct window *window)
{
    if (!builder->area) {
        trampoline_add_room(&builder->space, plan);
        return;
    }
    plan->original = area_plan_linked_code(builder->plan, plan->address).at;
    if (!builder->decoder && !builder->failure && trampoline_needs_decoder(plan) &&
        !(builder->decoder = decoder_create()))
        builder->failure = -errno;
    window->trampoline = builder->failure ? NULL : trampoline_write(&builder->space, builder->decoder, plan);
    if (!window->trampoline)
        return;
    window->patch = (uint8_t *)plan->address;
    window->covered = (uint8_t)plan->size;
    memcpy(window->original, plan->original, min_u64(plan->size, JUMP_BYTES));
}

static void build_with_hop(struct area_builder *builder, struct trampoline_plan *plan, struct hop hop,
                           struct window *window)
{
    struct trampoline_plan donor_plan = {.address = plan->address + (uintptr_t)hop.offset -
                                                    (hop.donor_bytes ? JUMP_BYTES : 0),
                                         .size = hop.donor_bytes ? hop.donor_bytes : JUMP_BYTES,
                                         .is_relocated = true};
    if (hop.offset &&
        (!builder->plan->target->may_hop ||
         (builder->area && !area_plan_is_as_linked(builder->plan, donor_plan.address, donor_plan.size))))
        return;
    struct window donor = {0};
    if (hop.donor_bytes)
        build_trampoline(builder, &donor_plan, &donor);
    if (!builder->area || !hop.donor_bytes || donor.patch)
        build_trampoline(builder, plan, window);
    window->hop = hop.offset;
    window->to_donor = donor.patch && window->patch ? (uint16_t)(window->trampoline - donor.trampoline) : 0;
}

static struct hook_place usdt_hook_place(const struct usdt_place *place, uint64_t window)
{
    return (struct hook_place){&place->slot.hook, (uint8_t)excess_over(place->linked.site, window),
                               .kind = PLACE_USDT};
}

static bool comes_before_usdt(const struct hook_place *place, uint8_t at)
{
    return place->at < at || place->kind == PLACE_ENTRY || place->kind == PLACE_LANDING;
}

/* The window's trampoline also gets the hooks of the USDT sites that share it. */
static void build_window(struct area_builder *builder, struct trampoline_plan *plan, struct hop hop,
                         struct window *window)
{
    uint64_t start = plan->address - builder->plan->target->loaded->dlpi_addr;
    struct usdt_places sharers =
        usdt_places_within(builder->area ? &builder->area->usdt : &builder->plan->usdt, start, plan->size);
    if (!sharers.count) {
        build_with_hop(builder, plan, hop, window);
        return;
    }
    struct hook_place places[2 * MOST_PLACES];
    struct trampoline_plan shared = *plan;
    shared.is_plain = false;
    shared.places = places;
    shared.place_count = 0;
    size_t own = 0;
    FOR_EACH_USDT_PLACE (sharer, &sharers) {
        struct hook_place place = usdt_hook_place(sharer, start);
        while (own < plan->place_count && comes_before_usdt(&plan->places[own], place.at))
            places[shared.place_count++] = plan->places[own++];
        places[shared.place_count++] = place;
    }
    while (own < plan->place_count)
        places[shared.place_count++] = plan->places[own++];
    build_with_hop(builder, &shared, hop, window);
    own = 0;
    for (const struct hook_place *place = places; window->patch && place < places + shared.place_count;
         place++) {
        if (place->kind == PLACE_USDT) {
            sharers.items->window = window;
            sharers.items++->gate = place->gate;
        } else if (own < plan->place_count) {
            plan->places[own++] = *place;
        }
    }
}

/* For the sites that share no window with an entry or an exit of this area. */
static void build_usdt_windows(struct area_builder *builder, const struct usdt_places *places)
{
    FOR_EACH_USDT_PLACE (place, places) {
        if (place->window || (place > places->items && place[-1].linked.start == place->linked.start))
            continue;
        struct trampoline_plan plan = {.address =
                                           builder->plan->target->loaded->dlpi_addr + place->linked.start,
                                       .size = place->linked.bytes,
                                       .is_relocated = true};
        place->own.is_one_instruction = place->linked.is_one_instruction;
        if (!builder->area || area_plan_is_as_linked(builder->plan, plan.address, plan.size))
            build_window(builder, &plan, place->linked.hop, &place->own);
    }
}

static struct hook_place place_of(const struct area_builder *builder, const struct site *site,
                                  const struct function_exit *exit, size_t skipped)
{
    const struct patch_area *area = builder->area;
    uint8_t at = (uint8_t)(exit->at - skipped);
    if (exit->kind == EXIT_RETURN)
        return (struct hook_place){&site->exit_hook, at, .kind = PLACE_RETURN};
    if (exit->kind == EXIT_LANDING)
        return (struct hook_place){area ? &area->landing_hook : NULL, at, .kind = PLACE_LANDING};
    return (struct hook_place){area ? &area->tail_call_hook : NULL, at, .kind = PLACE_TAIL_CALL};
}

static void build_entry(struct area_builder *builder, const struct function *function,
                        const struct function_exit *exits, struct site *site)
{
    const struct patch_target *target = builder->plan->target;
    uint32_t exit_count = site->exit_count;
    struct hook_place places[MOST_PLACES];
    places[0] = (struct hook_place){&site->hook, .kind = PLACE_ENTRY};
    struct trampoline_plan plan = {.address = entry_address(target, function),
                                   .size = entry_bytes(function),
                                   .is_relocated = function->is_relocated,
                                   .is_plain = function->is_plain,
                                   .guard = entry_guard_of(function),
                                   .places = places,
                                   .place_count = 1};
    for (uint32_t i = 0; i < exit_count && plan.place_count < COUNT_OF(places); i++)
        if (exits[i].is_in_entry)
            places[plan.place_count++] = place_of(builder, site, &exits[i], function->late.bytes);
    build_window(builder, &plan, function->hop, &site->entry);
    if (!site->entry.patch)
        return;
    site->entry.is_one_instruction = function->is_one_instruction;
    site->call_offset = trampoline_call_offset(plan.guard);
    /* A jump that covers anything but its own length of NOPs cannot be switched off itself. */
    if (function->is_relocated || plan.size != JUMP_BYTES)
        site->gate = places[0].gate;
    else
        trampoline_switch(places[0].gate, true);
    if (site->is_allocator)
        site->diverted_to =
            interpose_divert(target->loaded->dlpi_addr + site->address, (uintptr_t)places[0].after);
    for (size_t i = 0, place = 1; i < exit_count && place < plan.place_count; i++)
        if (exits[i].is_in_entry)
            site->exits[i].gate = places[place++].gate;
}

static void build_exit(struct area_builder *builder, const struct function_exit *exit, struct site *site,
                       struct site_exit *built)
{
    const struct area_plan *whole = builder->plan;
    *built = (struct site_exit){
        .window = {.is_one_instruction = exit->is_one_instruction, .is_lone_return = exit->is_lone_return},
        .kind = exit->kind,
        .is_in_entry = exit->is_in_entry};
    if (builder->area && exit->target) {
        struct planned_function target =
            whole->functions[function_list_index_at(whole->target->functions, exit->target)];
        built->target = target.parts & PLANS_EXITS ? &builder->area->sites[target.site] : NULL;
    }
    struct hook_place place = place_of(builder, site, exit, 0);
    struct trampoline_plan plan = {.address = whole->target->loaded->dlpi_addr + site->address + exit->offset,
                                   .size = exit->bytes,
                                   .is_relocated = true,
                                   .is_plain = exit->is_plain,
                                   .places = &place,
                                   .place_count = 1};
    if (exit->bytes && (!builder->area || area_plan_is_as_linked(whole, plan.address, plan.size)))
        build_window(builder, &plan, exit->hop, &built->window);
    built->gate = built->window.patch ? place.gate : NULL;
}

/* Without an area, `site` has no `exits`. */
static void build_site(struct area_builder *builder, size_t index, struct site *site)
{
    const struct function_list *list = builder->plan->target->functions;
    const struct function *function = &list->items[index];
    uint8_t parts = builder->plan->functions[index].parts;
    site->has_exits = parts & PLANS_EXITS;
    uint32_t first_exit;
    site->exit_count = planned_exits(function, parts, &first_exit);
    site->reads_return_address = function->reads_return_address;
    site->needs_stub = site_stub_need(site);
    site->hook = hook_nothing;
    site->exit_hook = hook_return;
    const struct function_exit *exits = site->exit_count ? &list->exits[first_exit] : NULL;
    for (uint32_t i = 0; i < site->exit_count; i++)
        build_exit(builder, &exits[i], site, site->exits ? &site->exits[i] : &(struct site_exit){0});
    if (parts & PLANS_ENTRY)
        build_entry(builder, function, exits, site);
}

static const char *copy_name(char **room, const char *text, size_t size)
{
    *room += size;
    return text ? memcpy(*room - size, text, size) : NULL;
}

static void fill(struct area_builder *builder)
{
    const struct area_plan *plan = builder->plan;
    struct patch_area *area = builder->area;
    area->usdt =
        (struct usdt_places){(struct usdt_place *)(area->sites + plan->site_count), .count = plan->usdt.count,
                             .is_among_jumps = plan->target->traces_relocated};
    for (size_t i = 0; i < plan->usdt.count; i++)
        area->usdt.items[i] =
            (struct usdt_place){plan->usdt.items[i].slot, .linked = plan->usdt.items[i].linked};
    struct site_exit *exits = (struct site_exit *)(area->usdt.items + area->usdt.count);
    char *names = (char *)(exits + plan->exit_count);
    char room[SYMBOL_ROOM_BYTES];
    for (size_t i = 0; i < plan->target->functions->count; i++) {
        if (!plan->functions[i].parts)
            continue;
        struct site *site = &area->sites[area->site_count++];
        area_plan_fetch_ahead(plan, i);
        function_list_fetch_name_ahead(plan->target->functions, i);
        area_plan_describe(plan, i, room, site);
        const char *loaded_name = area_plan_loaded_name(plan, site->symbol);
        site->symbol = loaded_name
                           ? loaded_name
                           : copy_name(&names, site->symbol, site->symbol ? strlen(site->symbol) + 1 : 0);
        site->aliases = copy_name(&names, site->aliases, aliases_size(site->aliases));
        site->exits = exits + area->exit_count;
        build_site(builder, i, site);
        area->exit_count += site->exit_count;
        area->has_exits |= site->has_exits;
    }
    build_usdt_windows(builder, &area->usdt);
    decoder_destroy(builder->decoder);
}

/* The memory holds the trampolines, their unwind tables, and then the struct patch_area with all that it
 * owns. */
static int create(const struct area_plan *plan, struct patch_area **created)
{
    struct area_builder builder = {.plan = plan};
    struct site spare = {0};
    for (size_t i = 0; i < plan->target->functions->count; i++)
        if (plan->functions[i].parts)
            build_site(&builder, i, &spare);
    build_usdt_windows(&builder, &plan->usdt);
    size_t code_bytes = round_up(builder.space.code_room, page_bytes());
    size_t fixed_bytes =
        code_bytes + round_up(UNWINDING_HEAD_BYTES + builder.space.tables_room, page_bytes());
    size_t size = fixed_bytes + round_up(sizeof **created + plan->site_count * sizeof(struct site) +
                                             plan->usdt.count * sizeof(struct usdt_place) +
                                             plan->exit_count * sizeof(struct site_exit) + plan->name_bytes,
                                         page_bytes());
    uint8_t *code = map_near(plan->target->loaded, size);
    if (!code)
        return -ENOMEM;
    pages_expect_writes(code + fixed_bytes, size - fixed_bytes);
    builder.space.code = code;
    builder.space.tables = code + code_bytes + UNWINDING_HEAD_BYTES;
    struct patch_area *area = builder.area = (struct patch_area *)(code + fixed_bytes);
    *area = (struct patch_area){code,
                                code_bytes,
                                size,
                                .fingerprint = plan->fingerprint,
                                .may_hop = plan->target->may_hop,
                                .tail_call_hook = hook_tail_call,
                                .landing_hook = hook_landing};
    memcpy(area->module, plan->module, sizeof area->module);
    fill(&builder);
    const void *index = trampoline_end_tables(&builder.space);
    arch_flush_code(code, code_bytes);
    int result = builder.failure;
    if (result == 0 && mprotect(code, code_bytes, PROT_READ | PROT_EXEC) < 0)
        result = -errno;
    if (result == 0)
        result = unwinding_add(&builder.space, index);
    if (result < 0) {
        pages_destroy(code, size);
        return result;
    }
    *created = area;
    return 0;
}

/* Takes an area out of the list for reuse, if an earlier trail had the same sites. */
static struct patch_area *take_equal(struct patch_area **list, uint64_t fingerprint)
{
    while (*list && (*list)->fingerprint != fingerprint)
        list = &(*list)->earlier;
    struct patch_area *equal = *list;
    if (equal)
        *list = equal->earlier;
    return equal;
}

/* Gives the sites this trail's function ids, and the choices of its settings. */
static void bind(const struct area_plan *plan, struct patch_area *area)
{
    FOR_EACH_SITE (site, area) {
        STORE(site->function, plan->target->first_function + site->index);
        site->is_dropped = false;
        if (site->entry.patch)
            choice_apply(site, plan->functions[site->index].choice);
    }
    prefault(area->code, area->size);
}

int area_prepare(const struct patch_target *target, struct patch_area **list)
{
    struct area_plan plan;
    if (area_plan_init(&plan, target, *list) < 0)
        return -ENOMEM;
    struct patch_area *area = take_equal(list, plan.fingerprint);
    int result = (plan.site_count || plan.usdt.count) && !area ? create(&plan, &area) : 0;
    if (area) {
        area->earlier = *list;
        *list = area;
        bind(&plan, area);
    }
    area_plan_deinit(&plan);
    return area ? 1 : result;
}

bool areas_have_hops(const struct patch_area *list)
{
    return list && (list->may_hop || areas_have_hops(list->earlier));
}

void areas_destroy(struct patch_area *list)
{
    while (list) {
        struct patch_area *area = list;
        list = area->earlier;
        unwinding_remove(area->code);
        pages_destroy(area->code, area->size);
    }
}
