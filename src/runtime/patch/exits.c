#include "runtime/patch/exits.h"

#include "arch/hooks.h"
#include "arch/patch.h"
#include "runtime/core/process.h"
#include "runtime/core/runtime.h"
#include "runtime/hooks/stubs.h"
#include "runtime/patch/choice.h"
#include "runtime/patch/state.h"

/* A call whose chain of tail calls is longer than this, and unrecorded, may lose its end to a removal. */
#define TAIL_CALLS_FOLLOWED 3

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
    FOR_EACH_SITE (site, area)
        site->is_covered = site->has_exits;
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

/* Keeps the exits that an open call of the site may still reach. Returns whether any are kept for it alone.
 */
static bool spare_exits(struct site *site, unsigned steps_left)
{
    bool is_spared = !site->needs_exits && site->exit_hook != hook_return;
    site->lingers |= is_spared;
    for (const struct site_exit *exit = site->exits; steps_left && exit < site->exits + site->exit_count;
         exit++)
        if (exit->target && exit->target != site && exit->target->exit_hook != hook_return)
            is_spared |= spare_exits(exit->target, steps_left - 1);
    return is_spared;
}

static void widen(struct stack_range *range, uintptr_t stack_pointer)
{
    STORE(range->lowest, range->highest ? min_u64(range->lowest, stack_pointer) : stack_pointer);
    STORE(range->highest, max_u64(range->highest, stack_pointer));
}

/* The threads go on meanwhile, but no call that they begin now can need these exits. */
static void spare_open_calls(struct patch_area *area)
{
    for (size_t i = 0; i < SHADOW_STACK_COUNT; i++) {
        if (LOAD(runtime.trail.header->shadow_stack_owners[i]) != process_owner_mark())
            continue;
        const struct shadow_stack *stack = &runtime.trail.shadow_stacks[i];
        for (size_t depth = min_u64(LOAD(stack->head.depth), SHADOW_STACK_FRAMES); depth--;) {
            struct frame frame = stack->frames[depth];
            struct site *site = site_of_function(area, frame.function);
            if (site && spare_exits(site, TAIL_CALLS_FOLLOWED)) {
                widen(&lingering_calls, frame.stack_pointer);
                widen(&patch_state.next_lingering, frame.stack_pointer);
            }
        }
    }
}

void exits_release(struct patch_area *area)
{
    bool may_be_open = false;
    FOR_EACH_SITE (site, area) {
        site->lingers = false;
        may_be_open |= !site->needs_exits && site->exit_hook != hook_return;
    }
    if (may_be_open && choice_may_make_frames())
        spare_open_calls(area);
    FOR_EACH_SITE (site, area)
        for (uint32_t i = 0; !site->needs_exits && !site->lingers && i < site->exit_count; i++)
            site->exits[i].is_wanted &= site->exits[i].kind == EXIT_LANDING;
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
    FOR_EACH_SITE (site, area)
        if (!site->needs_exits)
            STORE_RELEASE(site->exit_hook, site->lingers ? hook_lingering_exit : hook_return);
}
