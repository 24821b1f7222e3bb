#include "runtime/patch/exits.h"

#include "arch/hooks.h"
#include "arch/patch.h"
#include "runtime/core/process.h"
#include "runtime/core/runtime.h"
#include "runtime/coroutine/parking.h"
#include "runtime/hooks/stubs.h"
#include "runtime/patch/choice.h"
#include "runtime/patch/module_memory.h"
#include "runtime/patch/state.h"

enum reckoning {
    IF_STOPPED, /* what can be hooked during a stop */
    IF_RUNNING, /* what is hooked, or can be under running threads */
    AS_IT_IS,
};

static bool can_be_planted_later(const struct window *window)
{
    return window->is_one_instruction && arch_can_rewrite((uintptr_t)window->patch);
}

static bool has_hook(const struct site *site, const struct site_exit *exit, enum reckoning reckoning)
{
    const struct window *window = exit->is_in_entry ? &site->entry : &exit->window;
    if (reckoning == AS_IT_IS)
        return exit->is_wanted && window->is_planted && (!exit->gate || trampoline_is_on(exit->gate));
    return window->patch && (reckoning == IF_STOPPED || window->is_planted || can_be_planted_later(window));
}

/* Clears `is_covered` wherever it is not true. A function loses it with one that it leads to, in a later
 * round. */
static void find_covered(struct patch_area *area, enum reckoning reckoning)
{
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        FOR_EACH_SITE (site, area) {
            for (const struct site_exit *exit = site->exits;
                 site->is_covered && exit < site->exits + site->exit_count; exit++) {
                site->is_covered = exit->kind == EXIT_LANDING || has_hook(site, exit, reckoning) ||
                                   (exit->target && exit->target->is_covered);
                has_changed |= !site->is_covered;
            }
        }
    }
}

static struct site *site_of_function(struct patch_area *area, uint32_t function)
{
    size_t first = 0;
    for (size_t end = area->site_count; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (area->sites[middle].function < function)
            first = middle + 1;
        else
            end = middle;
    }
    return first < area->site_count && area->sites[first].function == function ? &area->sites[first] : NULL;
}

static void spread_needs(struct patch_area *area, enum reckoning reckoning)
{
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        FOR_EACH_SITE (site, area) {
            for (const struct site_exit *exit = site->exits;
                 site->needs_exits && exit < site->exits + site->exit_count; exit++)
                if (exit->target && !exit->target->needs_exits && !has_hook(site, exit, reckoning))
                    has_changed = exit->target->needs_exits = true;
        }
    }
}

void exits_choose(struct patch_area *area, bool is_stopped)
{
    if (!area->has_exits)
        return;
    enum reckoning reckoning = is_stopped ? IF_STOPPED : IF_RUNNING;
    /* The calls of an allocator may be diverted to a wrapper, and then do not end at its exits. */
    FOR_EACH_SITE (site, area)
        site->is_covered = site->has_exits && !site->is_allocator;
    find_covered(area, reckoning);
    bool has_needs = false;
    FOR_EACH_SITE (site, area)
        has_needs |= site->needs_exits = site->is_covered && site_makes_frames(site);
    spread_needs(area, reckoning);
    FOR_EACH_SITE (site, area) {
        for (struct site_exit *exit = site->exits; exit < site->exits + site->exit_count; exit++) {
            bool is_needed = exit->kind == EXIT_LANDING ? has_needs : site->needs_exits;
            bool can_be_hooked = is_needed && has_hook(site, exit, reckoning);
            if (is_needed || exit->kind == EXIT_LANDING)
                exit->is_wanted = can_be_hooked && !(exit->target && exit->target->needs_exits);
            /* A budget may switch the target off, and by then this window could no longer get its jump. */
            exit->stays_ready =
                can_be_hooked && top_settings()->budget && !can_be_planted_later(&exit->window);
        }
    }
}

/* Switches on the needed exits, and gives a stub to each new call that those would not see. */
static void cover_new_calls(struct patch_area *area)
{
    FOR_EACH_SITE (site, area) {
        site->is_covered = site->needs_exits;
        if (site->needs_exits)
            STORE(site->exit_hook, hook_exit);
    }
    find_covered(area, AS_IT_IS);
    /* The release keeps the stores to `exit_hook` before it, and pairs with the hooks' load of `needs_stub`.
     */
    FOR_EACH_SITE (site, area)
        STORE_RELEASE(site->needs_stub, site->is_covered ? 0 : site_stub_need(site));
}

static bool has_unneeded_exits(const struct site *site)
{
    return !site->needs_exits && site->exit_hook != hook_return;
}

/* A call may have gone on into such a target by a jump that had no hook, and the target need not have a
 * frame. */
static bool leads_on(const struct site_exit *exit)
{
    return exit->target && exit->target->exit_hook != hook_return;
}

/* Sets `leads_to_unneeded` for the functions that lead to one that has it. */
static void spread_backwards(struct patch_area *area)
{
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        FOR_EACH_SITE (site, area)
            for (uint32_t i = 0; !site->leads_to_unneeded && i < site->exit_count; i++)
                if (leads_on(&site->exits[i]) && site->exits[i].target->leads_to_unneeded)
                    has_changed = site->leads_to_unneeded = true;
    }
}

/* Sets `may_be_running` for the functions to which one that has it leads. */
static void spread_forwards(struct patch_area *area)
{
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        FOR_EACH_SITE (site, area)
            for (uint32_t i = 0; site->may_be_running && i < site->exit_count; i++)
                if (leads_on(&site->exits[i]) && !site->exits[i].target->may_be_running)
                    has_changed = site->exits[i].target->may_be_running = true;
    }
}

static void widen(struct stack_range *range, uintptr_t stack_pointer)
{
    STORE(range->lowest, range->highest ? min_u64(range->lowest, stack_pointer) : stack_pointer);
    STORE(range->highest, max_u64(range->highest, stack_pointer));
}

static void note_open_call(struct site *site, uintptr_t stack_pointer)
{
    if (!site || !site->leads_to_unneeded)
        return;
    site->may_be_running = true;
    widen(&lingering_calls, stack_pointer);
    widen(&patch_state.next_lingering, stack_pointer);
}

/* The threads go on meanwhile, but no call that they begin now can need the exits that are given up. */
static void find_open_calls(struct patch_area *area)
{
    for (size_t i = 0; i < SHADOW_STACK_COUNT; i++) {
        if (LOAD(runtime.trail.header->shadow_stack_owners[i]) != process_owner_mark())
            continue;
        const struct shadow_stack *stack = &runtime.trail.shadow_stacks[i];
        for (size_t depth = min_u64(LOAD(stack->head.depth), SHADOW_STACK_FRAMES); depth--;) {
            struct frame frame = stack->frames[depth];
            note_open_call(site_of_function(area, frame.function), frame.stack_pointer);
        }
    }
    /* This comes second, since a call is marked as parked before it leaves its shadow stack. Its stack may be
     * anywhere. */
    FOR_EACH_SITE (site, area) {
        if (parking_may_hold(site->function)) {
            note_open_call(site, UINTPTR_MAX);
            note_open_call(site, 0);
        }
    }
}

void exits_release(struct patch_area *area)
{
    bool may_be_open = false;
    FOR_EACH_SITE (site, area) {
        site->may_be_running = false;
        may_be_open |= site->leads_to_unneeded = has_unneeded_exits(site);
    }
    /*
     * A thread may still be in an entry's hook. That pushes its frame and then loads `needs_stub`, so after
     * the barrier, its call either has a frame that is found, or gets a stub.
     */
    if (may_be_open && choice_may_make_frames()) {
        cover_new_calls(area);
        synchronize_code();
        spread_backwards(area);
        find_open_calls(area);
        spread_forwards(area);
    }
    FOR_EACH_SITE (site, area) {
        site->lingers = site->may_be_running && has_unneeded_exits(site);
        for (uint32_t i = 0; !site->needs_exits && !site->lingers && i < site->exit_count; i++)
            site->exits[i].is_wanted &= site->exits[i].kind == EXIT_LANDING;
    }
}

void exits_begin_review(void)
{
    patch_state.next_lingering = (struct stack_range){0};
}

void exits_end_review(void)
{
    STORE(lingering_calls.lowest, patch_state.next_lingering.lowest);
    STORE(lingering_calls.highest, patch_state.next_lingering.highest);
}

void exits_give_up(struct patch_area *area)
{
    FOR_EACH_SITE (site, area) {
        site->needs_exits = site->lingers = false;
        for (struct site_exit *exit = site->exits; exit < site->exits + site->exit_count; exit++)
            exit->is_wanted = exit->stays_ready = false;
    }
}

void exits_settle(struct patch_area *area)
{
    if (!area->has_exits)
        return;
    cover_new_calls(area);
    FOR_EACH_SITE (site, area)
        if (!site->needs_exits)
            STORE_RELEASE(site->exit_hook, site->lingers ? hook_lingering_exit : hook_return);
}
