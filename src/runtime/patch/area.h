/* The memory near a module that holds its sites, their trampolines, and any moved code. */
#pragma once

#include "elf/functions.h"
#include "runtime/hooks/site.h"

#include <link.h>

/* It lies within its own memory, which stays for as long as the module: calls in flight may need it. */
struct patch_area {
    uint8_t *code;
    size_t code_bytes;
    size_t size;
    uint64_t fingerprint;       /* equal for areas that have the same sites */
    struct patch_area *earlier; /* one that was made for another trail */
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
    bool traces_relocated; /* else functions without NOPs get sites for probes and kmem alone */
};

/* Puts an area with the chosen sites at the head of the module's list. False, with a note if due, if it has
 * none. */
bool area_prepare(const struct patch_target *target, struct patch_area **list);
/* For a module that has been unloaded. */
void areas_destroy(struct patch_area *list);
