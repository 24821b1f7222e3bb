#include "runtime/interpose/detours.h"

#include "arch/patch.h"
#include "base/pages.h"
#include "runtime/patch/module_memory.h"

struct detour_page {
    size_t count;
    struct {
        void **import;
        uint8_t *jump;
        void *target;
    } items[SMALLEST_PAGE_BYTES / (3 * sizeof(void *)) - 1];
};

void **detours_find(const struct detours *detours, const struct import *import)
{
    for (size_t i = 0; detours->page && i < detours->page->count; i++)
        /* A fresh copy of the module, at the same place, has its jump as it was linked. */
        if (detours->page->items[i].import == import->place &&
            arch_find_jump_through(detours->page->items[i].jump, PLT_JUMP_BYTES,
                                   &detours->page->items[i].target))
            return &detours->page->items[i].target;
    return NULL;
}

struct redirection {
    uint8_t *jump;
    void **place;
};

static void redirect(const void *context, uintptr_t start, size_t size)
{
    const struct redirection *redirection = context;
    if ((uintptr_t)redirection->jump - start < size)
        arch_redirect_jump(redirection->jump, redirection->place);
}

void **detours_make(struct detours *detours, const struct import *import, const struct elf_file *file)
{
    const Elf64_Shdr *section = elf_section_named(file, ".plt.got");
    if (!section)
        return NULL;
    struct cursor code = elf_bytes_at(file, section->sh_addr, PF_X);
    uint8_t *jump = arch_find_jump_through((uint8_t *)(import->module->dlpi_addr + section->sh_addr),
                                           min_u64(section->sh_size, cursor_left(&code)), import->place);
    if (jump && !detours->page)
        detours->page = map_near(import->module, sizeof *detours->page);
    struct detour_page *page = detours->page;
    if (!jump || !page || page->count == COUNT_OF(page->items))
        return NULL;
    page->items[page->count].import = import->place;
    page->items[page->count].jump = jump;
    page->items[page->count].target = LOAD(*import->place);
    if (change_code(import->module, redirect, &(struct redirection){jump, &page->items[page->count].target}) <
        0)
        return NULL;
    return &page->items[page->count++].target;
}

void detours_deinit(struct detours *detours)
{
    pages_destroy(detours->page, sizeof *detours->page);
}
