/*
 * A read-only segment cannot be read directly, since the program may have protected or unmapped it by a
 * system call that the runtime never sees. But what the kernel has once copied from there can be used again,
 * with no risk of a crash.
 *
 * A copy is right unless the program rewrites its constants. So the calls that could lead to that are
 * interposed (interpose/mappings.c). No copy is used once one of those has touched a read-only segment, or if
 * a module can call mprotect unseen.
 */
#include "runtime/fetch/constants.h"

#include "base/pages.h"
#include "launch/system_calls.h"
#include "runtime/core/loader.h"
#include "runtime/core/runtime.h"
#include "runtime/events/probe_points.h"
#include "runtime/interpose/imports.h"
#include "runtime/interpose/interpose.h"
#include "runtime/patch/module_memory.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>

/* A prime, so that the strings of a table spread out whatever their size. */
#define COPY_ROWS 509
#define COPIES_PER_ROW 2

/*
 * `sequence` is odd while a thread writes the rest. The release in write_copy() pairs with the acquire in
 * constants_find(), which discards what it has read if the number has changed meanwhile.
 */
struct constant_copy {
    uint32_t sequence;
    uint32_t generation;
    uintptr_t address;
    const void *module; /* as in `segments` */
    size_t size;
    uint64_t words[CONSTANT_WORDS];
};

static struct constants *const constants = &fetch_state.constants;

/* NULL if copies are not in use. */
static struct constant_copy *row_of(uintptr_t address)
{
    struct constant_copy *copies = LOAD_ACQUIRE(constants->copies);
    return copies && !LOAD(constants->may_change) ? &copies[address % COPY_ROWS * COPIES_PER_ROW] : NULL;
}

/* Any other module may have been unloaded just now, and its addresses given to something else. */
static bool stays_loaded(const void *module, uintptr_t function)
{
    const struct code_range *running = module ? code_ranges_find(&constants->segments, function) : NULL;
    return !module || (running && LOAD(running->data) == module);
}

bool constants_hold(uintptr_t address)
{
    return code_ranges_find(&constants->segments, address);
}

uint32_t constants_generation(void)
{
    return LOAD_ACQUIRE(constants->generation);
}

static void write_copy(struct constant_copy *copy, const struct constant_copy *wanted)
{
    uint32_t sequence = LOAD(copy->sequence);
    if (sequence % 2 || !COMPARE_EXCHANGE(copy->sequence, sequence, sequence + 1))
        return;
    __atomic_thread_fence(__ATOMIC_RELEASE);
    STORE(copy->generation, wanted->generation);
    STORE(copy->address, wanted->address);
    STORE(copy->module, wanted->module);
    STORE(copy->size, wanted->size);
    for (size_t i = 0; i * sizeof *copy->words < wanted->size; i++)
        STORE(copy->words[i], wanted->words[i]);
    STORE_RELEASE(copy->sequence, sequence + 2);
}

/* The address's own copy is replaced, or else the one that has been written least often. */
static struct constant_copy *choose_copy(struct constant_copy *row, uintptr_t address)
{
    struct constant_copy *chosen = row;
    for (struct constant_copy *copy = row; copy < row + COPIES_PER_ROW; copy++) {
        if (LOAD(copy->address) == address)
            return copy;
        chosen = LOAD(copy->sequence) < LOAD(chosen->sequence) ? copy : chosen;
    }
    return chosen;
}

bool constants_keep(uintptr_t function, uint32_t generation, uintptr_t address, struct span bytes)
{
    struct constant_copy *row = bytes.length <= sizeof row->words ? row_of(address) : NULL;
    const struct code_range *segment = row ? code_ranges_find(&constants->segments, address) : NULL;
    if (!segment || !range_fits(address - LOAD(segment->start), bytes.length, LOAD(segment->size)))
        return false;
    struct constant_copy wanted = {0, generation, address, LOAD(segment->data), bytes.length, {0}};
    memcpy(wanted.words, bytes.start, bytes.length);
    if (!stays_loaded(wanted.module, function))
        return false;
    write_copy(choose_copy(row, address), &wanted);
    return true;
}

size_t constants_find(uintptr_t function, uintptr_t address, uint64_t out[CONSTANT_WORDS])
{
    const struct constant_copy *row = row_of(address);
    for (const struct constant_copy *copy = row; row && copy < row + COPIES_PER_ROW; copy++) {
        uint32_t sequence = LOAD_ACQUIRE(copy->sequence);
        if (LOAD(copy->address) != address || LOAD(copy->generation) != constants_generation() ||
            !stays_loaded(LOAD(copy->module), function))
            continue;
        size_t size = min_u64(LOAD(copy->size), sizeof copy->words);
        for (size_t i = 0; i * sizeof *out < size; i++)
            out[i] = LOAD(copy->words[i]);
        __atomic_thread_fence(__ATOMIC_ACQUIRE);
        if (sequence % 2 == 0 && LOAD(copy->sequence) == sequence)
            return size;
    }
    return 0;
}

static void give_up(void)
{
    __atomic_store_n(&constants->may_change, true, __ATOMIC_SEQ_CST);
}

static void notice_change(uintptr_t start, size_t size)
{
    for (const struct code_range *range = LOAD_ACQUIRE(constants->segments.first); range;
         range = range->next) {
        size_t bytes = LOAD_ACQUIRE(range->size);
        uintptr_t first = page_start(LOAD(range->start));
        if (bytes && (start >= first ? start < LOAD(range->start) + bytes : first - start < size))
            give_up();
    }
}

void constants_notice_call(const long *words)
{
    bool protects = words[0] == SYS_mprotect || words[0] == SYS_pkey_mprotect;
    if (protects && !LOAD_ACQUIRE(constants->copies))
        give_up();
    if (LOAD(constants->may_change))
        return;
    if (protects || words[0] == SYS_munmap || words[0] == SYS_mremap ||
        (words[0] == SYS_mmap && (words[4] & MAP_FIXED)))
        notice_change((uintptr_t)words[1], (size_t)words[2]);
    if (words[0] == SYS_mremap && (words[4] & MREMAP_FIXED))
        notice_change((uintptr_t)words[5], (size_t)words[3]);
}

static bool is_protecting_function(const char *name)
{
    return strcmp(name, "mprotect") == 0 || strcmp(name, "pkey_mprotect") == 0;
}

void constants_notice_lookup(const char *name)
{
    if (name && is_protecting_function(name))
        give_up();
}

bool constants_are_wanted(void)
{
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++) {
        const struct settings *settings = active_settings(index);
        if (settings && settings_record_arguments(settings))
            return true;
    }
    /* Once it is in use, every module that is loaded must be examined. */
    return points_are_defined() || events_want_usdt() || constants->copies;
}

void constants_begin_at_start(void)
{
    constants->is_joined_at_start = true;
}

static bool holds(const struct dl_phdr_info *loaded, const void *address)
{
    uintptr_t start;
    uintptr_t end;
    module_extent(loaded, &start, &end);
    return (uintptr_t)address - start < end - start;
}

static bool is_of_libc(const struct dl_phdr_info *loaded)
{
    return (loader.libc && holds(loaded, loader.libc->l_ld)) || holds(loaded, (void *)getauxval(AT_BASE)) ||
           holds(loaded, (void *)getauxval(AT_SYSINFO_EHDR));
}

/* Of the modules that a later join finds, any may have come from dlopen. */
static bool is_permanent(const struct dl_phdr_info *loaded)
{
    const struct link_map *module = loader.first_module;
    for (size_t i = 0; constants->is_joined_at_start && i < loader.first_module_count;
         i++, module = module->l_next)
        if (holds(loaded, module->l_ld))
            return true;
    return !*loaded->dlpi_name || is_of_libc(loaded);
}

static void check_import(const struct import *import, void *context)
{
    (void)context;
    if (is_protecting_function(import->name) && !interposed_mappings_have(LOAD(*import->place)))
        give_up();
}

static void add_segment(const struct dl_phdr_info *loaded, const Elf64_Phdr *segment)
{
    uintptr_t start = loaded->dlpi_addr + segment->p_vaddr;
    if ((segment->p_flags & PF_X) && !is_of_libc(loaded) && !LOAD(constants->may_change) &&
        (!(segment->p_flags & PF_R) ||
         (system_calls_in((const uint8_t *)start, segment->p_filesz) & OWN_MPROTECT)))
        give_up();
    uintptr_t module_start;
    module_extent(loaded, &module_start, &(uintptr_t){0});
    if (!(segment->p_flags & PF_W))
        code_ranges_add(&constants->segments, start, segment->p_memsz,
                        is_permanent(loaded) ? NULL : (const void *)module_start);
}

void constants_add_module(const struct dl_phdr_info *loaded)
{
    if (loader.is_static)
        give_up();
    imports_visit(loaded, check_import, NULL);
    for (const Elf64_Phdr *segment = loaded->dlpi_phdr; segment < loaded->dlpi_phdr + loaded->dlpi_phnum;
         segment++)
        if (segment->p_type == PT_LOAD)
            add_segment(loaded, segment);
}

void constants_finish(void)
{
    if (!constants->copies && !LOAD(constants->may_change) && !LOAD(runtime.confined))
        STORE_RELEASE(constants->copies,
                      pages_create(sizeof *constants->copies * COPY_ROWS * COPIES_PER_ROW));
}

void constants_forget(uintptr_t start, uintptr_t end)
{
    for (const struct code_range *range = constants->segments.first; range; range = range->next)
        if (range->size && range->start - start < end - start)
            code_ranges_remove(&constants->segments, range->start);
    STORE_RELEASE(constants->generation, constants->generation + 1);
}
