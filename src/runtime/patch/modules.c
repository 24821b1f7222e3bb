/*
 * The start-up code of every ordinary module calls __gmon_start__ before its constructors. The runtime
 * defines it, and so hears of a load without standing between dlopen and its caller. Unloads are noticed at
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
#include "runtime/hooks/return_address.h"
#include "runtime/interpose/imports.h"
#include "runtime/interpose/interpose.h"
#include "runtime/patch/jumps.h"
#include "runtime/patch/module_file.h"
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

#include <errno.h>
#include <string.h>
#include <sys/single_threaded.h>

struct module {
    uint64_t identity; /* of what is loaded, and where */
    struct catalog_mapping mapping;
    uint32_t join_count; /* in which it was adopted */
    struct traced_module traced;
    unsigned bound;      /* enum import_binding */
    unsigned interposed; /* the groups that its imports were last set for, plus 1 */
    struct interposed_module imports;
    bool present;
};

static struct module_list *const modules = &patch_state.modules;

static uint64_t identity_of(const struct dl_phdr_info *loaded)
{
    uint64_t hash = hash_bytes(HASH_SEED, &loaded->dlpi_addr, sizeof loaded->dlpi_addr);
    hash = hash_bytes(hash, loaded->dlpi_name, strlen(loaded->dlpi_name));
    for (const Elf64_Phdr *segment = loaded->dlpi_phdr; segment < loaded->dlpi_phdr + loaded->dlpi_phnum;
         segment++) {
        hash = hash_bytes(hash, &segment->p_memsz, sizeof segment->p_memsz);
        if (segment->p_type == PT_NOTE && segment->p_vaddr)
            hash = hash_bytes(hash, (const void *)(loaded->dlpi_addr + segment->p_vaddr), segment->p_memsz);
    }
    return hash;
}

static struct module *find_module(const struct dl_phdr_info *loaded)
{
    uint64_t identity = identity_of(loaded);
    for (struct module *module = modules->items; module < modules->items + modules->count; module++) {
        /* The same file may have been closed and opened again, at the same place but unpatched. */
        if (module->identity == identity && jumps_are_there(module->traced.areas))
            return module;
    }
    return NULL;
}

static struct module *add_module(void)
{
    if (modules->count == modules->capacity) {
        size_t capacity =
            modules->capacity ? modules->capacity * 2 : SMALLEST_PAGE_BYTES / sizeof *modules->items;
        struct module *items = pages_create(capacity * sizeof *items);
        if (!items)
            return NULL;
        for (size_t i = 0; i < modules->count; i++)
            items[i] = modules->items[i];
        pages_destroy(modules->items, modules->capacity * sizeof *items);
        modules->items = items;
        modules->capacity = capacity;
    }
    return &modules->items[modules->count++];
}

/* The control thread does not count: it runs none of the program's code. */
static bool is_only_thread(void)
{
    return __libc_single_threaded ||
           (loader.thread_count && LOAD(*loader.thread_count) == 2 && control_thread_runs());
}

static int notice_presence(struct dl_phdr_info *loaded, size_t size, void *context)
{
    (void)size, (void)context;
    struct module *module = find_module(loaded);
    if (module)
        module->present = true;
    return 0;
}

static void forget(struct module *module)
{
    return_addresses_forget(module->mapping.start);
    areas_destroy(module->traced.areas);
    detours_deinit(&module->imports.detours);
}

static void forget_unloaded(void)
{
    for (size_t i = 0; i < modules->count; i++)
        modules->items[i].present = false;
    loader.iterate_modules(notice_presence, NULL);
    size_t kept = 0;
    for (size_t i = 0; i < modules->count; i++) {
        if (modules->items[i].present)
            modules->items[kept++] = modules->items[i];
        else
            forget(&modules->items[i]);
    }
    modules->count = kept;
}

static enum patch_time time_to_patch(const struct elf_file *file)
{
    /* With other threads about, code is safe to patch only before its start-up code has called in. */
    if (modules->is_stopping)
        return PATCH_AT_STOP;
    return is_only_thread() || (modules->is_starting_up && elf_imports(file, "__gmon_start__"))
               ? PATCH_AT_ONCE
               : PATCH_TOO_LATE;
}

/* What the runtime must know of a module before any of its calls is traced. */
static void examine(const struct dl_phdr_info *loaded, const struct module *module,
                    const struct elf_file *file)
{
    return_addresses_examine(file, module->mapping.start, module->mapping.end);
    if (!*loaded->dlpi_name)
        rule_index_make(loaded, file);
}

/* These read much of the module, so they are only for one that is traced, or whose forks would start a
 * thread. */
static void examine_traced(const struct dl_phdr_info *loaded, const struct elf_file *file)
{
    prefault_unwind_tables(loaded, file);
    confinement_examine(file);
}

static void adopt(const struct dl_phdr_info *loaded, struct module *module, bool is_new)
{
    struct elf_file file;
    char buffer[PATH_MAX];
    const char *path = module_file_open(&file, loaded, buffer);
    if (is_new)
        module->traced = (struct traced_module){.areas = module->traced.areas};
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
    struct module *module = find_module(loaded);
    if (module && module->join_count != runtime.join_count) {
        if (modules->may_adopt)
            adopt(loaded, module, true);
    } else if (module && !module->traced.is_named && runtime.names_callers) {
        adopt(loaded, module, false);
    } else if (!module && modules->may_adopt && (module = add_module())) {
        *module = (struct module){.identity = identity_of(loaded),
                                  .imports.binds_deeply = LOAD(modules->binds_deeply),
                                  .mapping = {.start = start, .end = end, .bias = loaded->dlpi_addr}};
        adopt(loaded, module, true);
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
    struct module *module = find_module(loaded);
    if (module && (module->interposed != runtime.interposed + 1 || *(const bool *)after_unload)) {
        interpose_module(loaded, &module->imports, open_file_of);
        module->interposed = runtime.interposed + 1;
    }
    return 0;
}

static int bind_imports(struct dl_phdr_info *loaded, size_t size, void *after_unload)
{
    (void)size;
    struct module *module = find_module(loaded);
    if (!module)
        return 0;
    unsigned wanted = (unwinding_is_needed() ? BINDS_UNWINDER : 0) |
                      (runtime.is_attached ? BINDS_LATE_WRAPPERS : 0) |
                      (modules->has_boost_context ? BINDS_BOOST_CONTEXT : 0) |
                      (module->imports.binds_deeply && module->traced.has_sites ? BINDS_DEEP_WRAPPERS : 0);
    if (module->bound != wanted || (wanted && *(const bool *)after_unload))
        imports_bind(loaded, module->bound, wanted);
    module->bound = wanted;
    return 0;
}

static void reconcile(void *first_module)
{
    const struct dl_phdr_info *first = first_module;
    bool after_unload = first->dlpi_subs != modules->unloads;
    if (after_unload)
        forget_unloaded();
    modules->unloads = first->dlpi_subs;
    if (modules->may_adopt && (runtime.changeable || runtime.interposed))
        interpose_find_definitions();
    loader.iterate_modules(visit_module, NULL);
    modules->has_boost_context = boost_context_find();
    loader.iterate_modules(bind_imports, &after_unload);
    if (runtime.names_callers)
        publish_mappings();
    if ((modules->has_interposed |= runtime.interposed != 0)) {
        interpose_find_definitions();
        loader.iterate_modules(follow_interposed, &after_unload);
        interpose_follow_handlers();
        interpose_report_own_allocator();
    }
}

static int update_under_lock(struct dl_phdr_info *first, size_t size, void *is_starting_up)
{
    (void)size;
    runtime_lock();
    modules->may_adopt = true;
    modules->is_starting_up = *(const bool *)is_starting_up;
    /* Before its stop, an attached process's threads may be in any module. */
    bool is_due = runtime.joined && !runtime.awaits_stop &&
                  (first->dlpi_adds != modules->loads || modules->join_count != runtime.join_count);
    if (is_due && LOAD(runtime.confined))
        runtime_count(LOSS_CONFINED_LOAD, 1);
    if (is_due && (LOAD(runtime.confined) || runtime_call_on_stack(reconcile, first) == 0)) {
        modules->loads = first->dlpi_adds;
        modules->join_count = runtime.join_count;
        modules->binds_deeply = false;
    }
    modules->may_adopt = false;
    runtime_unlock();
    return 1;
}

static int choose_again(struct dl_phdr_info *loaded, size_t size, void *context)
{
    (void)size, (void)context;
    struct module *module = find_module(loaded);
    if (module && module->join_count == runtime.join_count)
        tracing_follow(&module->traced, loaded);
    return 0;
}

/* A module that another thread is still loading is not ours yet: its own start-up code will bring it. */
static void apply_to_known(void *first_module)
{
    reconcile(first_module);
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
        runtime_call_on_stack(reconcile, first);
    runtime_unlock();
    return 1;
}

static int switch_module(struct dl_phdr_info *loaded, size_t size, void *context)
{
    (void)size, (void)context;
    runtime_lock();
    struct module *module = find_module(loaded);
    if (module && module->traced.has_sites)
        jumps_switch(loaded, module->traced.areas);
    runtime_unlock();
    return 0;
}

static int release_module(struct dl_phdr_info *loaded, size_t size, void *jumps_left)
{
    (void)size;
    runtime_lock();
    struct module *module = find_module(loaded);
    for (struct patch_area *area = module ? module->traced.areas : NULL; area; area = area->earlier)
        *(size_t *)jumps_left += jumps_remove(loaded, area);
    if (module) {
        imports_bind(loaded, module->bound, module->bound & ~BINDS_LATE_WRAPPERS);
        module->bound &= ~BINDS_LATE_WRAPPERS;
        module->traced.has_sites = false;
    }
    runtime_unlock();
    return 0;
}

struct editing {
    struct dl_phdr_info *first;
    bool plants;
    edit_maker *make;
    void *context;
    bool is_done;
};

/* A module's areas from earlier trails have jumps only where its new one has none, and those are off. */
static void edit_all(void *context)
{
    struct editing *editing = context;
    modules->may_adopt = modules->is_stopping = true;
    if (editing->plants)
        reconcile(editing->first);
    else
        forget_unloaded();
    modules->may_adopt = modules->is_stopping = runtime.awaits_stop = false;
    modules->loads = editing->first->dlpi_adds;
    modules->join_count = runtime.join_count;

    struct module *const end = modules->items + modules->count;
    size_t room = 1;
    for (const struct module *module = modules->items; module < end; module++)
        for (const struct patch_area *area = module->traced.areas; area; area = area->earlier)
            room += area->site_count;
    struct code_edit *edits = pages_create(room * sizeof *edits);
    size_t count = 0;
    for (const struct module *module = modules->items; edits && module < end; module++)
        for (struct patch_area *area = module->traced.areas; area;
             area = editing->plants ? NULL : area->earlier)
            count += jumps_list_edits(area, module->traced.has_sites, edits + count);
    editing->is_done = edits && editing->make(editing->context, edits, count);
    pages_destroy(edits, room * sizeof *edits);
    synchronize_code();

    for (const struct module *module = modules->items; module < end; module++) {
        for (struct patch_area *area = module->traced.areas; area; area = area->earlier) {
            size_t missing = jumps_review(area);
            if (missing && module->traced.has_sites && area == module->traced.areas)
                publish_note("%zu functions of %s were not traced: a thread was in their first bytes at "
                             "every stop, or those span two pages",
                             missing, area->module);
        }
    }
}

static int edit_under_lock(struct dl_phdr_info *first, size_t size, void *context)
{
    (void)size;
    runtime_lock();
    fork_lock_note_loader_lock(true);
    ((struct editing *)context)->first = first;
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
    /* A process that outlives its recording takes the chance to shed its hooks. */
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
    loader.iterate_modules(switch_module, NULL);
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
    struct editing editing = {.plants = plants, .make = make, .context = context};
    fork_lock_acquire();
    loader.iterate_modules(edit_under_lock, &editing);
    fork_lock_release();
    return editing.is_done;
}

void modules_visit_sites(void (*visit)(struct site *site, void *context), void *context)
{
    for (const struct module *module = modules->items; module < modules->items + modules->count; module++)
        for (size_t i = 0; module->traced.has_sites && i < module->traced.areas->site_count; i++)
            visit(&module->traced.areas->sites[i], context);
}

void modules_expect_load(bool binds_deeply)
{
    if (binds_deeply)
        STORE(modules->binds_deeply, true);
    STORE(modules->load_expected, true);
}

void modules_catch_up(void)
{
    /* With other threads it is too late to patch, and the loader's lock may be theirs. */
    if (runtime.joined && LOAD(modules->load_expected) && is_only_thread())
        modules_update(false);
}

EXPORTED void __gmon_start__(void)
{
    if (runtime.joined)
        modules_update(true);
    else
        runtime_start();
}
