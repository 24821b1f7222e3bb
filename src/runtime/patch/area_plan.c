/*
 * A jump can be planted only while a module is being loaded, or while all threads are stopped. So in a trail
 * whose settings can change, every function gets an entry at once. Exits cost time even while they are
 * switched off, so only the functions that need them now get those.
 */
#include "runtime/patch/area_plan.h"

#include "arch/patch.h"
#include "base/pages.h"
#include "runtime/core/runtime.h"
#include "runtime/interpose/interpose.h"
#include "runtime/patch/choice.h"
#include "runtime/trail/publish.h"

#include <errno.h>
#include <string.h>

struct site area_plan_describe(const struct area_plan *plan, size_t index, char *room)
{
    const struct patch_target *target = plan->target;
    const struct function *function = &target->functions->items[index];
    return (struct site){
        .function = target->first_function + (uint32_t)index,
        .changes = function->late.changes | trampoline_guard_changes(entry_guard_of(function)),
        .symbol = function_symbol(function, room),
        .aliases = function->aliases,
        .address = function->address,
        .index = (uint32_t)index,
        .is_for_tracers = !function->was_analysed || target->traces_relocated,
        .is_library_call = function->is_library_call,
        .is_allocator = !*target->loaded->dlpi_name && !function->is_library_call &&
                        interpose_allocator_at(target->loaded->dlpi_addr + function->address),
    };
}

struct cursor area_plan_linked_code(const struct area_plan *plan, uintptr_t address)
{
    return elf_bytes_at(plan->target->file, address - plan->target->loaded->dlpi_addr, PF_X);
}

/* The runtime's own changes do not count: fused NOPs, and a jump from an earlier trail that had to stay. */
bool area_plan_is_as_linked(const struct area_plan *plan, uintptr_t address, size_t size)
{
    const uint8_t *code = (const uint8_t *)address;
    struct cursor linked = area_plan_linked_code(plan, address);
    if (cursor_left(&linked) < size)
        return false;
    if (memcmp(code, linked.at, size) == 0)
        return true;
    if (size < JUMP_BYTES || memcmp(code + JUMP_BYTES, linked.at + JUMP_BYTES, size - JUMP_BYTES) != 0)
        return false;
    uint8_t fused[JUMP_BYTES];
    arch_fuse_nops(memcpy(fused, linked.at, sizeof fused));
    bool is_own = memcmp(code, fused, sizeof fused) == 0;
    for (const struct patch_area *area = plan->earlier; area; area = area->earlier)
        is_own |= arch_jump_target(code) - (uintptr_t)area->code < area->code_bytes;
    return is_own;
}

static bool entry_is_as_linked(const struct area_plan *plan, const struct function *function)
{
    return area_plan_is_as_linked(plan, entry_address(plan->target, function), entry_bytes(function));
}

static void choose_functions(struct area_plan *plan)
{
    const struct patch_target *target = plan->target;
    bool takes_all = runtime.changeable || runtime.is_attached;
    size_t changed = 0;
    char room[SYMBOL_ROOM_BYTES];
    for (size_t i = 0; i < target->functions->count; i++) {
        const struct function *function = &target->functions->items[i];
        bool may_have_exits = target->patches_exits && function->has_exits_in_place;
        if (!function->site_bytes)
            continue;
        struct site site = area_plan_describe(plan, i, room);
        struct choice choice = !takes_all || may_have_exits ? choice_for(&site, plan->module, target->loaded)
                                                            : (struct choice){0};
        if (!takes_all && !choice.bits)
            continue;
        if (!entry_is_as_linked(plan, function))
            changed++;
        else if (may_have_exits && !site.is_allocator && choice_makes_frames(choice))
            plan->functions[i].parts = PLANS_ENTRY | PLANS_EXITS;
        else
            plan->functions[i].parts = PLANS_ENTRY;
    }
    if (changed)
        publish_note("%zu functions of %s were not traced: a debugger or another tool has changed their code",
                     changed, target->path);
}

/* Gives exits to a function that another leads to. Returns false if it has them already. */
static bool add_target(struct area_plan *plan, size_t index)
{
    const struct function_list *list = plan->target->functions;
    const struct function *function = &list->items[index];
    uint8_t *parts = &plan->functions[index].parts;
    if (*parts & PLANS_EXITS || !function->has_exits_in_place)
        return false;
    *parts |= PLANS_EXITS;
    for (uint32_t i = 0; i < function->exit_count; i++)
        if (list->exits[function->first_exit + i].is_in_entry && function->site_bytes &&
            entry_is_as_linked(plan, function))
            *parts |= PLANS_ENTRY;
    return true;
}

/* An exit with no window of its own is seen where its target ends. */
static void add_targets(struct area_plan *plan)
{
    const struct function_list *list = plan->target->functions;
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (size_t index = 0; index < list->count; index++) {
            const struct function *function = &list->items[index];
            for (uint32_t i = 0; plan->functions[index].parts & PLANS_EXITS && i < function->exit_count;
                 i++) {
                const struct function_exit *exit = &list->exits[function->first_exit + i];
                size_t target =
                    exit->bytes || exit->is_in_entry ? index : function_list_index_at(list, exit->target);
                has_changed |= add_target(plan, target) && target < index;
            }
        }
    }
}

/* An exception that leaves a traced call may land in any function. */
static void add_landings(struct area_plan *plan)
{
    const struct function_list *list = plan->target->functions;
    bool has_exits = false;
    for (size_t i = 0; i < list->count; i++)
        has_exits |= plan->functions[i].parts & PLANS_EXITS;
    for (size_t i = 0; has_exits && i < list->count; i++)
        plan->functions[i].parts |= list->items[i].landing_count ? PLANS_LANDINGS : 0;
}

static void count_sites(struct area_plan *plan)
{
    char room[SYMBOL_ROOM_BYTES];
    for (size_t i = 0; i < plan->target->functions->count; i++) {
        const struct function *function = &plan->target->functions->items[i];
        struct planned_function *planned = &plan->functions[i];
        if (!planned->parts)
            continue;
        struct site site = area_plan_describe(plan, i, room);
        planned->site = (uint32_t)plan->site_count++;
        plan->exit_count += planned_exits(function, planned->parts, &(uint32_t){0});
        plan->name_bytes += (site.symbol ? strlen(site.symbol) + 1 : 0) + aliases_size(site.aliases);
        plan->fingerprint = hash_bytes(plan->fingerprint, &site.address, sizeof site.address);
        plan->fingerprint = hash_bytes(plan->fingerprint, &site.index, sizeof site.index);
        uint8_t traits[] = {planned->parts, entry_bytes(function), site.is_for_tracers, site.is_allocator};
        plan->fingerprint = hash_bytes(plan->fingerprint, traits, sizeof traits);
    }
}

int area_plan_init(struct area_plan *plan, const struct patch_target *target,
                   const struct patch_area *earlier)
{
    *plan =
        (struct area_plan){target, earlier, pages_create(target->functions->count * sizeof *plan->functions),
                           .fingerprint = HASH_SEED + target->may_hop};
    if (!plan->functions)
        return -ENOMEM;
    module_name(target->path, plan->module);
    choose_functions(plan);
    add_targets(plan);
    add_landings(plan);
    count_sites(plan);
    return 0;
}

void area_plan_deinit(struct area_plan *plan)
{
    pages_destroy(plan->functions, plan->target->functions->count * sizeof *plan->functions);
}
