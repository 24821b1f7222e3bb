#include "runtime/patch/choice.h"

#include "arch/hooks.h"
#include "event/function_choice.h"
#include "event/glob.h"
#include "runtime/core/heap.h"
#include "runtime/core/runtime.h"
#include "runtime/events/probe_points.h"
#include "runtime/hooks/secondary.h"
#include "runtime/interpose/interpose.h"
#include "runtime/patch/module_file.h"
#include "runtime/patch/state.h"
#include "runtime/trail/apply.h"
#include "runtime/waits/usage.h"

#include <string.h>

bool choice_hooks_any(void)
{
    return settings_hook_functions(function_settings()) || runtime.secondaries ||
           top_settings()->traces_stack_use;
}

bool choice_uses_names(void)
{
    FOR_EACH_SLOT (index, selecting_instances())
        if (settings_use_names(runtime.instances[index].settings))
            return true;
    return false;
}

static bool goes_by_module(void)
{
    FOR_EACH_SLOT (index, selecting_instances())
        if (!settings_go_by_module(runtime.instances[index].settings))
            return false;
    return !points_are_wanted() && !settings_record_values(function_settings());
}

/* Few of these differ, so all sites that have the same share one copy. NULL if there is no memory. */
static const struct secondary_choice *share(const struct secondary_choice *wanted)
{
    for (const struct secondary_choice *old = patch_state.secondary_choices; old; old = old->next)
        if (memcmp(old->bits, wanted->bits, sizeof old->bits) == 0 &&
            memcmp(old->triggers, wanted->triggers, sizeof old->triggers) == 0)
            return old;
    struct secondary_choice *copy = heap_take(sizeof *copy);
    if (!copy) {
        apply_note_failure(APPLY_NO_MEMORY);
        return NULL;
    }
    *copy = *wanted;
    copy->next = patch_state.secondary_choices;
    return patch_state.secondary_choices = copy;
}

static void choose_for_secondaries(struct choice *choice, const struct function_name *name)
{
    struct secondary_choice wanted = {0};
    unsigned bits = 0;
    FOR_EACH_SLOT (index, runtime.secondaries) {
        const struct settings *settings = runtime.instances[index].settings;
        wanted.bits[index] = (uint8_t)settings_choose(settings, name);
        wanted.triggers[index] = settings_triggers_on(settings, name);
        bits |= wanted.bits[index] ? CHOICE_SECONDARY : 0;
        if ((wanted.bits[index] & CHOICE_TRACE) && (runtime.secondary_graphs >> index & 1))
            bits |= CHOICE_SECONDARY_GRAPH;
    }
    if (bits && (choice->secondary = share(&wanted)))
        choice->bits |= bits;
}

/* For a function that no probe or trigger needs. `name` is NULL if no setting selects by name. */
static uint8_t levels_for(unsigned bits, const struct function_name *name)
{
    const struct settings *settings = function_settings();
    bool may_vanish = !(bits & CHOICE_DIVERT) && !(name && settings_insist_on(settings, name));
    bool is_expendable = may_vanish && top_settings()->budget;
    bool is_recorded = (bits & CHOICE_TRACE) && !(bits & CHOICE_HIDE);
    /* An untimed call has no values. */
    bool may_be_untimed = is_recorded && !settings_time_every_call(settings) &&
                          !(name && glob_list_selects(settings->globs[GLOBS_ARGUMENTS], name));
    /* The call counters belong to the top instance. */
    bool may_be_counted = is_recorded && (is_expendable || (may_vanish && runtime.lossy)) &&
                          settings == top_settings() && settings_allow_counted(settings);
    bool is_untimed = may_be_untimed && name && glob_list_selects(settings->globs[GLOBS_UNTIMED], name);
    return (is_untimed ? 0 : 1 << LEVEL_TIMED) | (may_be_untimed ? 1 << LEVEL_UNTIMED : 0) |
           (may_be_counted ? 1 << LEVEL_COUNTED : 0) | (is_expendable ? 1 << LEVEL_OFF : 0);
}

static bool mode_makes_frames(void)
{
    return runtime.functions.calls == CALLS_AS_GRAPH || runtime.functions.profiles;
}

bool choice_may_make_frames(void)
{
    return mode_makes_frames() || (function_settings()->function_triggers & TIMING_TRIGGERS) ||
           runtime.secondary_graphs || points_are_wanted();
}

bool choice_makes_frames(struct choice choice)
{
    return (mode_makes_frames() && (choice.bits & (CHOICE_TRACE | CHOICE_HIDE))) ||
           (choice.bits & (CHOICE_RETURN_PROBE | CHOICE_SECONDARY_GRAPH)) ||
           (choice.triggers & TIMING_TRIGGERS);
}

bool site_makes_frames(const struct site *site)
{
    return site->level < LEVEL_COUNTED &&
           choice_makes_frames((struct choice){site->choice, .triggers = site->triggers});
}

static struct choice choose(struct chooser *chooser, const struct site *site)
{
    const struct dl_phdr_info *loaded = chooser->loaded;
    const struct settings *settings = function_settings();
    const struct settings *top = top_settings();
    bool is_offered = choice_hooks_any() &&
                      (site->is_library_call ? top->options & OPTION_LIBRARY_CALLS : site->is_for_tracers);
    bool has_name = points_are_wanted() || (is_offered && choice_uses_names());
    struct function_name name;
    if (has_name) {
        function_name_init(&name, site->symbol, chooser->module, site->address);
        name.aliases = site->aliases;
        name.module_alias = *loaded->dlpi_name ? NULL : module_file_run_as();
    }
    struct choice choice = {.levels = 1 << LEVEL_TIMED};
    if (is_offered) {
        choice.bits =
            settings_choose(settings, &name) | (settings_check_stack_in(top, &name) ? CHOICE_STACK_USE : 0);
        choose_for_secondaries(&choice, &name);
    }
    if (choice.bits & CHOICE_TRIGGERS)
        choice.triggers = settings_triggers_on(settings, &name);
    unsigned probes = points_are_wanted() ? points_choose(site, &name, loaded) : 0;
    /* A probe of the return needs a frame, and the graph shows every frame. */
    if ((probes & CHOICE_RETURN_PROBE) && settings->tracer.calls == CALLS_AS_GRAPH)
        choice.bits = (choice.bits & ~(CHOICE_ONLY_NESTED | CHOICE_HIDE)) | CHOICE_TRACE;
    choice.bits |=
        probes | (site->is_allocator && (runtime.interposed & INTERPOSE_MEMORY) ? CHOICE_DIVERT : 0);
    if (choice.bits && !probes && !choice.triggers && !choice.secondary)
        choice.levels = levels_for(choice.bits, has_name ? &name : NULL);
    if ((choice.bits & (CHOICE_TRACE | CHOICE_HIDE)) == CHOICE_TRACE && settings_record_values(settings))
        choice.values =
            plan_for(&chooser->signatures, site, chooser->module,
                     settings_record_arguments(settings) && settings_want_arguments(settings, &name));
    choice.bits |= choice.values ? CHOICE_VALUES : 0;
    return choice;
}

struct chooser chooser_for(const char *module, const struct dl_phdr_info *loaded,
                           const struct usdt_module *usdt)
{
    return (struct chooser){module, loaded, .goes_by_module = goes_by_module(),
                            .python = usdt ? &usdt->python : NULL};
}

struct choice choice_for(struct chooser *chooser, const struct site *site)
{
    if (cpython_hides(chooser->python, site->address)) {
        bool is_traced = choose(chooser, site).bits & CHOICE_TRACE;
        return (struct choice){is_traced ? CHOICE_TRACE | CHOICE_HIDE : 0, .levels = 1 << LEVEL_TIMED};
    }
    if (!chooser->goes_by_module || !site->is_for_tracers || site->is_library_call || site->is_allocator)
        return choose(chooser, site);
    if (!chooser->has_common)
        chooser->common = choose(chooser, site);
    chooser->has_common = true;
    return chooser->common;
}

#define METERED_IF(is_metered, hook) ((is_metered) ? hook##_metered : (hook))
#define VALUES_IF(values, is_metered, hook)                                                                  \
    ((values) ? METERED_IF(is_metered, hook##_values) : METERED_IF(is_metered, hook))

static void (*hook_for(struct choice choice, enum call_level level, bool is_metered))(void)
{
    const struct settings *settings = function_settings();
    struct function_mode mode = runtime.functions;
    if (!(choice.bits & ~CHOICE_DIVERT))
        return choice.bits ? hook_divert : hook_nothing;
    const struct value_plan *values = level == LEVEL_TIMED ? choice.values : NULL;
    if ((choice.bits & ~(CHOICE_ONLY_NESTED | CHOICE_TRIGGERS | CHOICE_VALUES)) != CHOICE_TRACE ||
        (values && values->arguments.fetches) || (choice.triggers & ~TIMING_TRIGGERS) ||
        usage_is_among(choice.triggers) || mode.profiles || mode.calls == CALLS_WITHIN_HOLDS)
        return METERED_IF(is_metered, hook_general);
    if (level == LEVEL_COUNTED)
        return settings->max_graph_depth || *settings->globs[GLOBS_GRAPH_FUNCTION] ||
                       *settings->globs[GLOBS_GRAPH_NOTRACE]
                   ? hook_general
                   : hook_counted;
    if (mode.calls == CALLS_AS_GRAPH && runtime.thresh_ticks)
        return VALUES_IF(values, is_metered, hook_threshold);
    if (mode.calls == CALLS_AS_GRAPH && level == LEVEL_UNTIMED && !choice.triggers)
        return METERED_IF(is_metered, hook_untimed);
    if (mode.calls == CALLS_AS_GRAPH)
        return VALUES_IF(values, is_metered, hook_graph);
    /* If some functions get stubs, a tail call from one has a stub for its return address, and only the C
     * code finds the true caller. */
    return (settings->options & OPTION_FUNC_STACK_TRACE) || (settings->function_triggers & TIMING_TRIGGERS) ||
                   points_are_wanted()
               ? METERED_IF(is_metered, hook_general)
               : VALUES_IF(values, is_metered, hook_function);
}

/* See choice_step(). For LEVEL_COUNTED, the site gets its counter, or else loses that level. */
static enum call_level take_level(struct site *site)
{
    for (;;) {
        unsigned above = site->levels & ((2U << site->stepped_to) - 1);
        enum call_level level =
            above ? 31 - __builtin_clz(above) : __builtin_ctz(site->levels | 1 << LEVEL_OFF);
        if (level != LEVEL_COUNTED)
            return level;
        int column = call_counters_claim(&runtime.trail, site->function);
        if (column >= 0) {
            STORE(site->counter, (uint16_t)column);
            return level;
        }
        site->levels &= ~(1U << LEVEL_COUNTED);
    }
}

/* A thread may be in the site's hook meanwhile, and see some old members and some new ones. That is safe,
 * because every hook falls back on the general one. The release of `hook` keeps the other stores before it,
 * and pairs with the trampoline's load. */
void choice_apply(struct site *site, struct choice choice)
{
    site->levels = choice.levels;
    enum call_level level = take_level(site);
    site->wanted_bits = (uint16_t)choice.bits;
    if (choice.values)
        STORE_RELEASE(site->values, choice.values);
    site->is_dropped = level == LEVEL_OFF;
    choice = site->is_dropped ? (struct choice){0} : choice;
    uint32_t timing = choice.triggers & TIMING_TRIGGERS;
    bool sees_every_return = (choice.bits & CHOICE_RETURN_PROBE) || usage_is_among(timing);
    STORE(site->frame_flags, (timing ? FRAME_TIMED | timing << FRAME_TRIGGERS_SHIFT : 0) |
                                 (sees_every_return ? FRAME_PROBED : 0));
    STORE(site->triggers, choice.triggers);
    STORE_RELEASE(site->secondary, choice.secondary);
    STORE_RELEASE(site->choice, choice.bits);
    STORE_RELEASE(site->level, level);
    /* At LEVEL_COUNTED, the budget learns the rate from the counters. */
    bool is_metered = site_is_expendable(site) && level < LEVEL_COUNTED;
    STORE_RELEASE(site->hook, hook_for(choice, level, is_metered));
}

void choice_step(struct site *site, enum call_level level)
{
    site->stepped_to = level;
    choice_apply(site, (struct choice){site->wanted_bits, site->levels, site->triggers, site->secondary,
                                       site->wanted_bits & CHOICE_VALUES ? site->values : NULL});
}
