/* The memory near a module that holds its sites, their trampolines, and any relocated code. */
#pragma once

#include "arch/trampoline.h"
#include "elf/functions.h"
#include "runtime/hooks/site.h"
#include "runtime/hooks/stubs.h"
#include "runtime/patch/usdt_places.h"

#include <link.h>

/* This struct lies within the memory that it describes. That stays mapped for as long as the module is
 * loaded, because a call that is still open may need it. */
struct patch_area {
    uint8_t *code;
    size_t code_bytes;
    size_t size;
    uint64_t fingerprint;       /* equal for areas that have the same sites */
    struct patch_area *earlier; /* the next in the list: an area that was made for an earlier trail */
    /* The slots of the hooks that all of its trampolines share. */
    void (*tail_call_hook)(void);
    void (*landing_hook)(void);
    char module[256];
    bool may_hop;
    bool has_exits;    /* any of its sites has */
    size_t exit_count; /* of all its sites */
    struct usdt_places usdt;
    size_t site_count;
    struct site sites[];
};

#define FOR_EACH_SITE(site, area)                                                                            \
    for (struct site *site = (area)->sites; site < (area)->sites + (area)->site_count; site++)

struct patch_target {
    const struct dl_phdr_info *loaded;
    const char *path;
    const struct elf_file *file;
    const struct function_list *functions;
    uint32_t first_function;
    struct usdt_module *usdt; /* NULL unless `functions` has its windows */
    bool traces_relocated;    /* if false, functions without NOPs get sites only for probes and kmem */
    bool patches_exits;
    bool may_hop; /* it is being loaded. A stop could not write a hop and its window as one edit */
};

static inline struct entry_guard entry_guard_of(const struct function *function)
{
    return (struct entry_guard){function->late.frame_bytes, function->late.uses_stack,
                                function->late.sets_flags};
}

/* The site's `needs_stub`, while its exits are not all seen in place. */
static inline uint8_t site_stub_need(const struct site *site)
{
    return site->reads_return_address ? STUB_IS_FORBIDDEN : STUB_IS_NEEDED;
}

/* Puts an area with the chosen sites at the head of the module's list. Returns 1; or 0 if no site is chosen;
 * or -errno. */
int area_prepare(const struct patch_target *target, struct patch_area **list);
/* Whether any of the areas was made with `may_hop`. */
bool areas_have_hops(const struct patch_area *list);
/* For a module that has been unloaded. */
void areas_destroy(struct patch_area *list);
