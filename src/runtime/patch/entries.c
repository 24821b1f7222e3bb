#include "runtime/patch/entries.h"

#include "arch/decoder.h"
#include "arch/trampoline.h"
#include "event/function_choice.h"
#include "event/glob.h"
#include "runtime/core/runtime.h"
#include "runtime/events/probe_points.h"
#include "runtime/interpose/interpose.h"
#include "runtime/patch/choice.h"
#include "runtime/patch/module_file.h"

static bool is_insisted_on(const struct function_name *name)
{
    FOR_EACH_SLOT (index, selecting_instances())
        if (settings_insist_on(runtime.instances[index].settings, name))
            return true;
    return false;
}

static uint32_t argument_changes(void)
{
    static const uint8_t numbers[ARGUMENT_REGISTER_COUNT] = {ARGUMENT_REGISTERS};
    uint32_t changes = CHANGES_VECTORS | CHANGES_MEMORY;
    for (size_t i = 0; i < ARGUMENT_REGISTER_COUNT; i++)
        changes |= 1U << numbers[i];
    return changes;
}

static bool needs_own_start(const struct function *function, const struct patch_target *target,
                            const char *module)
{
    bool is_program = !*target->loaded->dlpi_name;
    if (is_program && interpose_allocator_at(target->loaded->dlpi_addr + function->address))
        return true;
    const struct settings *settings = function_settings();
    /* Most functions of reals start with arithmetic on their arguments, which hardly any program lets trap.
     */
    if (function->late.bytes && function->late.may_only_trap &&
        (function->late.changes & argument_changes()) && settings_record_all_arguments(settings))
        return true;
    bool may_be_named = function->late.bytes ? *settings->globs[GLOBS_ARGUMENTS] : choice_uses_names();
    if (!may_be_named && !points_are_defined())
        return false;
    struct function_name name;
    function_name_of(&name, function, module);
    name.module_alias = is_program ? module_file_run_as() : NULL;
    uint32_t reads;
    bool is_probed = points_select(&name, function->address, &reads);
    /* Which registers hold its arguments is not known yet. */
    if (glob_list_selects(settings->globs[GLOBS_ARGUMENTS], &name))
        reads |= argument_changes();
    if (function->late.bytes)
        return reads & (function->late.changes | trampoline_guard_changes(entry_guard_of(function)));
    return is_probed || (may_be_named && is_insisted_on(&name));
}

void entries_settle(struct function_list *functions, const struct patch_target *target, bool has_had_hops)
{
    char module[MODULE_NAME_BYTES];
    module_name(target->path, module);
    for (struct function *function = functions->items; function < functions->items + functions->count;
         function++) {
        bool has_hop = function->hop.offset;
        if (has_hop &&
            (!target->may_hop || (function->late.bytes && needs_own_start(function, target, module))))
            function_forgo_hop(function);
        if (!function->late.bytes && function->obstacle != OBSTACLE_MAY_FAULT)
            continue;
        /* A thread may still be in a trampoline from an earlier trail, which a hop's window leads back from.
         */
        if (needs_own_start(function, target, module) && !(has_hop && has_had_hops)) {
            function->late = (struct late_entry){0};
            function->is_one_instruction = false;
        } else if (function->obstacle == OBSTACLE_MAY_FAULT) {
            function->site_bytes = 0;
            functions->sites--;
        }
    }
}
