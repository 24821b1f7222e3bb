#include "runtime/core/loader.h"

#include "launch/preload.h"
#include "runtime/core/runtime.h"

#include <dlfcn.h>
#include <errno.h>
#include <gnu/libc-version.h>
#include <string.h>

#define VERSION_IS_HIDDEN 0x8000

static const char *const wrapped_names[] = {
#define X(name) #name,
    WRAPPED_FUNCTIONS(X)
#undef X
};

static bool is_own_function(enum wrapped function)
{
    return strncmp(wrapped_names[function], "ftrail_", strlen("ftrail_")) == 0;
}

uint64_t loader_number(const struct link_map *module, Elf64_Sxword tag)
{
    for (const Elf64_Dyn *entry = module->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

const void *loader_table(const struct link_map *module, Elf64_Sxword tag)
{
    /* The loader relocates some of these in place, except where they are read-only. */
    uintptr_t address = loader_number(module, tag);
    return (const void *)(address && address < module->l_addr ? address + module->l_addr : address);
}

struct lookup {
    const char *name;
    const struct link_map *module;
    const Elf64_Sym *found; /* its default version */
    const Elf64_Sym *older;
};

static void consider(struct lookup *lookup, const Elf64_Sym *symbols, const char *names, uint32_t index)
{
    if (symbols[index].st_shndx == SHN_UNDEF || strcmp(names + symbols[index].st_name, lookup->name) != 0)
        return;
    const Elf64_Half *versions = loader_table(lookup->module, DT_VERSYM);
    *(versions && (versions[index] & VERSION_IS_HIDDEN) ? &lookup->older : &lookup->found) = &symbols[index];
}

/* Looks `name` up in one module. dlsym() would reach the runtime's own wrapper, take a lock, and may
 * allocate. */
static struct lookup look_up(const struct link_map *module, const char *name)
{
    struct lookup lookup = {.name = name, .module = module};
    const Elf64_Sym *symbols = loader_table(module, DT_SYMTAB);
    const char *names = loader_table(module, DT_STRTAB);
    const uint32_t *table = loader_table(module, DT_GNU_HASH);
    const uint32_t *old_table = table ? NULL : loader_table(module, DT_HASH);
    for (uint32_t index = 0; old_table && index < old_table[1]; index++)
        consider(&lookup, symbols, names, index);
    if (!table || !table[0])
        return lookup;

    uint32_t bucket_count = table[0];
    uint32_t first_hashed = table[1];
    const uint32_t *buckets = table + 4 + (size_t)table[2] * 2;
    const uint32_t *chain = buckets + bucket_count;
    uint32_t hash = 5381;
    for (const char *at = name; *at; at++)
        hash = hash * 33 + (uint8_t)*at;
    for (uint32_t index = buckets[hash % bucket_count]; index; index++) {
        consider(&lookup, symbols, names, index);
        if (chain[index - first_hashed] & 1)
            break;
    }
    return lookup;
}

static void *find_symbol(const struct link_map *module, const char *name)
{
    struct lookup lookup = module ? look_up(module, name) : (struct lookup){0};
    const Elf64_Sym *symbol = lookup.found ? lookup.found : lookup.older;
    return symbol ? (void *)(module->l_addr + symbol->st_value) : NULL;
}

void *loader_libc(const char *name)
{
    loader_init();
    return find_symbol(loader.libc, name);
}

struct definition loader_find(const char *name)
{
    struct definition definition = {0};
    size_t place = 0;
    for (const struct link_map *module = loader.first_module; module; module = module->l_next, place++) {
        struct lookup lookup = look_up(module, name);
        const Elf64_Sym *symbol = lookup.found ? lookup.found : lookup.older;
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
        const Elf64_Sym *symbol = look_up(module, name).found;
        if (symbol && ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT)
            return module->l_addr + symbol->st_value;
    }
    return 0;
}

const char *loader_find_owner(const char *name, bool *is_libc)
{
    const struct link_map *module = loader.first_module;
    while (module && (module->l_name == loader.own_path || strcmp(module->l_name, "linux-vdso.so.1") == 0 ||
                      !find_symbol(module, name)))
        module = module->l_next;
    *is_libc = find_symbol(module, "gnu_get_libc_version") != NULL;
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

/* libc's second names for the two that cannot be plain system calls. */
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
    loader.iterate_modules = find_symbol(libc, "dl_iterate_phdr");
    loader.thread_clock = find_symbol(libc, "pthread_getcpuclockid");
    loader.set_specific = find_symbol(libc, "pthread_setspecific");
    loader.thread_count = find_symbol(libc, "__nptl_nthreads");
    loader.set_action = find_symbol(libc, "sigaction");
    for (loader.first_module = libc; loader.first_module->l_prev;)
        loader.first_module = loader.first_module->l_prev;
    for (const struct link_map *module = loader.first_module; module; module = module->l_next)
        loader.first_module_count++;
    /* A failed dlsym() allocates its message, so another runtime is looked for by hand. */
    const struct link_map *other = module_holding(&loader)->l_next;
    while (other && !find_symbol(other, wrapped_names[WRAPPED_ftrail_module_add]))
        other = other->l_next;
    __typeof__(dlsym) *lookup = find_symbol(libc, "dlsym");
    for (int function = 0; function < WRAPPED_COUNT; function++) {
        void *next = is_own_function(function) ? find_symbol(other, wrapped_names[function])
                                               : lookup(RTLD_NEXT, wrapped_names[function]);
        loader.next[function] = next ? next : find_symbol(libc, wrapped_names[function]);
    }
}

/* Each loader has one of the first two, for debuggers. A static program may have no dynamic section. */
#pragma weak _r_debug
extern struct r_debug *_dl_debug_addr __attribute__((weak));
#pragma weak _DYNAMIC

/* Only the preloaded copy of the runtime gets this far without all of them: see launch/preload/unversion.c.
 */
static bool lacks_imports(void)
{
    static const Elf64_Sxword tables[][2] = {{DT_RELA, DT_RELASZ}, {DT_JMPREL, DT_PLTRELSZ}};
    const struct link_map own = {.l_addr = (uintptr_t)__ehdr_start, .l_ld = _DYNAMIC};
    if (!loader_number(&own, DT_SONAME) || loader_number(&own, DT_VERNEED))
        return false;
    const Elf64_Sym *symbols = loader_table(&own, DT_SYMTAB);
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        const Elf64_Rela *relocations = loader_table(&own, tables[i][0]);
        for (size_t at = 0; at < loader_number(&own, tables[i][1]) / sizeof *relocations; at++) {
            const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(relocations[at].r_info)];
            if (symbol->st_shndx == SHN_UNDEF && symbol->st_size == PRELOAD_REQUIRED_IMPORT &&
                !*(void *const *)(own.l_addr + relocations[at].r_offset))
                return true;
        }
    }
    return false;
}

/* The first definition in a module that follows the runtime. musl's list begins as glibc's does. */
static void *find_after_runtime(const char *name)
{
    const struct r_debug *debug = &_r_debug ? &_r_debug : &_dl_debug_addr ? _dl_debug_addr : NULL;
    const struct link_map *module = debug ? debug->r_map : NULL;
    while (module && module->l_ld != _DYNAMIC)
        module = module->l_next;
    while (module && (module = module->l_next)) {
        struct lookup lookup = look_up(module, name);
        const Elf64_Sym *symbol = lookup.found ? lookup.found : lookup.older;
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
    /* A program that looks for an optional function finds the wrapper. */
    bool returns_pointer = strncmp(wrapped_names[function], "dl", strlen("dl")) == 0;
    return next ? next : returns_pointer ? (void *)fail_with_null : (void *)fail_with_errno;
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
    /* A program that is not position-independent may own the address of a function, but not of this text. */
    const struct link_map *libc = module_holding((void *)gnu_get_libc_version());
    const struct link_map *own = module_holding(&loader);
    if (libc == own)
        use_static_libc();
    else
        use_shared_libc(libc);
    loader.clock_gettime = find_symbol(own ? find_vdso(own) : NULL, VDSO_CLOCK_GETTIME);
    loader.getcpu = find_symbol(own ? find_vdso(own) : NULL, "__vdso_getcpu");
    loader.own_path = own ? own->l_name : "";
    STORE_RELEASE(loader.is_ready, true);
}
