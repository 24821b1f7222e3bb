/* Points the selected functions of one module at the hooks. */
#pragma once

#include "runtime/site.h"
#include "select/functions.h"

#include <link.h>

/* The memory near a module that holds its trampolines and sites. */
struct patch_area {
    void *start;
    size_t size;
    struct site *sites;
    size_t site_count; /* 0 if nothing was patched */
    const char *module_name;
};

struct patch_target {
    const struct dl_phdr_info *loaded;
    const char *path;
    const struct elf_file *file;
    const struct function_list *functions;
    uint32_t first_function;
    bool may_be_running;
};

/* What cannot be patched is left alone, with a note. */
void patch_module(const struct patch_target *target, struct patch_area *area);
/* Makes the area's sites follow the current settings. */
void patch_choose_again(struct patch_area *area);
/* Switches the chosen sites on, or all of them off, while the module's code runs. */
void patch_switch(const struct dl_phdr_info *loaded, const struct patch_area *area, bool on);
/* For a module that has been unloaded. */
void patch_area_deinit(struct patch_area *area);

/* The addresses that a loaded module spans. */
void module_extent(const struct dl_phdr_info *loaded, uintptr_t *start, uintptr_t *end);

/* Writable memory that all of the module can reach with a jump, or NULL. */
void *map_near(const struct dl_phdr_info *loaded, size_t size);

typedef void code_change(const void *context, uintptr_t start, size_t size);
/* Runs `change` on each of the module's code segments, while that is writable. Returns 0 or -errno. */
int change_code(const struct dl_phdr_info *loaded, code_change *change, const void *context);
