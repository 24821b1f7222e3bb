#include "runtime/loader.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <string.h>

struct loader loader;

static const void *dynamic_table(const struct link_map *module, Elf64_Sxword tag)
{
    for (const Elf64_Dyn *entry = module->l_ld; entry->d_tag != DT_NULL; entry++) {
        /* The loader relocates these in place, except where they are read-only. */
        uintptr_t address = entry->d_un.d_ptr;
        if (entry->d_tag == tag)
            return (const void *)(address < module->l_addr ? address + module->l_addr : address);
    }
    return NULL;
}

/* Looks `name` up in one module's GNU hash table. dlsym() would reach the runtime's own wrapper. */
static void *find_symbol(const struct link_map *module, const char *name)
{
    const uint32_t *table = module ? dynamic_table(module, DT_GNU_HASH) : NULL;
    if (!table)
        return NULL;
    const Elf64_Sym *symbols = dynamic_table(module, DT_SYMTAB);
    const char *names = dynamic_table(module, DT_STRTAB);
    uint32_t bucket_count = table[0];
    uint32_t first_hashed = table[1];
    const uint32_t *buckets = table + 4 + (size_t)table[2] * 2;
    const uint32_t *chain = buckets + bucket_count;

    uint32_t hash = 5381;
    for (const char *at = name; *at; at++)
        hash = hash * 33 + (uint8_t)*at;
    for (uint32_t index = buckets[hash % bucket_count]; index; index++) {
        if (symbols[index].st_shndx != SHN_UNDEF && strcmp(names + symbols[index].st_name, name) == 0)
            return (void *)(module->l_addr + symbols[index].st_value);
        if (chain[index - first_hashed] & 1)
            break;
    }
    return NULL;
}

static const struct link_map *module_holding(void *address)
{
    struct dl_find_object found;
    return _dl_find_object(address, &found) == 0 ? found.dlfo_link_map : NULL;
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
    loader.next[WRAPPED_vfork] = __vfork;
    loader.next[WRAPPED_clone] = __clone;
}

static void use_shared_libc(const struct link_map *libc)
{
    static const char *const names[] = {
#define X(name) #name,
        WRAPPED_FUNCTIONS(X)
#undef X
    };
    loader.iterate_modules = find_symbol(libc, "dl_iterate_phdr");
    loader.thread_clock = find_symbol(libc, "pthread_getcpuclockid");
    loader.set_specific = find_symbol(libc, "pthread_setspecific");
    loader.thread_count = find_symbol(libc, "__nptl_nthreads");
    /* A failed dlsym() allocates its message, so another runtime is looked for by hand. */
    const struct link_map *other = module_holding(&loader)->l_next;
    while (other && !find_symbol(other, names[WRAPPED_ftrail_module_add]))
        other = other->l_next;
    __typeof__(dlsym) *lookup = find_symbol(libc, "dlsym");
    for (int function = 0; function < WRAPPED_COUNT; function++) {
        bool is_ours = strncmp(names[function], "ftrail_", strlen("ftrail_")) == 0;
        void *next = is_ours ? find_symbol(other, names[function]) : lookup(RTLD_NEXT, names[function]);
        loader.next[function] = next ? next : find_symbol(libc, names[function]);
    }
}

void loader_init(void)
{
    if (LOAD_ACQUIRE(loader.is_ready))
        return;
    /* A program that is not position-independent may own the address of a function, but not of this text. */
    const struct link_map *libc = module_holding((void *)gnu_get_libc_version());
    const struct link_map *own = module_holding(&loader);
    if (libc == own)
        use_static_libc();
    else
        use_shared_libc(libc);
    loader.clock_gettime = find_symbol(own ? find_vdso(own) : NULL, "__vdso_clock_gettime");
    loader.getcpu = find_symbol(own ? find_vdso(own) : NULL, "__vdso_getcpu");
    loader.own_path = own ? own->l_name : "";
    STORE_RELEASE(loader.is_ready, true);
}
