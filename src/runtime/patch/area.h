/* The memory near a module that holds its sites, their trampolines, and any relocated code. */
#pragma once

#include "elf/functions.h"
#include "runtime/hooks/site.h"

#include <link.h>

/* This struct lies within the memory that it describes. That stays mapped for as long as the module is
 * loaded, because a call that is still open may need it. */
struct patch_area {
    uint8_t *code;
    size_t code_bytes;
    size_t size;
    uint64_t fingerprint;       /* equal for areas that have the same sites */
    struct patch_area *earlier; /* the next in the list: an area that was made for an earlier trail */
    char module[256];
    size_t site_count;
    struct site sites[];
};

struct patch_target {
    const struct dl_phdr_info *loaded;
    const char *path;
    const struct elf_file *file;
    const struct function_list *functions;
    uint32_t first_function;
    bool traces_relocated; /* if false, functions without NOPs get sites only for probes and kmem */
};

/* Puts an area with the chosen sites at the head of the module's list. Returns 1; or 0 if no site is chosen;
 * or -errno. */
int area_prepare(const struct patch_target *target, struct patch_area **list);
/* For a module that has been unloaded. */
void areas_destroy(struct patch_area *list);
