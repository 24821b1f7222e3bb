/*
 * __tls_get_addr() may allocate and take a lock, so a hook cannot call it. This reads glibc's tables as a
 * debugger does, by the offsets that glibc exports for libthread_db.
 *
 * A module's block lies at a fixed offset from the thread pointer, or else in the thread's *DTV*, a vector
 * with an entry for each module. A thread updates its DTV only when it next uses a variable. Until then, an
 * entry may still be that of an unloaded module with the same number, which the DTV's generation shows.
 */
#include "runtime/fetch/thread_locals.h"

#include "runtime/core/heap.h"
#include "runtime/core/loader.h"
#include "runtime/patch/module_memory.h"

#include <dlfcn.h>

#define NOT_ALLOCATED UINTPTR_MAX

struct thread_locals {
    ptrdiff_t offset; /* from the thread pointer; 0 if that is not known yet */
    /* The loader's own record of that offset. It is positive once the module has been given one. */
    const ptrdiff_t *given_offset;
    size_t number;
    size_t generation; /* in which the module was loaded */
    size_t dtv_offset; /* from the thread pointer */
    uintptr_t image;   /* the initial values, which zeros follow */
    size_t image_bytes;
    size_t bytes;
    bool stays_loaded; /* if not, the loader may have freed `given_offset` */
};

/* The entry before the first has the DTV's length, and the first has its generation. */
struct dtv_entry {
    uintptr_t value;
    void *to_free;
};

/* What glibc exports for a member of one of its structs. */
struct member_description {
    uint32_t bits;
    uint32_t count;
    uint32_t offset;
};

struct locals_search {
    uintptr_t address;
    struct thread_locals locals;
    bool is_incomplete; /* libc lacks one of the descriptions */
};

static size_t offset_of(struct locals_search *search, const char *member)
{
    const struct member_description *description = loader_libc(member);
    search->is_incomplete |= !description;
    return description ? description->offset : 0;
}

/* The loader has a list of arrays, which together have an item for each module's number. */
static void find_generation(struct locals_search *search)
{
    size_t first = offset_of(search, "_thread_db_rtld_global__dl_tls_dtv_slotinfo_list");
    size_t length = offset_of(search, "_thread_db_dtv_slotinfo_list_len");
    size_t next = offset_of(search, "_thread_db_dtv_slotinfo_list_next");
    size_t items = offset_of(search, "_thread_db_dtv_slotinfo_list_slotinfo");
    size_t generation = offset_of(search, "_thread_db_dtv_slotinfo_gen");
    const uint32_t *item_bytes = loader_libc("_thread_db_sizeof_dtv_slotinfo");
    uintptr_t tables = loader_find_variable("_rtld_global");
    uintptr_t list =
        tables && item_bytes && !search->is_incomplete ? *(const uintptr_t *)(tables + first) : 0;
    size_t index = search->locals.number;
    for (; list && index >= *(const size_t *)(list + length); list = *(const uintptr_t *)(list + next))
        index -= *(const size_t *)(list + length);
    search->is_incomplete |= !list;
    if (list)
        search->locals.generation = *(const size_t *)(list + items + index * *item_bytes + generation);
}

static void describe_library(struct locals_search *search)
{
    struct dl_find_object found;
    search->is_incomplete = _dl_find_object((void *)search->address, &found) != 0;
    if (search->is_incomplete)
        return;
    search->locals.given_offset = (const ptrdiff_t *)((char *)found.dlfo_link_map +
                                                      offset_of(search, "_thread_db_link_map_l_tls_offset"));
    search->locals.dtv_offset = offset_of(search, "_thread_db_pthread_dtvp");
    if (!search->is_incomplete && *search->locals.given_offset > 0)
        search->locals.offset = THREAD_LOCALS_DIRECTION * *search->locals.given_offset;
    find_generation(search);
}

static int describe_if_holding(struct dl_phdr_info *loaded, size_t size, void *context)
{
    (void)size;
    struct locals_search *search = context;
    uintptr_t start;
    uintptr_t end;
    module_extent(loaded, &start, &end);
    if (search->address - start >= end - start)
        return 0;
    for (const Elf64_Phdr *segment = loaded->dlpi_phdr; segment < loaded->dlpi_phdr + loaded->dlpi_phnum;
         segment++)
        if (segment->p_type == PT_TLS)
            search->locals = (struct thread_locals){.number = loaded->dlpi_tls_modid,
                                                    .image = loaded->dlpi_addr + segment->p_vaddr,
                                                    .image_bytes = segment->p_filesz,
                                                    .bytes = segment->p_memsz};
    if (!*loaded->dlpi_name && loaded->dlpi_tls_data)
        search->locals.offset = (char *)loaded->dlpi_tls_data - (char *)__builtin_thread_pointer();
    else if (search->locals.bytes)
        describe_library(search);
    return 1;
}

const struct thread_locals *thread_locals_create(uintptr_t address, bool stays_loaded)
{
    struct locals_search search = {.address = address};
    loader.iterate_modules(describe_if_holding, &search);
    struct thread_locals *locals =
        search.locals.bytes && !search.is_incomplete ? heap_take(sizeof *locals) : NULL;
    search.locals.stays_loaded = stays_loaded;
    if (locals)
        *locals = search.locals;
    return locals;
}

uintptr_t thread_locals_find(const struct thread_locals *locals, struct reading_place place, size_t offset)
{
    static const char zeros[VIEW_MAX_BYTES];
    uintptr_t thread_pointer = (uintptr_t)__builtin_thread_pointer();
    ptrdiff_t given = 0;
    if (!locals->offset && locals->stays_loaded)
        given = LOAD(*locals->given_offset);
    else if (!locals->offset && !memory_read(place, (uintptr_t)locals->given_offset, sizeof given, &given))
        return 0;
    ptrdiff_t fixed = given > 0 ? THREAD_LOCALS_DIRECTION * given : locals->offset;
    if (fixed)
        return thread_pointer + (uintptr_t)fixed;
    const struct dtv_entry *dtv = *(const struct dtv_entry *const *)(thread_pointer + locals->dtv_offset);
    uintptr_t start =
        dtv->value >= locals->generation && locals->number <= dtv[-1].value ? dtv[locals->number].value : 0;
    if (start && start != NOT_ALLOCATED)
        return start;
    return offset < locals->image_bytes ? locals->image : (uintptr_t)zeros - offset;
}
