/*
 * A patch site becomes a jump to its function's trampoline, which loads the address of a `struct site` and
 * jumps to the hook named there. Where the jump covers anything but exactly its own length of NOPs, the
 * trampoline is a wide one (arch/patch.h).
 *
 * A jump can be planted only while a module is being loaded, or while all threads are stopped. So in a trail
 * whose settings can change, every function gets a site at once.
 */
#include "runtime/patch/area.h"

#include "arch/decoder.h"
#include "arch/patch.h"
#include "base/pages.h"
#include "elf/names/names.h"
#include "runtime/core/runtime.h"
#include "runtime/hooks/stubs.h"
#include "runtime/interpose/interpose.h"
#include "runtime/patch/choice.h"
#include "runtime/patch/module_memory.h"
#include "runtime/patch/unwinding.h"
#include "runtime/trail/prefault.h"
#include "runtime/trail/publish.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

_Static_assert(sizeof((struct patch_area *)NULL)->module == MODULE_NAME_BYTES, "a module's name fits");

struct plan {
    const struct patch_target *target;
    bool *has_site; /* for each function */
    size_t site_count;
    size_t name_bytes;
    bool is_wide;
    uint64_t fingerprint;
    char module[MODULE_NAME_BYTES];
};

/* `room` has SYMBOL_ROOM_BYTES. */
static struct site describe(const struct patch_target *target, size_t index, char *room)
{
    const struct function *function = &target->functions->items[index];
    uintptr_t start = target->loaded->dlpi_addr + function->address;
    return (struct site){
        .function = target->first_function + (uint32_t)index,
        .patch = (uint8_t *)start + function->site_offset,
        .symbol = function_symbol(function, room),
        .aliases = function->aliases,
        .address = function->address,
        .index = (uint32_t)index,
        .covered = function->site_bytes,
        .is_relocated = function->is_relocated,
        .is_for_tracers = !function->was_analysed || target->traces_relocated,
        .is_library_call = function->is_library_call,
        .is_allocator =
            !*target->loaded->dlpi_name && !function->is_library_call && interpose_allocator_at(start),
    };
}

static bool is_wide(const struct site *site)
{
    return site->is_relocated || site->covered != JUMP_BYTES;
}

static struct cursor linked_code(const struct patch_target *target, const struct site *site)
{
    return elf_bytes_at(target->file, (uintptr_t)site->patch - target->loaded->dlpi_addr, PF_X);
}

/* Whether no other tool has changed the site's code. The runtime's own changes do not count: fused NOPs, and
 * a jump from an earlier trail that could not be removed. */
static bool is_as_linked(const struct patch_target *target, const struct site *site,
                         const struct patch_area *list)
{
    struct cursor linked = linked_code(target, site);
    if (cursor_left(&linked) < site->covered)
        return false;
    uint8_t fused[JUMP_BYTES];
    arch_fuse_nops(memcpy(fused, linked.at, sizeof fused));
    if (memcmp(site->patch, linked.at, site->covered) == 0 ||
        (!is_wide(site) && memcmp(site->patch, fused, sizeof fused) == 0))
        return true;
    for (; list; list = list->earlier)
        if (arch_jump_target(site->patch) - (uintptr_t)list->code < list->code_bytes)
            return true;
    return false;
}

static void make_plan(struct plan *plan, const struct patch_area *list)
{
    const struct patch_target *target = plan->target;
    size_t changed = 0;
    char room[SYMBOL_ROOM_BYTES];
    for (size_t i = 0; i < target->functions->count; i++) {
        if (!target->functions->items[i].site_bytes)
            continue;
        struct site site = describe(target, i, room);
        if (!runtime.changeable && !runtime.is_attached &&
            !choice_for(&site, plan->module, target->loaded).bits)
            continue;
        if (!is_as_linked(target, &site, list)) {
            changed++;
            continue;
        }
        plan->has_site[i] = true;
        plan->site_count++;
        plan->is_wide |= is_wide(&site);
        plan->name_bytes += (site.symbol ? strlen(site.symbol) + 1 : 0) + aliases_size(site.aliases);
        plan->fingerprint = hash_bytes(plan->fingerprint, &site.address, sizeof site.address);
        plan->fingerprint = hash_bytes(plan->fingerprint, &site.index, sizeof site.index);
        plan->fingerprint = hash_bytes(plan->fingerprint,
                                       (uint8_t[]){site.covered, site.is_for_tracers, site.is_allocator}, 3);
    }
    if (changed)
        publish_note("%zu functions of %s were not traced: a debugger or another tool has changed their code",
                     changed, target->path);
}

/* Returns 0, or -ERANGE if the relocated code cannot reach what it refers to. */
static int write_code(const struct plan *plan, const struct decoder *decoder, struct patch_area *area,
                      struct site *site)
{
    size_t number = (size_t)(site - area->sites);
    struct cursor linked = linked_code(plan->target, site);
    memcpy(site->original, linked.at, JUMP_BYTES);
    site->body = (uintptr_t)site->patch + site->covered;
    if (!plan->is_wide) {
        arch_write_trampoline(site->trampoline = area->code + number * TRAMPOLINE_BYTES, site);
        return 0;
    }
    uint8_t *code = area->code + number * WIDE_TRAMPOLINE_BYTES;
    site->gate = is_wide(site) ? code : NULL;
    return wide_trampoline_write(code, code + area->code_bytes, decoder, linked.at, site);
}

static const char *copy_name(char **room, const char *text, size_t size)
{
    *room += size;
    return text ? memcpy(*room - size, text, size) : NULL;
}

static int fill(const struct plan *plan, struct patch_area *area)
{
    const struct patch_target *target = plan->target;
    struct decoder *decoder = NULL;
    char *names = (char *)(area->sites + plan->site_count);
    char room[SYMBOL_ROOM_BYTES];
    for (size_t i = 0; i < target->functions->count; i++) {
        if (!plan->has_site[i])
            continue;
        struct site *site = &area->sites[area->site_count];
        *site = describe(target, i, room);
        if (site->is_relocated && !decoder && !(decoder = decoder_create()))
            return -errno;
        if (write_code(plan, decoder, area, site) < 0)
            continue;
        site->symbol = copy_name(&names, site->symbol, site->symbol ? strlen(site->symbol) + 1 : 0);
        site->aliases = copy_name(&names, site->aliases, aliases_size(site->aliases));
        if (site->is_allocator)
            site->body = interpose_divert(target->loaded->dlpi_addr + site->address, site->body);
        area->site_count++;
    }
    decoder_destroy(decoder);
    return 0;
}

/* The memory holds the trampolines; for wide ones, their origins and their unwind tables; and then the struct
 * patch_area, its sites and their names. */
static int create(const struct plan *plan, struct patch_area **created)
{
    size_t code_bytes =
        round_up(plan->site_count * (plan->is_wide ? WIDE_TRAMPOLINE_BYTES : TRAMPOLINE_BYTES), page_bytes());
    size_t fixed_bytes = plan->is_wide ? 2 * code_bytes + WIDE_TRAMPOLINE_TABLES_BYTES : code_bytes;
    size_t size =
        fixed_bytes +
        round_up(sizeof **created + plan->site_count * sizeof(struct site) + plan->name_bytes, page_bytes());
    uint8_t *code = map_near(plan->target->loaded, size);
    if (!code)
        return -ENOMEM;
    struct patch_area *area = (struct patch_area *)(code + fixed_bytes);
    *area = (struct patch_area){code, code_bytes, size, .fingerprint = plan->fingerprint};
    memcpy(area->module, plan->module, sizeof area->module);
    int result = fill(plan, area);
    arch_flush_code(code, code_bytes);
    if (result == 0 && mprotect(code, code_bytes, PROT_READ | PROT_EXEC) < 0)
        result = -errno;
    if (result == 0 && plan->is_wide)
        result = unwinding_add(code, code_bytes,
                               wide_trampoline_write_tables(code + 2 * code_bytes, code, code_bytes));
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
static void bind(const struct patch_target *target, struct patch_area *area)
{
    for (struct site *site = area->sites; site < area->sites + area->site_count; site++) {
        uint32_t function = target->first_function + site->index;
        runtime.has_stale_stubs |= site->function != function;
        STORE(site->function, function);
        STORE_RELEASE(site->key, stub_key(site->body, function));
        site->is_dropped = false;
        choice_apply(site, choice_for(site, area->module, target->loaded));
    }
    prefault(area->code, area->size);
}

int area_prepare(const struct patch_target *target, struct patch_area **list)
{
    struct plan plan = {target, pages_create(target->functions->count), .fingerprint = HASH_SEED};
    if (!plan.has_site)
        return -ENOMEM;
    module_name(target->path, plan.module);
    make_plan(&plan, *list);
    struct patch_area *area = take_equal(list, plan.fingerprint);
    int result = plan.site_count && !area ? create(&plan, &area) : 0;
    pages_destroy(plan.has_site, target->functions->count);
    if (!area)
        return result;
    runtime.has_stale_stubs |= *list != NULL;
    area->earlier = *list;
    *list = area;
    bind(target, area);
    return 1;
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
