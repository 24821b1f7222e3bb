#include "runtime/patch/tracing.h"

#include "elf/library_calls.h"
#include "event/function_choice.h"
#include "runtime/core/loader.h"
#include "runtime/core/runtime.h"
#include "runtime/events/probe_points.h"
#include "runtime/interpose/interpose.h"
#include "runtime/interpose/sent_signals.h"
#include "runtime/patch/choice.h"
#include "runtime/patch/entries.h"
#include "runtime/patch/jumps.h"
#include "runtime/patch/launchers.h"
#include "runtime/patch/module_file.h"
#include "runtime/patch/passed_over.h"
#include "runtime/trail/publish.h"

#include <errno.h>

static bool is_program(const struct patch_target *target)
{
    return !*target->loaded->dlpi_name;
}

static bool may_relocate(const struct patch_target *target)
{
    return !(top_settings()->options & OPTION_NO_RELOCATION) &&
           !(is_program(target) && runtime.is_in_program);
}

static bool is_named_by_filter(const char *module)
{
    FOR_EACH_SLOT (index, selecting_instances())
        if (settings_name_module(runtime.instances[index].settings, module))
            return true;
    return false;
}

/* Whether the user is taken to want the module traced, even if it has no patch sites. A stripped descendant
 * of the command is not wanted, since it is most likely one of the system's tools, such as a compiler under
 * make. */
static bool is_wanted_by_user(const struct patch_target *target, const char *module)
{
    const char *run_as = is_program(target) ? module_file_run_as() : NULL;
    return is_named_by_filter(module) || (run_as && is_named_by_filter(run_as)) ||
           functions_are_profiled(target->file) ||
           (is_program(target) && ((runtime.is_command && !launcher_is_named(module)) ||
                                   runtime.is_attached || elf_section_of_type(target->file, SHT_SYMTAB)));
}

static bool is_traced_whole(const struct patch_target *target, const char *module)
{
    return (runtime.changeable || choice_hooks_any()) && is_wanted_by_user(target, module);
}

/* Whether a probe or kmem needs one of the functions that have no site. */
static bool lacks_a_site(const struct patch_target *target, const struct function_list *functions,
                         const char *module)
{
    bool may_divert = is_program(target) && (runtime.changeable || (runtime.interposed & INTERPOSE_MEMORY));
    for (size_t i = 0; may_divert && i < functions->count; i++)
        if (!functions->items[i].site_bytes &&
            interpose_allocator_at(target->loaded->dlpi_addr + functions->items[i].address))
            return true;
    return points_lack_site(functions, module, is_program(target));
}

/* The user is told only of the sites that turn out to be wanted. */
static void refuse_usdt(struct patch_target *target, const char *obstacle)
{
    if (target->usdt)
        FOR_EACH_USDT_SITE (site, target->usdt)
            site->obstacle = obstacle;
    target->usdt = NULL;
}

/* Returns the set of enum function_extra that the module needs, besides the functions in `plain`. */
static unsigned choose_extras(struct patch_target *target, const struct function_list *plain)
{
    char module[MODULE_NAME_BYTES];
    module_name(target->path, module);
    target->traces_relocated = may_relocate(target) && !functions_are_prepared(plain, target->file) &&
                               is_traced_whole(target, module);
    bool relocates =
        target->traces_relocated || (may_relocate(target) && lacks_a_site(target, plain, module));
    bool calls = is_program(target) && may_relocate(target) &&
                 (plain->sites || is_wanted_by_user(target, module)) &&
                 ((top_settings()->options & OPTION_LIBRARY_CALLS) || *top_settings()->probes);
    target->patches_exits = may_relocate(target) && !(top_settings()->options & OPTION_NO_EXIT_PATCHES) &&
                            choice_may_make_frames() && (relocates || plain->sites);
    const char *refusal =
        relocates || calls || target->patches_exits || target->usdt ? functions_refusal(target->file) : NULL;
    if (refusal)
        refuse_usdt(target, refusal);
    else if (!may_relocate(target))
        refuse_usdt(target, runtime.is_in_program ? "the program is statically linked"
                                                  : "the option move-code is off");
    /* A library of data alone has nothing to trace. */
    if (refusal &&
        ((target->traces_relocated && plain->count) || (is_program(target) && (relocates || calls))))
        publish_note("%s was not traced: %s", target->path, refusal);
    if (calls && !refusal && (top_settings()->options & OPTION_LIBRARY_CALLS) &&
        library_calls_bypass_plt(target->file))
        publish_note("--libcalls misses most calls of %s: they bypass its PLT, as with -fno-plt and in Rust; "
                     "-l ':mod:LIBRARY' traces a library itself",
                     target->path);
    if (refusal)
        return 0;
    return (relocates ? FUNCTIONS_BY_RELOCATION : 0) | (calls ? FUNCTIONS_OF_LIBRARIES : 0) |
           (target->patches_exits ? FUNCTIONS_WITH_EXITS : 0) | (target->usdt ? FUNCTIONS_WITH_USDT : 0);
}

/* Finds the library that each library call leads to. Without --libcalls, only the calls into libc keep their
 * sites, for probes, because libc's own functions cannot be patched. */
static void name_libraries(struct function_list *functions)
{
    for (size_t i = 0; i < functions->count; i++) {
        struct function *function = &functions->items[i];
        if (!function->is_library_call)
            continue;
        bool is_libc;
        function->library = loader_find_owner(function->name, &is_libc);
        if (!(top_settings()->options & OPTION_LIBRARY_CALLS) && !is_libc) {
            function->site_bytes = 0;
            functions->sites--;
        }
    }
}

static int find_functions(const struct traced_module *module, struct function_list *functions,
                          struct patch_target *target, enum patch_time time)
{
    unsigned names = runtime.names_callers && is_program(target) ? FUNCTIONS_ALL_NAMED : 0;
    int result = function_list_init(functions, target->file, target->path, names);
    unsigned extras = result == 0 && time != PATCH_NEVER ? choose_extras(target, functions) : 0;
    int failure = extras ? function_list_extend(functions, target->file, target->path, extras | names) : 0;
    /* Without the analysis, a module with patch sites is still traced, through stubs. */
    if (failure < 0 && (extras & (FUNCTIONS_BY_RELOCATION | FUNCTIONS_OF_LIBRARIES)))
        publish_failure(target->path, failure);
    if (failure < 0)
        refuse_usdt(target, usdt_analysis_failure(failure));
    if (failure == 0 && extras) {
        name_libraries(functions);
        entries_settle(functions, target, areas_have_hops(module->areas));
    }
    return result;
}

static bool is_of_interest(const struct patch_target *target)
{
    char module[MODULE_NAME_BYTES];
    module_name(target->path, module);
    return runtime.names_callers || is_program(target) || functions_may_have_sites(target->file) ||
           is_traced_whole(target, module) || *top_settings()->probes || target->usdt;
}

static void patch(struct traced_module *module, struct patch_target *target, enum patch_time time)
{
    if (time == PATCH_AT_ONCE && !runtime.changeable && !runtime.is_attached && !choice_hooks_any())
        jumps_fuse_nops(target);
    int result = area_prepare(target, &module->areas);
    module->has_sites = result > 0;
    if (module->has_sites && time == PATCH_AT_ONCE)
        result = jumps_plant(target->loaded, module->areas);
    if (result < 0 && target->functions->sites)
        publish_failure(target->path, result);
    if (result < 0)
        refuse_usdt(target, result == -ENOMEM ? "there is no free memory near its module"
                                              : "its code cannot be made writable");
    if (module->has_sites && time == PATCH_TOO_LATE)
        publish_note(
            "%s was not traced: threads may have been running it when it was noticed; link it without "
            "-nostartfiles, and the program without -pg",
            target->path);
    module->has_sites &= result >= 0 && time != PATCH_TOO_LATE;
}

/* If the module would have been traced had a filter named it, tells the tools, so that they can suggest that
 * filter. */
static void note_if_passed_over(const struct patch_target *target)
{
    char module[MODULE_NAME_BYTES];
    module_name(target->path, module);
    if (!(runtime.changeable || choice_hooks_any()) || !may_relocate(target) ||
        is_wanted_by_user(target, module))
        return;
    enum passed_over_kind kind = launcher_is_named(module) ? PASSED_OVER_LAUNCHER : PASSED_OVER_CHILD;
    const char *name = is_program(target) && module_file_run_as() ? module_file_run_as() : module;
    passed_over_publish(target->file, is_program(target) ? kind : PASSED_OVER_LIBRARY, name, target->path);
}

static void trace_module(struct traced_module *module, struct patch_target target, enum patch_time time)
{
    struct function_list functions;
    target.may_hop = time == PATCH_AT_ONCE;
    if (find_functions(module, &functions, &target, time) < 0) {
        publish_note("%s was not traced: out of memory", target.path);
        return;
    }
    module->is_named = functions.sites || runtime.names_callers;
    module->is_complete |= target.traces_relocated || functions_are_prepared(&functions, target.file);
    if (module->is_named)
        module->first_function = publish_module(target.path, is_program(&target), target.file, &functions);
    target.functions = &functions;
    target.first_function = module->first_function;
    if (time != PATCH_NEVER && (functions.sites ? target.first_function : target.usdt != NULL))
        patch(module, &target, time);
    function_list_deinit(&functions);
}

static void find_usdt(struct traced_module *module, struct patch_target *target, enum patch_time time)
{
    if (!module->usdt)
        module->usdt = usdt_module_create(target->loaded, target->path, target->file);
    if (module->usdt)
        module->usdt->may_be_running |= time != PATCH_AT_ONCE;
    if (module->usdt && (usdt_module_choose(module->usdt, target->loaded) || runtime.changeable) &&
        module->usdt->site_count)
        target->usdt = module->usdt;
    if (time == PATCH_TOO_LATE)
        refuse_usdt(target, "threads may have been running its module when that was noticed");
}

void tracing_begin(struct traced_module *module, struct patch_target target, enum patch_time time)
{
    if (is_program(&target))
        sent_signals_note_program(target.path, target.file->status.st_ino);
    if (time != PATCH_NEVER)
        find_usdt(module, &target, time);
    if (is_of_interest(&target))
        trace_module(module, target, time);
    if (time != PATCH_AT_STOP)
        tracing_settle(module);
    if (time != PATCH_NEVER && !module->is_complete)
        note_if_passed_over(&target);
}

void tracing_follow(struct traced_module *module, const struct dl_phdr_info *loaded)
{
    char name[MODULE_NAME_BYTES];
    module_name(loaded->dlpi_name, name);
    if (!module->is_complete && *name && is_named_by_filter(name))
        publish_note("%s was loaded before a filter named it, and has no patch sites; run 'ftrail attach' on "
                     "the process",
                     name);
    if (module->usdt)
        usdt_module_choose(module->usdt, loaded);
    if (module->has_sites) {
        struct patch_area *area = module->areas;
        struct chooser chooser = chooser_for(area->module, loaded, module->usdt);
        FOR_EACH_SITE (site, area)
            if (site->entry.patch)
                choice_apply(site, choice_for(&chooser, site));
        jumps_switch(loaded, area);
    }
    tracing_settle(module);
}

void tracing_settle(struct traced_module *module)
{
    if (!module->usdt)
        return;
    usdt_places_review(module->has_sites ? &module->areas->usdt : NULL, module->usdt);
    usdt_module_settle(module->usdt);
}
