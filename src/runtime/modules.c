/*
 * The start-up code of every ordinary module calls __gmon_start__ before its constructors. The runtime
 * defines it, and so hears of a load without standing between dlopen and its caller. Unloads are noticed at
 * the next load, which is the first time that their addresses can matter.
 *
 * All of this runs inside dl_iterate_phdr, whose lock keeps the modules mapped, and under the runtime's lock.
 */
#include "runtime/modules.h"

#include "base/pages.h"
#include "runtime/control_thread.h"
#include "runtime/imports.h"
#include "runtime/loader.h"
#include "runtime/lock.h"
#include "runtime/patch.h"
#include "runtime/publish.h"
#include "runtime/runtime.h"
#include "runtime/watch/watch.h"
#include "runtime/x86_64/arch.h"

#include <errno.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/single_threaded.h>
#include <unistd.h>

struct module {
    uint64_t identity; /* of what is loaded, and where */
    struct catalog_mapping mapping;
    struct patch_area area;
    unsigned watched; /* the groups that its imports were last set for, plus 1 */
    struct watched_module imports;
    bool present;
    bool is_named; /* its functions have been offered to the catalog */
};

static struct {
    struct module *items;
    size_t count;
    size_t capacity;
    unsigned long long loads; /* the loader's counts at the last update */
    unsigned long long unloads;
    uint64_t published_image; /* a hash of its mappings */
    bool has_watched;
    bool may_adopt;
    bool is_hearing; /* this update comes from a module's start-up code */
    /* Set by any thread. */
    bool load_expected;
    bool binds_deeply; /* a load with RTLD_DEEPBIND is expected */
    uint32_t turn;     /* see take_turn() */
    bool switched_off;
} modules;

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
    for (struct module *module = modules.items; module < modules.items + modules.count; module++) {
        /* The same file may have been closed and opened again, at the same place but unpatched. */
        if (module->identity == identity &&
            (!module->area.site_count || arch_is_patched(module->area.sites->patch)))
            return module;
    }
    return NULL;
}

static struct module *add_module(void)
{
    if (modules.count == modules.capacity) {
        size_t capacity = modules.capacity ? modules.capacity * 2 : PAGE_BYTES / sizeof *modules.items;
        struct module *items = pages_create(capacity * sizeof *items);
        if (!items)
            return NULL;
        for (size_t i = 0; i < modules.count; i++)
            items[i] = modules.items[i];
        pages_destroy(modules.items, modules.capacity * sizeof *items);
        modules.items = items;
        modules.capacity = capacity;
    }
    return &modules.items[modules.count++];
}

/* The file may have been replaced since it was loaded. */
static bool open_if_same(struct elf_file *file, const char *path, const struct dl_phdr_info *loaded)
{
    if (!path || elf_open(file, path) < 0)
        return false;
    uint64_t address = 0;
    struct cursor build_id = elf_build_id(file, &address);
    bool same = file->segment_count == loaded->dlpi_phnum &&
                memcmp(file->segments, loaded->dlpi_phdr, file->segment_count * sizeof(Elf64_Phdr)) == 0;
    if (same && build_id.at && elf_bytes_at(file, address, PF_R).at)
        same = memcmp(build_id.at, (const void *)(loaded->dlpi_addr + address), cursor_left(&build_id)) == 0;
    if (!same)
        elf_close(file);
    return same;
}

/* Opens the module's file and returns its path; NULL if it has none. */
static const char *open_module(struct elf_file *file, const struct dl_phdr_info *loaded,
                               char buffer[PATH_MAX])
{
    static const char own_file[] = "/proc/self/exe";
    const char *path = loaded->dlpi_name;
    if (!*path) {
        ssize_t length = readlink(own_file, buffer, PATH_MAX - 1);
        buffer[length > 0 ? length : 0] = '\0';
        if (open_if_same(file, own_file, loaded))
            return buffer;
        /* There is no /proc, or the program was started through ld.so. */
        path = program_invocation_name;
        if (open_if_same(file, (const char *)getauxval(AT_EXECFN), loaded))
            return path;
    }
    if (open_if_same(file, path, loaded))
        return path;
    if (strcmp(path, "linux-vdso.so.1") != 0)
        publish_note("%s was not traced: its file cannot be read, or has changed since it was loaded", path);
    return NULL;
}

/* The control thread does not count: it runs none of the program's code. */
static bool is_only_thread(void)
{
    return __libc_single_threaded ||
           (loader.thread_count && LOAD(*loader.thread_count) == 2 && control_thread_runs());
}

/* Without `may_patch`, it only names the module's functions. */
static void trace_module(struct module *module, struct patch_target target, bool may_patch)
{
    struct function_list functions;
    if (!runtime.names_callers && !functions_may_have_sites(target.file))
        return;
    if (function_list_init(&functions, target.file) < 0) {
        publish_note("%s was not traced: out of memory", target.path);
        return;
    }
    module->is_named = functions.sites || runtime.names_callers;
    if (module->is_named)
        module->mapping.module =
            publish_module(target.path, !*target.loaded->dlpi_name, target.file, &functions);
    target.functions = &functions;
    target.first_function = module->mapping.module;
    if (may_patch && functions.sites && target.first_function)
        patch_module(&target, &module->area);
    if (module->area.site_count && LOAD(modules.binds_deeply))
        imports_bind_to_wrappers(target.loaded);
    function_list_deinit(&functions);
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
    patch_area_deinit(&module->area);
    detours_deinit(&module->imports.detours);
}

static void forget_unloaded(void)
{
    for (size_t i = 0; i < modules.count; i++)
        modules.items[i].present = false;
    loader.iterate_modules(notice_presence, NULL);
    size_t kept = 0;
    for (size_t i = 0; i < modules.count; i++) {
        if (modules.items[i].present)
            modules.items[kept++] = modules.items[i];
        else
            forget(&modules.items[i]);
    }
    modules.count = kept;
}

static void adopt(const struct dl_phdr_info *loaded, struct module *module, bool is_new)
{
    struct elf_file file;
    char buffer[PATH_MAX];
    const char *path = open_module(&file, loaded, buffer);
    module->is_named = !path;
    if (!path)
        return;
    /* With other threads about, code is safe to patch only before its start-up code has called in. */
    bool threaded = !is_only_thread();
    bool announces_itself = threaded && elf_imports(&file, "__gmon_start__") && modules.is_hearing;
    trace_module(module,
                 (struct patch_target){loaded, path, &file, .may_be_running = threaded && !announces_itself},
                 is_new);
    elf_close(&file);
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
    if (module && !module->is_named && runtime.names_callers) {
        adopt(loaded, module, false);
    } else if (!module && modules.may_adopt && (module = add_module())) {
        *module = (struct module){.identity = identity_of(loaded),
                                  .imports.binds_deeply = LOAD(modules.binds_deeply),
                                  .mapping = {.start = start, .end = end, .bias = loaded->dlpi_addr}};
        adopt(loaded, module, true);
    }
    return 0;
}

static void publish_mappings(void)
{
    uint64_t hash = HASH_SEED;
    for (size_t i = 0; i < modules.count; i++)
        hash = hash_bytes(hash, &modules.items[i].mapping, sizeof modules.items[i].mapping);
    if (hash == modules.published_image)
        return;
    modules.published_image = hash;
    struct catalog_mapping *mappings = publish_reserve_image((uint32_t)modules.count);
    for (size_t i = 0; mappings && i < modules.count; i++)
        mappings[i] = modules.items[i].mapping;
    publish_image(mappings);
}

static bool open_file_of(struct elf_file *file, const struct dl_phdr_info *loaded)
{
    char buffer[PATH_MAX];
    return open_module(file, loaded, buffer);
}

/* After an unload, a module that looks the same as before may be a fresh copy. */
static int follow_watched(struct dl_phdr_info *loaded, size_t size, void *after_unload)
{
    (void)size;
    struct module *module = find_module(loaded);
    if (module && (module->watched != runtime.watched + 1 || *(const bool *)after_unload)) {
        watch_module(loaded, &module->imports, open_file_of);
        module->watched = runtime.watched + 1;
    }
    return 0;
}

static void reconcile(void *first_module)
{
    const struct dl_phdr_info *first = first_module;
    bool after_unload = first->dlpi_subs != modules.unloads;
    if (after_unload)
        forget_unloaded();
    modules.unloads = first->dlpi_subs;
    loader.iterate_modules(visit_module, NULL);
    if (runtime.names_callers)
        publish_mappings();
    if ((modules.has_watched |= runtime.watched != 0)) {
        watch_find_definitions();
        loader.iterate_modules(follow_watched, &after_unload);
        watch_follow_handlers();
    }
}

static int update_under_lock(struct dl_phdr_info *first, size_t size, void *is_hearing)
{
    (void)size;
    runtime_lock();
    modules.may_adopt = true;
    modules.is_hearing = *(const bool *)is_hearing;
    if (first->dlpi_adds != modules.loads && LOAD(runtime.confined))
        runtime_tally(TALLY_CONFINED_LOAD, 1);
    if (first->dlpi_adds != modules.loads &&
        (LOAD(runtime.confined) || runtime_work_aside(reconcile, first))) {
        modules.loads = first->dlpi_adds;
        modules.binds_deeply = false;
    }
    modules.may_adopt = false;
    runtime_unlock();
    return 1;
}

static int choose_again(struct dl_phdr_info *loaded, size_t size, void *context)
{
    (void)size, (void)context;
    struct module *module = find_module(loaded);
    if (module) {
        patch_choose_again(&module->area);
        patch_switch(loaded, &module->area, true);
    }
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
    runtime_work_aside(apply_to_known, first);
    runtime_unlock();
    return 1;
}

static int switch_off(struct dl_phdr_info *loaded, size_t size, void *context)
{
    (void)size, (void)context;
    runtime_lock();
    const struct module *module = find_module(loaded);
    if (module)
        patch_switch(loaded, &module->area, false);
    runtime_unlock();
    return 0;
}

/*
 * A child forked during an update would inherit the loader's lock held, so updates and forks take turns. The
 * wait is bounded, because the other side may itself be waiting for a lock of this thread's.
 */
static void take_turn(void)
{
    enum {
        NAPS = 2000,
        NAP_NS = 100000,
    };
    for (int nap = 0; nap < NAPS && !LOAD(runtime.confined); nap++) {
        if (REPLACE_IF(modules.turn, 0, 1))
            return;
        runtime_nap(NAP_NS);
    }
}

static void end_turn(void)
{
    STORE_RELEASE(modules.turn, 0);
}

void modules_update(bool is_hearing)
{
    int saved_errno = errno;
    STORE(modules.load_expected, false);
    take_turn();
    /* A process that outlives its recording takes the chance to shed its hooks. */
    if (runtime.changeable || instance_choice(runtime.instances[TOP_INSTANCE].head).serial)
        loader.iterate_modules(update_under_lock, &is_hearing);
    else if (!LOAD(runtime.confined) && REPLACE_IF(modules.switched_off, false, true))
        loader.iterate_modules(switch_off, NULL);
    end_turn();
    errno = saved_errno;
}

void modules_apply(void)
{
    take_turn();
    loader.iterate_modules(apply_under_lock, NULL);
    end_turn();
}

void modules_before_fork(void)
{
    take_turn();
}

void modules_after_fork(bool in_child)
{
    if (in_child)
        modules.turn = 0;
    else
        end_turn();
}

void modules_expect_load(bool binds_deeply)
{
    if (binds_deeply)
        STORE(modules.binds_deeply, true);
    STORE(modules.load_expected, true);
}

void modules_catch_up(void)
{
    /* With other threads it is too late to patch, and the loader's lock may be theirs. */
    if (runtime.joined && LOAD(modules.load_expected) && is_only_thread())
        modules_update(false);
}

EXPORTED void __gmon_start__(void)
{
    if (runtime.joined)
        modules_update(true);
    else
        runtime_start();
}
