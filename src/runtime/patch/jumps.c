/*
 * A thread may be between any two of a function's first instructions, so a jump can be planted only while the
 * module is being loaded or all threads are stopped. But no thread can be in the middle of a jump. So the
 * port can switch a jump under running threads, and can usually put the original bytes back (arch/patch.h).
 */
#include "runtime/patch/jumps.h"

#include "arch/patch.h"
#include "base/pages.h"
#include "runtime/core/runtime.h"
#include "runtime/patch/module_memory.h"
#include "runtime/trail/apply.h"
#include "runtime/trail/publish.h"

#include <string.h>
#include <sys/mman.h>

#define FOR_EACH_SITE(site, area)                                                                            \
    for (struct site *site = (area)->sites; site < (area)->sites + (area)->site_count; site++)

/* A jump can bypass its gate if it will never be switched off, but only removed. */
static void encode_jump(const struct site *site, uint8_t bytes[JUMP_BYTES])
{
    bool uses_gate = site->gate && (runtime.changeable || !arch_can_restore(site->patch));
    arch_encode_jump(bytes, site->patch, uses_gate ? site->gate : site->trampoline);
    if (!site->gate)
        arch_switch_jump(bytes, site->choice);
}

static bool wants_jump(const struct site *site)
{
    return site->choice ||
           (runtime.changeable && (site->is_for_tracers || site->is_allocator || site->is_library_call));
}

static void switch_gates(struct patch_area *area, bool may_be_on)
{
    bool differs = false;
    FOR_EACH_SITE (site, area)
        differs |= site->gate && wide_trampoline_is_on(site->gate) != (may_be_on && site->choice);
    if (!differs)
        return;
    /* If this is refused, a gate that stays on leads to a hook that does nothing. */
    if (mprotect(area->code, area->code_bytes, PROT_READ | PROT_WRITE | PROT_EXEC) < 0) {
        apply_note_failure(APPLY_NO_PATCHES);
        return;
    }
    FOR_EACH_SITE (site, area)
        if (site->gate)
            wide_trampoline_switch(site->gate, may_be_on && site->choice);
    arch_flush_code(area->code, area->code_bytes);
    mprotect(area->code, area->code_bytes, PROT_READ | PROT_EXEC);
}

static void plant(const void *context, uintptr_t start, size_t size)
{
    FOR_EACH_SITE (site, (struct patch_area *)context) {
        if (!range_fits((uintptr_t)site->patch - start, JUMP_BYTES, size) || !wants_jump(site))
            continue;
        encode_jump(site, site->patch);
        site->is_planted = true;
    }
}

int jumps_plant(const struct dl_phdr_info *loaded, struct patch_area *area)
{
    switch_gates(area, true);
    return change_code(loaded, plant, area);
}

static void fuse_nops(const void *context, uintptr_t start, size_t size)
{
    const struct patch_target *target = context;
    for (size_t i = 0; i < target->functions->count; i++) {
        const struct function *function = &target->functions->items[i];
        uintptr_t site = target->loaded->dlpi_addr + function->address + function->site_offset;
        if (function->site_bytes && !function->is_relocated && range_fits(site - start, JUMP_BYTES, size))
            arch_fuse_nops((uint8_t *)site);
    }
}

void jumps_fuse_nops(const struct patch_target *target)
{
    change_code(target->loaded, fuse_nops, target);
}

struct switching {
    struct patch_area *area;
    bool removes;
};

/* A site with a gate costs two jumps even while it is off. That is too much for a budget, so the jump of a
 * function that the budget has dropped is removed. */
static bool must_restore(const struct site *site, bool removes)
{
    return (removes || (site->gate && !site->choice && (site->is_dropped || !runtime.changeable))) &&
           arch_can_restore(site->patch);
}

static bool needs_change(const struct site *site, bool removes)
{
    return site->is_planted && (must_restore(site, removes) ||
                                (!site->gate && arch_jump_is_on(site->patch) != (!removes && site->choice)));
}

static void switch_jumps(const void *context, uintptr_t start, size_t size)
{
    const struct switching *switching = context;
    FOR_EACH_SITE (site, switching->area) {
        if ((uintptr_t)site->patch - start >= size || !needs_change(site, switching->removes))
            continue;
        if (must_restore(site, switching->removes))
            site->is_planted = arch_restore(site->patch, site->original) < 0;
        else
            arch_switch_jump(site->patch, !switching->removes && site->choice);
    }
}

static void switch_area(const struct dl_phdr_info *loaded, struct switching switching)
{
    bool differs = false;
    FOR_EACH_SITE (site, switching.area)
        differs |= needs_change(site, switching.removes);
    int result = differs ? change_code(loaded, switch_jumps, &switching) : 0;
    if (result < 0) {
        publish_note("%s kept its earlier functions: its code cannot be made writable (%s)",
                     switching.area->module, strerrordesc_np(-result));
        apply_note_failure(APPLY_NO_PATCHES);
    }
    switch_gates(switching.area, !switching.removes);
    synchronize_code();
}

/* A jump that would span two pages does not count: an attach leaves it out, and reports that itself. */
static bool awaits_a_stop(const struct site *site)
{
    return site->choice && !site->is_planted && runtime.changeable &&
           (uintptr_t)site->patch % page_bytes() <= page_bytes() - JUMP_BYTES;
}

void jumps_switch(const struct dl_phdr_info *loaded, struct patch_area *area)
{
    switch_area(loaded, (struct switching){area, false});
    size_t missing = 0;
    FOR_EACH_SITE (site, area)
        missing += awaits_a_stop(site);
    if (missing)
        publish_note("some functions of %s have no patch, which only a stop can give them; run 'ftrail "
                     "attach' on the process",
                     area->module);
}

size_t jumps_remove(const struct dl_phdr_info *loaded, struct patch_area *area)
{
    switch_area(loaded, (struct switching){area, true});
    size_t left = 0;
    FOR_EACH_SITE (site, area)
        left += site->is_planted;
    return left;
}

size_t jumps_list_edits(struct patch_area *area, bool plants, struct code_edit *edits)
{
    size_t count = 0;
    switch_gates(area, plants);
    FOR_EACH_SITE (site, area) {
        struct code_edit *edit = &edits[count];
        *edit = (struct code_edit){.address = (uintptr_t)site->patch,
                                   .guarded = site->is_planted ? 0 : site->covered};
        memcpy(edit->before, site->patch, JUMP_BYTES);
        memcpy(edit->after, site->original, JUMP_BYTES);
        if (plants && wants_jump(site))
            encode_jump(site, edit->after);
        count += (site->is_planted || (plants && wants_jump(site))) &&
                 memcmp(edit->before, edit->after, JUMP_BYTES) != 0;
    }
    return count;
}

static bool has_own_jump(const struct site *site)
{
    uintptr_t target = arch_jump_target(site->patch);
    return target && (target == (uintptr_t)site->gate || target == (uintptr_t)site->trampoline);
}

size_t jumps_review(struct patch_area *area)
{
    size_t missing = 0;
    FOR_EACH_SITE (site, area) {
        site->is_planted = has_own_jump(site);
        missing += !site->is_planted && wants_jump(site);
    }
    return missing;
}

bool jumps_are_there(const struct patch_area *area)
{
    for (size_t i = 0; area && i < area->site_count; i++)
        if (area->sites[i].is_planted)
            return has_own_jump(&area->sites[i]);
    return true;
}
