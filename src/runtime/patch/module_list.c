#include "runtime/patch/module_list.h"

#include "base/pages.h"
#include "runtime/core/loader.h"
#include "runtime/events/probe_points.h"
#include "runtime/fetch/constants.h"
#include "runtime/hooks/return_address.h"
#include "runtime/patch/jumps.h"
#include "runtime/patch/module_memory.h"
#include "runtime/patch/state.h"

#include <string.h>

static struct module_list *const modules = &patch_state.modules;

static uint64_t identity_of(const struct dl_phdr_info *loaded)
{
    uint64_t hash = hash_bytes(HASH_SEED, &loaded->dlpi_addr, sizeof loaded->dlpi_addr);
    hash = hash_bytes(hash, loaded->dlpi_name, strlen(loaded->dlpi_name));
    for (const Elf64_Phdr *segment = loaded->dlpi_phdr; segment < loaded->dlpi_phdr + loaded->dlpi_phnum;
         segment++) {
        hash = hash_bytes(hash, &segment->p_memsz, sizeof segment->p_memsz);
        if (segment->p_type == PT_NOTE && segment->p_vaddr)
            hash = hash_bytes(hash, (const void *)(loaded->dlpi_addr + segment->p_vaddr), segment->p_memsz);
    }
    return hash;
}

struct module *module_list_find(const struct dl_phdr_info *loaded)
{
    uint64_t identity = identity_of(loaded);
    for (size_t i = 0; i < modules->count; i++) {
        struct module *module = &modules->items[i];
        /* The same file may have been unloaded and loaded again at the same address. It then has no jumps. */
        if (module->identity == identity && jumps_are_there(module->traced.areas))
            return module;
    }
    return NULL;
}

struct module *module_list_add(const struct dl_phdr_info *loaded)
{
    if (modules->count == modules->capacity) {
        size_t capacity =
            modules->capacity ? modules->capacity * 2 : SMALLEST_PAGE_BYTES / sizeof *modules->items;
        struct module *items = pages_create(capacity * sizeof *items);
        if (!items)
            return NULL;
        for (size_t i = 0; i < modules->count; i++)
            items[i] = modules->items[i];
        pages_destroy(modules->items, modules->capacity * sizeof *items);
        modules->items = items;
        modules->capacity = capacity;
    }
    uintptr_t start;
    uintptr_t end;
    module_extent(loaded, &start, &end);
    struct module *module = &modules->items[modules->count++];
    *module = (struct module){.identity = identity_of(loaded),
                              .mapping = {.start = start, .end = end, .bias = loaded->dlpi_addr}};
    return module;
}

static int mark_present(struct dl_phdr_info *loaded, size_t size, void *context)
{
    (void)size, (void)context;
    struct module *module = module_list_find(loaded);
    if (module)
        module->is_present = true;
    return 0;
}

static void forget(struct module *module)
{
    return_addresses_forget(module->mapping.start);
    points_forget(module->mapping.start, module->mapping.end);
    if (module->has_known_constants)
        constants_forget(module->mapping.start, module->mapping.end);
    areas_destroy(module->traced.areas);
    usdt_module_destroy(module->traced.usdt);
    detours_deinit(&module->imports.detours);
}

void module_list_prune(void)
{
    for (size_t i = 0; i < modules->count; i++)
        modules->items[i].is_present = false;
    loader.iterate_modules(mark_present, NULL);
    size_t kept = 0;
    for (size_t i = 0; i < modules->count; i++) {
        if (modules->items[i].is_present)
            modules->items[kept++] = modules->items[i];
        else
            forget(&modules->items[i]);
    }
    modules->count = kept;
}
