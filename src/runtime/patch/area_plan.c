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
#include "runtime/trail/publish.h"

#include <errno.h>
#include <string.h>

static bool is_for_tracers(const struct patch_target *target, const struct function *function)
{
    return !function->was_analysed || target->traces_relocated;
}

static bool is_allocator(const struct patch_target *target, const struct function *function)
{
    return !*target->loaded->dlpi_name && !function->is_library_call &&
           interpose_allocator_at(target->loaded->dlpi_addr + function->address);
}

void area_plan_describe(const struct area_plan *plan, size_t index, char *room, struct site *site)
{
    const struct patch_target *target = plan->target;
    const struct function *function = &target->functions->items[index];
    site->function = target->first_function + (uint32_t)index;
    site->changes = function->late.changes | trampoline_guard_changes(entry_guard_of(function));
    site->symbol = function_symbol(function, room);
    site->aliases = function->aliases;
    site->address = function->address;
    site->index = (uint32_t)index;
    site->is_for_tracers = is_for_tracers(target, function);
    site->is_library_call = function->is_library_call;
    site->is_allocator = is_allocator(target, function);
}

static void find_loaded_names(struct area_plan *plan)
{
    const struct elf_file *file = plan->target->file;
    struct cursor names = elf_symbols(file, SHT_DYNSYM).names;
    const Elf64_Shdr *section = elf_section_named(file, ".dynstr");
    struct cursor loaded = section ? elf_bytes_at(file, section->sh_addr, PF_R) : (struct cursor){0};
    if (!loaded.at || loaded.at != names.at || cursor_left(&loaded) < cursor_left(&names))
        return;
    plan->dynamic_names = names;
    plan->loaded_names = (const char *)(plan->target->loaded->dlpi_addr + section->sh_addr);
}

const char *area_plan_loaded_name(const struct area_plan *plan, const char *name)
{
    size_t offset = (uintptr_t)name - (uintptr_t)plan->dynamic_names.at;
    return offset < cursor_left(&plan->dynamic_names) ? plan->loaded_names + offset : NULL;
}

static void fetch_code(const struct area_plan *plan, uintptr_t address)
{
    __builtin_prefetch((const void *)address);
    __builtin_prefetch(area_plan_linked_code(plan, address).at);
}

void area_plan_fetch_ahead(const struct area_plan *plan, size_t index)
{
    const struct function_list *list = plan->target->functions;
    if ((index += FUNCTIONS_FETCHED_AHEAD) >= list->count)
        return;
    const struct function *function = &list->items[index];
    fetch_code(plan, entry_address(plan->target, function));
    uint32_t first;
    for (uint32_t i = planned_exits(function, plan->functions[index].parts, &first); i--;)
        fetch_code(plan, plan->target->loaded->dlpi_addr + function->address + list->exits[first + i].offset);
}

struct cursor area_plan_linked_code(const struct area_plan *plan, uintptr_t address)
{
    return elf_bytes_at(plan->target->file, address - plan->target->loaded->dlpi_addr, PF_X);
}

static bool leads_into(const struct patch_area *area, const uint8_t *code)
{
    return arch_jump_target(code) - (uintptr_t)area->code < area->code_bytes;
}

static bool window_has_donor_at(const struct window *window, const uint8_t *code)
{
    return window->to_donor &&
           (code == window->patch + window->hop || code + JUMP_BYTES == window->patch + window->hop);
}

/* A donor's jump and its hop stay for good, and a later analysis may have put a window where one of them is.
 */
static bool is_in_donor(const struct patch_area *area, const uint8_t *code)
{
    for (size_t i = 0; area->may_hop && i < area->site_count; i++)
        for (uint32_t number = 0; number <= area->sites[i].exit_count; number++)
            if (window_has_donor_at(number ? &area->sites[i].exits[number - 1].window : &area->sites[i].entry,
                                    code))
                return true;
    FOR_EACH_USDT_PLACE (place, &area->usdt)
        if (window_has_donor_at(&place->own, code))
            return true;
    return false;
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
        is_own |= leads_into(area, code) && !is_in_donor(area, code);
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
    struct chooser chooser = chooser_for(plan->module, target->loaded, target->usdt);
    size_t changed = 0;
    struct site site = {0};
    char room[SYMBOL_ROOM_BYTES];
    for (size_t i = 0; i < target->functions->count; i++) {
        const struct function *function = &target->functions->items[i];
        bool may_have_exits = target->patches_exits && function->has_exits_in_place;
        if (!function->site_bytes)
            continue;
        area_plan_describe(plan, i, room, &site);
        struct choice choice = plan->functions[i].choice = choice_for(&chooser, &site);
        if (!takes_all && !choice.bits)
            continue;
        area_plan_fetch_ahead(plan, i);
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
        planned->site = (uint32_t)plan->site_count++;
        plan->exit_count += planned_exits(function, planned->parts, &(uint32_t){0});
        function_list_fetch_name_ahead(plan->target->functions, i);
        const char *symbol = function_symbol(function, room);
        plan->name_bytes += (symbol && !area_plan_loaded_name(plan, symbol) ? strlen(symbol) + 1 : 0) +
                            aliases_size(function->aliases);
        plan->fingerprint = hash_bytes(plan->fingerprint, &function->address, sizeof function->address);
        plan->fingerprint = hash_bytes(plan->fingerprint, &(uint32_t){(uint32_t)i}, sizeof(uint32_t));
        uint8_t traits[] = {planned->parts, entry_bytes(function), is_for_tracers(plan->target, function),
                            is_allocator(plan->target, function)};
        plan->fingerprint = hash_bytes(plan->fingerprint, traits, sizeof traits);
    }
}

int area_plan_init(struct area_plan *plan, const struct patch_target *target,
                   const struct patch_area *earlier)
{
    *plan = (struct area_plan){target, earlier,
                               pages_create_populated(target->functions->count * sizeof *plan->functions),
                               .fingerprint = HASH_SEED + target->may_hop};
    if (!plan->functions ||
        usdt_places_init(&plan->usdt, target->usdt, target->functions, target->may_hop) < 0) {
        area_plan_deinit(plan);
        return -ENOMEM;
    }
    plan->fingerprint = usdt_places_hash(plan->fingerprint, &plan->usdt);
    module_name(target->path, plan->module);
    find_loaded_names(plan);
    choose_functions(plan);
    add_targets(plan);
    add_landings(plan);
    count_sites(plan);
    return 0;
}

void area_plan_deinit(struct area_plan *plan)
{
    usdt_places_deinit(&plan->usdt);
    pages_destroy(plan->functions, plan->target->functions->count * sizeof *plan->functions);
}
