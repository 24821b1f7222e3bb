/*
 * A thread may be between any two instructions of a window, so its jump can be planted only while the module
 * is being loaded or all threads are stopped, unless the window has just one. But no thread can be in the
 * middle of a jump. So the port can switch a jump under running threads, and can usually put the original
 * bytes back (arch/patch.h).
 */
#include "runtime/patch/jumps.h"

#include "arch/patch.h"
#include "base/pages.h"
#include "runtime/core/runtime.h"
#include "runtime/patch/exits.h"
#include "runtime/patch/module_memory.h"
#include "runtime/trail/apply.h"
#include "runtime/trail/publish.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

/* What one pass over an area's windows may do. */
struct patching {
    struct patch_area *area;
    bool is_stopped; /* no thread can be running the module */
    bool may_remove; /* a jump that is not wanted, or the hook of an exit */
    bool wants_none;
};

enum jump_state {
    JUMP_ABSENT,
    JUMP_OFF,
    JUMP_ON,
};

/*
 * A site with a gate costs two jumps even while it is off. That is too much for a budget, so the jump of a
 * function that the budget has dropped is removed.
 */
static enum jump_state entry_state(const struct site *site)
{
    bool is_on = site->choice || site->entry.is_for_usdt;
    for (uint32_t i = 0; i < site->exit_count; i++)
        is_on |= site->exits[i].is_in_entry && site->exits[i].is_wanted;
    bool stays_ready =
        runtime.changeable && (site->is_for_tracers || site->is_allocator || site->is_library_call);
    if (site->gate)
        return is_on || (stays_ready && !site->is_dropped) ? JUMP_ON : JUMP_ABSENT;
    if (is_on)
        return JUMP_ON;
    return stays_ready || site->entry.is_planted ? JUMP_OFF : JUMP_ABSENT;
}

struct window_wish {
    struct window *window;
    enum jump_state state;
    bool is_switchable; /* it is a jump over NOPs, and so can be JUMP_OFF */
    bool is_entry;
};

/* The windows come in groups: one for each site, and a last one for the USDT sites that have their own. */
static inline size_t group_size(const struct patch_area *area, size_t group)
{
    return group < area->site_count ? 1 + area->sites[group].exit_count : area->usdt.count;
}

/* A wish may be for a window that was not built. */
static inline struct window_wish wish_for(const struct patching *patching, size_t group, size_t number)
{
    struct patch_area *area = patching->area;
    if (group == area->site_count) {
        struct window *window = &area->usdt.items[number].own;
        return (struct window_wish){window, .state = window->is_for_usdt ? JUMP_ON : JUMP_ABSENT};
    }
    struct site *site = &area->sites[group];
    if (number) {
        struct site_exit *exit = &site->exits[number - 1];
        bool is_on = exit->is_wanted || exit->stays_ready || exit->window.is_for_usdt;
        return (struct window_wish){&exit->window, .state = is_on ? JUMP_ON : JUMP_ABSENT};
    }
    return (struct window_wish){&site->entry, patching->wants_none ? JUMP_ABSENT : entry_state(site),
                                !site->gate, .is_entry = true};
}

#define FOR_EACH_WISH(wish, patching)                                                                        \
    for (size_t group = 0; group <= (patching)->area->site_count; group++)                                   \
        for (size_t number = 0; number < group_size((patching)->area, group); number++)                      \
            for (struct window_wish wish = wish_for(patching, group, number);                                \
                 wish.window && wish.window->patch; wish.window = NULL)

/* The bytes after a short jump are not the window's own, and stay as they are. */
static void encode(struct window_wish wish, uint8_t bytes[JUMP_BYTES])
{
    const struct window *window = wish.window;
    if (window->hop)
        memcpy(bytes, window->patch, JUMP_BYTES);
    if (wish.state == JUMP_ABSENT) {
        memcpy(bytes, window->original, window->hop ? SHORT_JUMP_BYTES : JUMP_BYTES);
    } else if (window->hop) {
        arch_encode_short_jump(bytes, window->patch, window->patch + window->hop);
    } else {
        arch_encode_jump(bytes, window->patch, window->trampoline);
        arch_switch_jump(bytes, wish.state == JUMP_ON);
    }
}

static void plant_hop(const struct window *window)
{
    uint8_t *hop = window->patch + window->hop;
    arch_encode_jump(hop, hop, window->trampoline);
    if (window->to_donor)
        arch_encode_jump(hop - JUMP_BYTES, hop - JUMP_BYTES, window->trampoline - window->to_donor);
}

enum window_change {
    CHANGE_NOTHING,
    CHANGE_SWITCH,
    CHANGE_BYTES,
};

static enum window_change change_for(const struct patching *patching, struct window_wish wish)
{
    const struct window *window = wish.window;
    bool is_wanted = wish.state != JUMP_ABSENT;
    if (!window->is_planted)
        return is_wanted && (patching->is_stopped ||
                             (window->is_one_instruction && arch_can_rewrite((uintptr_t)window->patch)))
                   ? CHANGE_BYTES
                   : CHANGE_NOTHING;
    if (!is_wanted && patching->may_remove &&
        (arch_can_rewrite((uintptr_t)window->patch) || window->is_lone_return))
        return CHANGE_BYTES;
    return wish.is_switchable && arch_jump_is_on(window->patch) != (wish.state == JUMP_ON) ? CHANGE_SWITCH
                                                                                           : CHANGE_NOTHING;
}

/* Once a lone return is back, and every CPU has seen it, nothing runs the bytes after it. */
static int remove_jump(const struct window *window, const uint8_t bytes[JUMP_BYTES])
{
    if (arch_can_rewrite((uintptr_t)window->patch))
        return arch_rewrite(window->patch, bytes);
    if (!arch_jump_is_on(window->patch))
        return -EBUSY;
    STORE(window->patch[0], bytes[0]);
    synchronize_code();
    memcpy(window->patch + 1, bytes + 1, JUMP_BYTES - 1);
    return 0;
}

static void change_windows(const void *context, uintptr_t start, size_t size)
{
    const struct patching *patching = context;
    FOR_EACH_WISH (wish, patching) {
        struct window *window = wish.window;
        enum window_change change = change_for(patching, wish);
        if (change == CHANGE_NOTHING || !range_fits((uintptr_t)window->patch - start, JUMP_BYTES, size))
            continue;
        uint8_t bytes[JUMP_BYTES];
        encode(wish, bytes);
        if (change == CHANGE_SWITCH) {
            arch_switch_jump(window->patch, wish.state == JUMP_ON);
        } else if (patching->is_stopped) {
            memcpy(window->patch, bytes, JUMP_BYTES);
            window->is_planted = true;
            if (window->hop)
                plant_hop(window);
        } else if (window->is_planted) {
            window->is_planted = remove_jump(window, bytes) < 0;
        } else if (memcmp(window->patch, window->original, JUMP_BYTES) == 0) {
            window->is_planted = arch_rewrite(window->patch, bytes) == 0;
        }
    }
}

/* Returns whether any gate differs from what is wanted, and with `switches` makes them agree. */
static bool visit_gates(const struct patching *patching, bool switches)
{
    bool differs = false;
    FOR_EACH_SITE (site, patching->area) {
        for (uint32_t number = 0; number <= site->exit_count; number++) {
            uint8_t *gate = number ? site->exits[number - 1].gate : site->gate;
            bool on = number ? site->exits[number - 1].is_wanted : site->choice && !patching->wants_none;
            if (!gate || trampoline_is_on(gate) == on || (number && !on && !patching->may_remove))
                continue;
            if (!switches)
                return true;
            trampoline_switch(gate, on);
            differs = true;
        }
    }
    FOR_EACH_USDT_PLACE (place, &patching->area->usdt) {
        if (!place->gate || trampoline_is_on(place->gate) == place->is_wanted)
            continue;
        if (switches)
            trampoline_switch(place->gate, place->is_wanted);
        differs = true;
    }
    return differs;
}

static bool switch_gates(const struct patching *patching)
{
    struct patch_area *area = patching->area;
    if (!visit_gates(patching, false))
        return false;
    /* If this is refused, an entry's gate that stays on leads to a hook that does nothing. */
    if (mprotect(area->code, area->code_bytes, PROT_READ | PROT_WRITE | PROT_EXEC) < 0) {
        apply_note_failure(APPLY_NO_PATCHES);
        return false;
    }
    visit_gates(patching, true);
    arch_flush_code(area->code, area->code_bytes);
    mprotect(area->code, area->code_bytes, PROT_READ | PROT_EXEC);
    return true;
}

/* Each page of code must be copied before it is written. For a run of pages, one call is quicker than faults.
 */
static void plant_windows(const void *context, uintptr_t start, size_t size)
{
    const struct patching *patching = context;
    struct page_run run = {0};
    FOR_EACH_SITE (site, patching->area)
        if ((uintptr_t)site->entry.patch - start < size && entry_state(site) != JUMP_ABSENT)
            page_run_add(&run, (uintptr_t)site->entry.patch);
    page_run_end(&run);
    change_windows(patching, start, size);
}

int jumps_plant(const struct dl_phdr_info *loaded, struct patch_area *area)
{
    struct patching patching = {area, .is_stopped = true};
    exits_choose(area, true);
    usdt_places_choose(&area->usdt, false);
    switch_gates(&patching);
    int result = change_code(loaded, plant_windows, &patching);
    exits_settle(area);
    return result;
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

static bool has_changes(const struct patching *patching)
{
    FOR_EACH_WISH (wish, patching)
        if (change_for(patching, wish) != CHANGE_NOTHING)
            return true;
    return false;
}

static void patch_while_running(const struct dl_phdr_info *loaded, struct patching patching)
{
    bool differs = has_changes(&patching);
    int result = differs ? change_code(loaded, change_windows, &patching) : 0;
    if (result < 0) {
        publish_note("%s kept its earlier functions: its code cannot be made writable (%s)",
                     patching.area->module, strerrordesc_np(-result));
        apply_note_failure(APPLY_NO_PATCHES);
    }
    if (switch_gates(&patching) || differs)
        synchronize_code();
}

/* A jump that would span two pages does not count: an attach leaves it out, and reports that itself. */
static bool awaits_a_stop(const struct site *site)
{
    return site->choice && !site->entry.is_planted && runtime.changeable &&
           (uintptr_t)site->entry.patch % page_bytes() <= page_bytes() - JUMP_BYTES;
}

/* Entries go off and tail calls get their own hooks first, so that the calls which are still open can be
 * found. */
void jumps_switch(const struct dl_phdr_info *loaded, struct patch_area *area)
{
    usdt_places_choose(&area->usdt, false);
    if (area->has_exits) {
        exits_choose(area, false);
        patch_while_running(loaded, (struct patching){.area = area});
        exits_release(area);
        exits_settle(area);
    }
    patch_while_running(loaded, (struct patching){area, .may_remove = true});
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
    struct patching patching = {area, .may_remove = true, .wants_none = true};
    exits_give_up(area);
    exits_settle(area);
    usdt_places_choose(&area->usdt, true);
    patch_while_running(loaded, patching);
    size_t left = 0;
    FOR_EACH_WISH (wish, &patching)
        left += wish.window->is_planted;
    return left;
}

size_t jumps_list_edits(struct patch_area *area, bool plants, struct code_edit *edits)
{
    struct patching patching = {area, .is_stopped = true, .may_remove = true, .wants_none = !plants};
    if (plants)
        exits_choose(area, true);
    else
        exits_give_up(area);
    usdt_places_choose(&area->usdt, !plants);
    switch_gates(&patching);
    size_t count = 0;
    FOR_EACH_WISH (wish, &patching) {
        const struct window *window = wish.window;
        struct code_edit *edit = &edits[count];
        *edit = (struct code_edit){.address = (uintptr_t)window->patch,
                                   .guarded = window->is_planted ? 0 : window->covered};
        memcpy(edit->before, window->patch, JUMP_BYTES);
        encode(wish, edit->after);
        count += (window->is_planted || wish.state != JUMP_ABSENT) &&
                 memcmp(edit->before, edit->after, JUMP_BYTES) != 0;
    }
    return count;
}

static bool leads_to_trampoline(const struct window *window)
{
    return arch_jump_target(window->patch + window->hop) == (uintptr_t)window->trampoline;
}

static bool has_own_jump(const struct window *window)
{
    if (window->hop) {
        uint8_t jump[JUMP_BYTES];
        arch_encode_short_jump(jump, window->patch, window->patch + window->hop);
        if (memcmp(jump, window->patch, SHORT_JUMP_BYTES) != 0)
            return false;
    }
    return leads_to_trampoline(window);
}

size_t jumps_review(struct patch_area *area)
{
    size_t missing = 0;
    FOR_EACH_WISH (wish, &(struct patching){.area = area}) {
        wish.window->is_planted = has_own_jump(wish.window);
        missing += wish.is_entry && !wish.window->is_planted && wish.state != JUMP_ABSENT;
    }
    exits_settle(area);
    return missing;
}

/* A debugger's breakpoint may stand on a short jump, so its hop answers for it. */
bool jumps_are_there(const struct patch_area *area)
{
    if (!area)
        return true;
    FOR_EACH_WISH (wish, &(struct patching){.area = (struct patch_area *)area})
        if (wish.window->is_planted)
            return leads_to_trampoline(wish.window);
    return true;
}
