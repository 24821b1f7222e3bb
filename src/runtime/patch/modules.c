/*
 * The start-up code of every ordinary module calls __gmon_start__ before its constructors. The runtime
 * defines it, and so learns of a load without standing between dlopen and its caller. Unloads are noticed at
 * the next load, which is the first time that their addresses can matter.
 *
 * All of this runs inside dl_iterate_phdr, whose lock keeps the modules mapped, and under the runtime's lock.
 */
#include "runtime/patch/modules.h"

#include "base/pages.h"
#include "runtime/core/confinement.h"
#include "runtime/core/fork_lock.h"
#include "runtime/core/loader.h"
#include "runtime/core/lock.h"
#include "runtime/core/runtime.h"
#include "runtime/coroutine/boost_context.h"
#include "runtime/events/function_ranges.h"
#include "runtime/fetch/constants.h"
#include "runtime/hooks/return_address.h"
#include "runtime/interpose/imports.h"
#include "runtime/interpose/interpose.h"
#include "runtime/interpose/landings.h"
#include "runtime/interpose/unwinders.h"
#include "runtime/patch/exits.h"
#include "runtime/patch/jumps.h"
#include "runtime/patch/module_file.h"
#include "runtime/patch/module_list.h"
#include "runtime/patch/module_memory.h"
#include "runtime/patch/state.h"
#include "runtime/patch/tracing.h"
#include "runtime/patch/unwinding.h"
#include "runtime/trail/apply.h"
#include "runtime/trail/control_thread.h"
#include "runtime/trail/join.h"
#include "runtime/trail/prefault.h"
#include "runtime/trail/publish.h"
#include "runtime/unwind/rule_index.h"
#include "runtime/waits/descriptors.h"

#include <errno.h>

static struct module_list *const modules = &patch_state.modules;

static enum patch_time time_to_patch(const struct elf_file *file)
{
    /* If other threads exist, a module is safe to patch only during its own call of __gmon_start__, before
     * any of them can have run it. */
    if (modules->is_stopping)
        return PATCH_AT_STOP;
    return program_has_one_thread() || (modules->is_starting_up && elf_imports(file, "__gmon_start__"))
               ? PATCH_AT_ONCE
               : PATCH_TOO_LATE;
}

/* Finds out what the runtime must know of a module before any of its calls is traced. */
static void examine(const struct dl_phdr_info *loaded, const struct module *module,
                    const struct elf_file *file)
{
    return_addresses_examine(file, module->mapping.start, module->mapping.end);
    if (!*loaded->dlpi_name)
        rule_index_make(loaded, file);
}

/* These steps read much of the module. So they are taken only if it is traced, or if it is the program and
 * its forks would start a control thread. */
static void examine_traced(const struct dl_phdr_info *loaded, const struct elf_file *file)
{
    prefault_unwind_tables(loaded, file);
    confinement_examine(file);
}

static void prepare_module(const struct dl_phdr_info *loaded, struct module *module, bool is_new)
{
    struct elf_file file;
    char buffer[PATH_MAX];
    const char *path = module_file_open(&file, loaded, buffer);
    if (is_new)
        module->traced = (struct traced_module){.areas = module->traced.areas, .usdt = module->traced.usdt};
    module->join_count = runtime.join_count;
    module->traced.is_named = !path;
    if (path) {
        if (is_new)
            examine(loaded, module, &file);
        tracing_begin(&module->traced, (struct patch_target){loaded, path, .file = &file},
                      is_new ? time_to_patch(&file) : PATCH_NEVER);
        if (is_new && (module->traced.has_sites || (!*loaded->dlpi_name && control_thread_is_needed())))
            examine_traced(loaded, &file);
        elf_close(&file);
    }
    module->mapping.module = module->traced.first_function;
}

static int visit_module(struct dl_phdr_info *loaded, size_t size, void *context)
{
    (void)size, (void)context;
    uintptr_t start;
    uintptr_t end;
    module_extent(loaded, &start, &end);
    if ((uintptr_t)&runtime - start < end - start && *loaded->dlpi_name)
        return 0;
    struct module *module = module_list_find(loaded);
    if (module && module->join_count != runtime.join_count) {
        if (modules->may_prepare)
            prepare_module(loaded, module, true);
    } else if (module && !module->traced.is_named && runtime.names_callers) {
        prepare_module(loaded, module, false);
    } else if (!module && modules->may_prepare && (module = module_list_add(loaded))) {
        module->imports.binds_deeply = LOAD(modules->binds_deeply);
        prepare_module(loaded, module, true);
    }
    return 0;
}

static void publish_mappings(void)
{
    uint64_t hash = HASH_SEED + runtime.join_count;
    for (size_t i = 0; i < modules->count; i++)
        hash = hash_bytes(hash, &modules->items[i].mapping, sizeof modules->items[i].mapping);
    if (hash == modules->published_image)
        return;
    modules->published_image = hash;
    struct catalog_mapping *mappings = publish_reserve_image((uint32_t)modules->count);
    for (size_t i = 0; mappings && i < modules->count; i++)
        mappings[i] = modules->items[i].mapping;
    publish_image(mappings);
}

static bool open_file_of(struct elf_file *file, const struct dl_phdr_info *loaded)
{
    char buffer[PATH_MAX];
    return module_file_open(file, loaded, buffer);
}

/* After an unload, a module that looks the same as before may be a fresh copy. */
static int follow_interposed(struct dl_phdr_info *loaded, size_t size, void *after_unload)
{
    (void)size;
    struct module *module = module_list_find(loaded);
    if (module && (module->interposed != runtime.interposed + 1 || *(const bool *)after_unload)) {
        interpose_module(loaded, &module->imports, open_file_of);
        module->interposed = runtime.interposed + 1;
    }
    return 0;
}

static int bind_imports(struct dl_phdr_info *loaded, size_t size, void *after_unload)
{
    (void)size;
    struct module *module = module_list_find(loaded);
    if (!module)
        return 0;
    unsigned wanted = (unwinding_is_needed() ? BINDS_UNWINDER : 0) |
                      (runtime.is_attached ? BINDS_LATE_WRAPPERS : 0) |
                      (modules->has_boost_context ? BINDS_BOOST_CONTEXT : 0) |
                      (modules->has_unwinder ? BINDS_LANDINGS : 0) |
                      (module->imports.binds_deeply && module->traced.has_sites ? BINDS_DEEP_WRAPPERS : 0);
    if (module->bound != wanted || (wanted && *(const bool *)after_unload))
        imports_bind(loaded, module->bound, wanted);
    module->bound = wanted;
    return 0;
}

static bool is_loaded(uintptr_t address)
{
    for (size_t i = 0; i < modules->count; i++)
        if (address >= modules->items[i].mapping.start && address < modules->items[i].mapping.end)
            return true;
    return false;
}

static int find_filter_functions(struct dl_phdr_info *loaded, size_t size, void *context)
{
    (void)size, (void)context;
    struct module *module = module_list_find(loaded);
    if (module && module->searched_for != runtime.filter_functions) {
        if (runtime.filter_functions)
            function_ranges_find(loaded);
        module->searched_for = runtime.filter_functions;
    }
    return 0;
}

static int add_constants(struct dl_phdr_info *loaded, size_t size, void *context)
{
    (void)size, (void)context;
    struct module *module = module_list_find(loaded);
    if (module && !module->has_known_constants) {
        constants_add_module(loaded);
        module->has_known_constants = true;
    }
    return 0;
}

static void update_modules(void *first_module)
{
    const struct dl_phdr_info *first = first_module;
    bool after_unload = first->dlpi_subs != modules->unloads;
    if (after_unload)
        module_list_prune();
    modules->unloads = first->dlpi_subs;
    if ((modules->has_searched |= runtime.filter_functions != 0))
        function_ranges_prune(is_loaded);
    if (modules->may_prepare && (runtime.changeable || runtime.interposed))
        interpose_find_definitions();
    loader.iterate_modules(visit_module, NULL);
    modules->has_boost_context = boost_context_find();
    if (unwinding_is_needed())
        unwinders_prepare();
    modules->has_unwinder = unwinding_is_needed() && landings_find_unwinder();
    loader.iterate_modules(bind_imports, &after_unload);
    if (runtime.names_callers)
        publish_mappings();
    if (modules->has_searched)
        loader.iterate_modules(find_filter_functions, NULL);
    if ((modules->has_interposed |= runtime.interposed != 0)) {
        interpose_find_definitions();
        loader.iterate_modules(follow_interposed, &after_unload);
        interpose_follow_handlers();
        descriptors_follow_settings();
        interpose_report_own_allocator();
    }
    if (constants_are_wanted()) {
        loader.iterate_modules(add_constants, NULL);
        constants_finish();
    }
}

static int update_under_lock(struct dl_phdr_info *first, size_t size, void *is_starting_up)
{
    (void)size;
    runtime_lock();
    modules->may_prepare = true;
    modules->is_starting_up = *(const bool *)is_starting_up;
    /* Until the stop of an attach, the process's threads may be running any module, so nothing can be
     * patched. */
    bool is_due = runtime.joined && !runtime.awaits_stop &&
                  (first->dlpi_adds != modules->loads || modules->join_count != runtime.join_count);
    if (is_due && LOAD(runtime.confined))
        runtime_count(LOSS_CONFINED_LOAD, 1);
    if (is_due && (LOAD(runtime.confined) || runtime_call_on_stack(update_modules, first) == 0)) {
        modules->loads = first->dlpi_adds;
        modules->join_count = runtime.join_count;
        modules->binds_deeply = false;
    }
    modules->may_prepare = false;
    runtime_unlock();
    return 1;
}

static int choose_again(struct dl_phdr_info *loaded, size_t size, void *context)
{
    (void)size, (void)context;
    struct module *module = module_list_find(loaded);
    if (module && module->join_count == runtime.join_count)
        tracing_follow(&module->traced, loaded);
    return 0;
}

/* A module that another thread is still loading is left alone here. Its own start-up code will announce it.
 */
static void apply_to_known(void *first_module)
{
    update_modules(first_module);
    loader.iterate_modules(choose_again, NULL);
}

static int apply_under_lock(struct dl_phdr_info *first, size_t size, void *context)
{
    (void)size, (void)context;
    runtime_lock();
    if (runtime_call_on_stack(apply_to_known, first) < 0)
        apply_note_failure(APPLY_NO_MEMORY);
    runtime_unlock();
    return 1;
}

static int name_under_lock(struct dl_phdr_info *first, size_t size, void *context)
{
    (void)size, (void)context;
    runtime_lock();
    if (runtime.joined && !runtime.awaits_stop)
        runtime_call_on_stack(update_modules, first);
    runtime_unlock();
    return 1;
}

static int switch_module(struct dl_phdr_info *loaded, size_t size, void *context)
{
    (void)size, (void)context;
    struct module *module = module_list_find(loaded);
    if (module && module->traced.has_sites)
        jumps_switch(loaded, module->traced.areas);
    return 0;
}

static int switch_under_lock(struct dl_phdr_info *first, size_t size, void *context)
{
    (void)first, (void)size, (void)context;
    runtime_lock();
    exits_begin_review();
    loader.iterate_modules(switch_module, NULL);
    exits_end_review();
    runtime_unlock();
    return 1;
}

static int release_module(struct dl_phdr_info *loaded, size_t size, void *jumps_left)
{
    (void)size;
    runtime_lock();
    struct module *module = module_list_find(loaded);
    for (struct patch_area *area = module ? module->traced.areas : NULL; area; area = area->earlier)
        *(size_t *)jumps_left += jumps_remove(loaded, area);
    if (module) {
        imports_bind(loaded, module->bound, module->bound & ~BINDS_LATE_WRAPPERS);
        module->bound &= ~BINDS_LATE_WRAPPERS;
        module->traced.has_sites = false;
        usdt_module_give_up(module->traced.usdt);
    }
    runtime_unlock();
    return 0;
}

struct stop_edits {
    struct dl_phdr_info *first;
    bool plants;
    edit_maker *make;
    void *context;
    bool is_done;
};

/* Only a module's newest area gets jumps. Any jumps that remain from its areas for earlier trails lie at
 * other sites, and are switched off. */
static void edit_all(void *context)
{
    struct stop_edits *stop_edits = context;
    modules->may_prepare = modules->is_stopping = true;
    if (stop_edits->plants)
        update_modules(stop_edits->first);
    else
        module_list_prune();
    modules->may_prepare = modules->is_stopping = runtime.awaits_stop = false;
    modules->loads = stop_edits->first->dlpi_adds;
    modules->join_count = runtime.join_count;

    size_t room = 1;
    for (size_t i = 0; i < modules->count; i++)
        for (const struct patch_area *area = modules->items[i].traced.areas; area; area = area->earlier)
            room += area->site_count + area->exit_count + area->usdt.count;
    struct code_edit *edits = pages_create(room * sizeof *edits);
    size_t count = 0;
    for (size_t i = 0; edits && i < modules->count; i++)
        for (struct patch_area *area = modules->items[i].traced.areas; area;
             area = stop_edits->plants ? NULL : area->earlier)
            count += jumps_list_edits(area, modules->items[i].traced.has_sites, edits + count);
    stop_edits->is_done = edits && stop_edits->make(stop_edits->context, edits, count);
    pages_destroy(edits, room * sizeof *edits);
    synchronize_code();

    for (size_t i = 0; i < modules->count; i++) {
        struct module *module = &modules->items[i];
        for (struct patch_area *area = module->traced.areas; area; area = area->earlier) {
            size_t missing = jumps_review(area);
            if (missing && module->traced.has_sites && area == module->traced.areas)
                publish_note("%zu functions of %s were not traced: a thread was in their first bytes at "
                             "every stop, or those span two pages",
                             missing, area->module);
        }
        tracing_settle(&module->traced);
    }
}

static int edit_under_lock(struct dl_phdr_info *first, size_t size, void *context)
{
    (void)size;
    runtime_lock();
    fork_lock_note_loader_lock(true);
    ((struct stop_edits *)context)->first = first;
    runtime_call_on_stack(edit_all, context);
    fork_lock_note_loader_lock(false);
    runtime_unlock();
    return 1;
}

void modules_update(bool is_starting_up)
{
    int saved_errno = errno;
    STORE(modules->load_expected, false);
    fork_lock_acquire();
    /* If the process has outlived its recording, this is a chance to remove its jumps. */
    if (runtime.changeable || instance_choice(runtime.instances[TOP_INSTANCE].head).serial)
        loader.iterate_modules(update_under_lock, &is_starting_up);
    else if (!LOAD(runtime.confined) && COMPARE_EXCHANGE(modules->switched_off, false, true))
        loader.iterate_modules(release_module, &(size_t){0});
    fork_lock_release();
    errno = saved_errno;
}

void modules_apply(void)
{
    fork_lock_acquire();
    loader.iterate_modules(apply_under_lock, NULL);
    fork_lock_release();
}

void modules_name(void)
{
    int saved_errno = errno;
    fork_lock_acquire();
    loader.iterate_modules(name_under_lock, NULL);
    fork_lock_release();
    errno = saved_errno;
}

void modules_switch(void)
{
    fork_lock_acquire();
    loader.iterate_modules(switch_under_lock, NULL);
    fork_lock_release();
}

size_t modules_release(void)
{
    size_t jumps_left = 0;
    fork_lock_acquire();
    loader.iterate_modules(release_module, &jumps_left);
    fork_lock_release();
    return jumps_left;
}

bool modules_edit(bool plants, edit_maker *make, void *context)
{
    struct stop_edits stop_edits = {.plants = plants, .make = make, .context = context};
    fork_lock_acquire();
    loader.iterate_modules(edit_under_lock, &stop_edits);
    fork_lock_release();
    return stop_edits.is_done;
}

void modules_visit_sites(void (*visit)(struct site *site, void *context), void *context)
{
    for (size_t index = 0; index < modules->count; index++) {
        const struct traced_module *traced = &modules->items[index].traced;
        for (size_t i = 0; traced->has_sites && i < traced->areas->site_count; i++)
            if (traced->areas->sites[i].entry.patch)
                visit(&traced->areas->sites[i], context);
    }
}

void modules_expect_load(bool binds_deeply)
{
    if (binds_deeply)
        STORE(modules->binds_deeply, true);
    STORE(modules->load_expected, true);
}

void modules_catch_up(void)
{
    /* If other threads exist, it is too late to patch, and one of them may hold the loader's lock. */
    if (runtime.joined && LOAD(modules->load_expected) && program_has_one_thread())
        modules_update(false);
}

EXPORTED void __gmon_start__(void)
{
    if (runtime.joined)
        modules_update(true);
    else
        runtime_start();
}
