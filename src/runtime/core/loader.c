#include "runtime/core/loader.h"

#include "launch/preload.h"
#include "runtime/core/dynamic.h"
#include "runtime/core/runtime.h"

#include <dlfcn.h>
#include <errno.h>
#include <gnu/libc-version.h>
#include <string.h>

static const char *const wrapped_names[] = {
#define X(name) #name,
    WRAPPED_FUNCTIONS(X)
#undef X
};

static bool is_own_function(enum wrapped function)
{
    return strncmp(wrapped_names[function], "ftrail_", strlen("ftrail_")) == 0;
}

void *loader_libc(const char *name)
{
    loader_init();
    return dynamic_find(loader.libc, name);
}

struct definition loader_find(const char *name)
{
    struct definition definition = {0};
    size_t place = 0;
    for (const struct link_map *module = loader.first_module; module; module = module->l_next, place++) {
        struct symbol_lookup lookup = dynamic_look_up(module, name);
        const Elf64_Sym *symbol = lookup_symbol(&lookup);
        if (!symbol)
            continue;
        if (definition.address || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC) {
            definition.is_for_all = false;
            break;
        }
        definition =
            (struct definition){(void *)(module->l_addr + symbol->st_value), true,
                                lookup.older && lookup.older->st_value != symbol->st_value, place == 0};
        if (place < loader.first_module_count)
            break;
    }
    return definition;
}

static const struct link_map *module_holding(void *address)
{
    struct dl_find_object found;
    return _dl_find_object(address, &found) == 0 ? found.dlfo_link_map : NULL;
}

uintptr_t loader_find_variable(const char *name)
{
    for (const struct link_map *module = loader.first_module; module; module = module->l_next) {
        const Elf64_Sym *symbol = dynamic_look_up(module, name).found;
        if (symbol && ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT)
            return module->l_addr + symbol->st_value;
    }
    return 0;
}

const char *loader_find_owner(const char *name, bool *is_libc)
{
    const struct link_map *module = loader.first_module;
    while (module && (module->l_name == loader.own_path || strcmp(module->l_name, "linux-vdso.so.1") == 0 ||
                      !dynamic_find(module, name)))
        module = module->l_next;
    *is_libc = dynamic_find(module, "gnu_get_libc_version") != NULL;
    return module ? module->l_name : NULL;
}

static const struct link_map *find_vdso(const struct link_map *module)
{
    while (module->l_prev)
        module = module->l_prev;
    while (module && !(module->l_name && strcmp(module->l_name, "linux-vdso.so.1") == 0))
        module = module->l_next;
    return module;
}

/* libc's second names for the two wrapped functions that cannot be replaced by a plain system call. */
extern void __vfork(void);
extern void __clone(void);

static void use_static_libc(void)
{
    loader.is_static = true;
    loader.iterate_modules = dl_iterate_phdr;
    loader.thread_clock = pthread_getcpuclockid;
    loader.set_specific = pthread_setspecific;
    loader.set_action = sigaction;
    loader.next[WRAPPED_vfork] = __vfork;
    loader.next[WRAPPED_clone] = __clone;
}

static void use_shared_libc(const struct link_map *libc)
{
    loader.libc = libc;
    loader.iterate_modules = dynamic_find(libc, "dl_iterate_phdr");
    loader.thread_clock = dynamic_find(libc, "pthread_getcpuclockid");
    loader.set_specific = dynamic_find(libc, "pthread_setspecific");
    loader.thread_count = dynamic_find(libc, "__nptl_nthreads");
    loader.set_action = dynamic_find(libc, "sigaction");
    for (loader.first_module = libc; loader.first_module->l_prev;)
        loader.first_module = loader.first_module->l_prev;
    for (const struct link_map *module = loader.first_module; module; module = module->l_next)
        loader.first_module_count++;
    /* A failed dlsym() allocates its message, so another runtime is looked for by hand. */
    const struct link_map *other = module_holding(&loader)->l_next;
    while (other && !dynamic_find(other, wrapped_names[WRAPPED_ftrail_module_add]))
        other = other->l_next;
    __typeof__(dlsym) *lookup = dynamic_find(libc, "dlsym");
    for (int function = 0; function < WRAPPED_COUNT; function++) {
        void *next = is_own_function(function) ? dynamic_find(other, wrapped_names[function])
                                               : lookup(RTLD_NEXT, wrapped_names[function]);
        loader.next[function] = next ? next : dynamic_find(libc, wrapped_names[function]);
    }
}

/* Every loader defines one of the first two, for debuggers. A static program may have no dynamic section. */
#pragma weak _r_debug
extern struct r_debug *_dl_debug_addr __attribute__((weak));
#pragma weak _DYNAMIC

static void note_if_missing(const Elf64_Rela *relocation, const Elf64_Sym *symbol, void *lacks_any)
{
    if (symbol->st_shndx == SHN_UNDEF && symbol->st_size == PRELOAD_REQUIRED_IMPORT &&
        !*(void *const *)((uintptr_t)__ehdr_start + relocation->r_offset))
        *(bool *)lacks_any = true;
}

/*
 * Whether libc lacks a function that the runtime needs. Only the preloaded copy of the runtime can be loaded
 * without one, since its imports are weak (see launch/preload/unversion.c).
 */
static bool lacks_imports(void)
{
    const struct link_map own = {.l_addr = (uintptr_t)__ehdr_start, .l_ld = _DYNAMIC};
    if (!dynamic_number(&own, DT_SONAME) || dynamic_number(&own, DT_VERNEED))
        return false;
    bool lacks_any = false;
    dynamic_visit_relocations(&own, note_if_missing, &lacks_any);
    return lacks_any;
}

/* The first definition in a module that follows the runtime. musl's list begins as glibc's does. */
static void *find_after_runtime(const char *name)
{
    const struct r_debug *debug = &_r_debug;
    if (!debug && &_dl_debug_addr)
        debug = _dl_debug_addr;
    const struct link_map *module = debug ? debug->r_map : NULL;
    while (module && module->l_ld != _DYNAMIC)
        module = module->l_next;
    while (module && (module = module->l_next)) {
        struct symbol_lookup lookup = dynamic_look_up(module, name);
        const Elf64_Sym *symbol = lookup_symbol(&lookup);
        if (!symbol)
            continue;
        void *address = (void *)(module->l_addr + symbol->st_value);
        return ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC ? ((void *(*)(void))address)() : address;
    }
    return NULL;
}

bool loader_defines(const char *name)
{
    return find_after_runtime(name) != NULL;
}

static long fail_with_null(void)
{
    return 0;
}

static long fail_with_errno(void)
{
    errno = ENOSYS;
    return -1;
}

void *loader_find_next(enum wrapped function)
{
    if (is_own_function(function))
        return NULL;
    void *next = find_after_runtime(wrapped_names[function]);
    STORE(loader.next[function], next);
    if (next)
        return next;
    /* A program that tests for an optional function finds the wrapper, so it may call one that libc lacks. */
    bool returns_pointer = strncmp(wrapped_names[function], "dl", strlen("dl")) == 0;
    return returns_pointer ? (void *)fail_with_null : (void *)fail_with_errno;
}

void loader_init(void)
{
    if (LOAD_ACQUIRE(loader.is_ready))
        return;
    if (lacks_imports()) {
        loader.is_foreign = true;
        loader.own_path = "";
        STORE_RELEASE(loader.is_ready, true);
        return;
    }
    /*
     * A program that is not position-independent may own the address of one of libc's functions, but never
     * that of its version string.
     */
    const struct link_map *libc = module_holding((void *)gnu_get_libc_version());
    const struct link_map *own = module_holding(&loader);
    if (libc == own)
        use_static_libc();
    else
        use_shared_libc(libc);
    loader.clock_gettime = dynamic_find(own ? find_vdso(own) : NULL, VDSO_CLOCK_GETTIME);
    loader.getcpu = dynamic_find(own ? find_vdso(own) : NULL, "__vdso_getcpu");
    loader.own_path = own ? own->l_name : "";
    STORE_RELEASE(loader.is_ready, true);
}
