/*
 * This memory is mapped for as long as a hook runs:
 *
 *   - the part of the thread's own stack that is in use, and the program's arguments and environment;
 *   - the segments of the modules that cannot be unloaded, and of the one that the hook was called from;
 *   - the thread-local variables that every thread has from its start;
 *   - the heap up to the program break, if no other thread could lower that.
 *
 * But a program may protect or unmap a page of any of those. So its calls that could do that are interposed
 * (interpose/mappings.c), and such pages are *doubted* from then on. If it has a way to make them unseen,
 * only read-only segments and the page of the stack pointer are still sure.
 *
 * A reader raises a count before it looks at what is doubted. Whoever adds a doubt then waits for the counts
 * to pass through zero. Both have a full barrier in between, so either the reader sees the doubt, or the
 * change of the mapping waits for the reader.
 */
#include "runtime/fetch/sure_memory.h"

#include "base/pages.h"
#include "base/system_call.h"
#include "launch/system_calls.h"
#include "runtime/core/loader.h"
#include "runtime/events/probe_points.h"
#include "runtime/fetch/state.h"
#include "runtime/hooks/stacks.h"
#include "runtime/interpose/imports.h"
#include "runtime/interpose/interpose.h"
#include "runtime/patch/module_memory.h"
#include "runtime/trail/control_thread.h"

#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#define ADVICE_GUARD_INSTALL 102 /* Linux 6.13 */
#define START_BRK_COLUMN 47      /* of /proc/self/stat */
#define MOST_SPINS 20000
/* A reader may never finish, if a signal handler has interrupted it. Nothing is sure after this long a wait.
 */
#define MOST_NAPS 200
#define NAP_NS (500 * NS_PER_US)

static struct sure_memory *const sure = &fetch_state.sure;

void sure_memory_enter(const struct thread *thread)
{
    __atomic_fetch_add(&sure->readers[thread->id % SURE_READER_SHARDS].count, 1, __ATOMIC_SEQ_CST);
}

void sure_memory_leave(const struct thread *thread)
{
    __atomic_fetch_sub(&sure->readers[thread->id % SURE_READER_SHARDS].count, 1, __ATOMIC_RELEASE);
}

void sure_memory_after_fork_in_child(void)
{
    for (size_t i = 0; i < SURE_READER_SHARDS; i++)
        if (LOAD(sure->readers[i].count))
            STORE(sure->readers[i].count, 0);
}

static void wait_for_readers(void)
{
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    unsigned naps = 0;
    for (size_t i = 0; i < SURE_READER_SHARDS; i++) {
        for (unsigned spins = 0; LOAD_ACQUIRE(sure->readers[i].count) && !LOAD(sure->has_stuck_reader);
             spins++) {
            if (spins < MOST_SPINS)
                continue;
            if (naps++ == MOST_NAPS || LOAD(runtime.confined))
                STORE(sure->has_stuck_reader, true);
            else
                SYSTEM_CALL(SYS_nanosleep, (long)&(struct timespec){.tv_nsec = NAP_NS});
        }
    }
}

static size_t undoubted_bytes(uintptr_t address, size_t size)
{
    for (uintptr_t at = address; at - address < size; at = (at | (SMALLEST_PAGE_BYTES - 1)) + 1) {
        size_t bit = at / SMALLEST_PAGE_BYTES % DOUBTED_PAGE_BITS;
        if (__atomic_load_n(&sure->doubted_pages[bit / 64], __ATOMIC_SEQ_CST) >> bit % 64 & 1)
            return at - address;
    }
    return size;
}

static size_t bytes_within(uintptr_t address, uintptr_t start, uintptr_t end)
{
    return address >= start ? excess_over(end, address) : 0;
}

static size_t bytes_in_segment(const struct code_ranges *segments, const struct reading_place *place,
                               uintptr_t address)
{
    const struct code_range *segment = code_ranges_find(segments, address);
    const void *module = segment ? LOAD(segment->data) : NULL;
    const struct code_range *running = module ? code_ranges_find(&sure->constants, place->function) : NULL;
    if (!segment || (module && (!running || LOAD(running->data) != module)))
        return 0;
    return bytes_within(address, LOAD(segment->start), LOAD(segment->start) + LOAD(segment->size));
}

/* A signal handler may have interrupted libc just as that was lowering the break. */
static size_t bytes_in_heap(const struct thread *thread, uintptr_t address)
{
    size_t bytes =
        sure->heap_end ? bytes_within(address, sure->heap_start, (uintptr_t)LOAD(*sure->heap_end)) : 0;
    return bytes && !thread->handlers && !thread->lender && program_has_one_thread() ? bytes : 0;
}

static size_t bytes_in_variables(const struct reading_place *place, uintptr_t lowest, uintptr_t address)
{
    uintptr_t thread_pointer = (uintptr_t)__builtin_thread_pointer();
    size_t bytes =
        stack_is_own(place->thread, lowest) ? bytes_within(address, lowest, place->thread->stack.top) : 0;
    if (!bytes)
        bytes = bytes_within(address, runtime.main_stack_top, sure->environment_end);
    if (!bytes)
        bytes = bytes_within(address, thread_pointer + (uintptr_t)sure->thread_locals_start,
                             thread_pointer + (uintptr_t)sure->thread_locals_end);
    if (!bytes)
        bytes = bytes_in_heap(place->thread, address);
    return bytes ? bytes : bytes_in_segment(&sure->variables, place, address);
}

static bool is_in_use(void)
{
    return LOAD_ACQUIRE(sure->is_ready) && !LOAD(sure->has_stuck_reader);
}

static bool trusts_variables(void)
{
    return is_in_use() && !__atomic_load_n(&sure->has_unseen_changes, __ATOMIC_SEQ_CST);
}

size_t sure_memory_bytes(const struct reading_place *place, uintptr_t address, size_t size)
{
    /* The hook has stored something just below the stack pointer. */
    uintptr_t lowest = (place->stack_pointer - 1) & ~(SMALLEST_PAGE_BYTES - 1);
    size_t on_page = min_u64(bytes_within(address, lowest, lowest + SMALLEST_PAGE_BYTES), size);
    if (on_page == size || !is_in_use())
        return on_page;
    size_t bytes = trusts_variables() ? bytes_in_variables(place, lowest, address) : 0;
    if (!bytes)
        bytes = bytes_in_segment(&sure->constants, place, address);
    return max_u64(on_page, undoubted_bytes(address, min_u64(bytes, size)));
}

size_t sure_memory_bytes_of_mapped(uintptr_t address, size_t size)
{
    return trusts_variables() ? undoubted_bytes(address, size) : 0;
}

static void doubt_pages(uintptr_t start, size_t size)
{
    size_t first = start / SMALLEST_PAGE_BYTES;
    size_t count =
        round_up(min_u64(size, DOUBTED_PAGE_BITS * SMALLEST_PAGE_BYTES), page_bytes()) / SMALLEST_PAGE_BYTES;
    for (size_t page = first, bits; page < first + count; page += bits) {
        bits = min_u64(64 - page % 64, first + count - page);
        uint64_t *word = &sure->doubted_pages[page % DOUBTED_PAGE_BITS / 64];
        uint64_t mask = UINT64_MAX >> (64 - bits) << page % 64;
        if (~LOAD(*word) & mask)
            __atomic_fetch_or(word, mask, __ATOMIC_SEQ_CST);
    }
}

static bool overlaps(uintptr_t start, size_t size, uintptr_t other, uintptr_t other_end)
{
    return other < other_end && start < other_end && (start >= other || other - start < size);
}

static bool overlaps_segment(const struct code_ranges *segments, uintptr_t start, size_t size)
{
    for (const struct code_range *range = LOAD_ACQUIRE(segments->first); range; range = range->next)
        if (overlaps(start, size, LOAD(range->start), LOAD(range->start) + LOAD_ACQUIRE(range->size)))
            return true;
    return false;
}

/* Of the stacks, only the caller's counts: no program unmaps the frames of another thread. */
static bool may_be_sure(uintptr_t start, size_t size)
{
    const struct thread *thread = thread_if_any();
    uintptr_t here = arch_stack_pointer();
    struct stack_bounds stack = thread ? thread->stack : stack_find_bounds(true);
    return (stack.top - here < stack.bytes && overlaps(start, size, here, stack.top)) ||
           (sure->heap_end && overlaps(start, size, sure->heap_start, (uintptr_t)LOAD(*sure->heap_end))) ||
           overlaps_segment(&sure->variables, start, size) || overlaps_segment(&sure->constants, start, size);
}

static void doubt(uintptr_t start, size_t size)
{
    if (may_be_sure(start, size)) {
        doubt_pages(start, size);
        wait_for_readers();
    }
}

static void note_unseen_changes(void)
{
    if (!__atomic_exchange_n(&sure->has_unseen_changes, true, __ATOMIC_SEQ_CST))
        wait_for_readers();
}

void sure_memory_notice_call(const long *words)
{
    uintptr_t start = (uintptr_t)words[1];
    size_t size = (size_t)words[2];
    int setting = (int)words[3];
    bool protects = words[0] == SYS_pkey_mprotect || (words[0] == SYS_mprotect && !(setting & PROT_READ)) ||
                    (words[0] == SYS_madvise && setting == ADVICE_GUARD_INSTALL);
    if (!LOAD_ACQUIRE(sure->is_ready)) {
        if (protects)
            note_unseen_changes();
    } else if (protects && size <= DOUBTED_PAGE_BITS / 64 * SMALLEST_PAGE_BYTES) {
        /* This may be a guard within the stack of any thread. */
        doubt_pages(start, size);
        wait_for_readers();
    } else if (protects || words[0] == SYS_munmap || words[0] == SYS_mremap ||
               (words[0] == SYS_mmap && (words[4] & MAP_FIXED)) ||
               (words[0] == SYS_madvise && (setting == MADV_DONTFORK || setting == MADV_HWPOISON))) {
        doubt(start, size);
    } else if (words[0] == SYS_brk && start) {
        note_unseen_changes();
    }
    if (words[0] == SYS_mremap && (words[4] & MREMAP_FIXED) && LOAD_ACQUIRE(sure->is_ready))
        doubt((uintptr_t)words[5], (size_t)words[3]);
}

static bool is_protecting_function(const char *name)
{
    return strcmp(name, "mprotect") == 0 || strcmp(name, "pkey_mprotect") == 0;
}

void sure_memory_notice_lookup(const char *name)
{
    if (name && is_protecting_function(name))
        note_unseen_changes();
}

bool sure_memory_is_wanted(void)
{
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++) {
        const struct settings *settings = active_settings(index);
        if (settings && settings_record_arguments(settings))
            return true;
    }
    /* Once it is in use, every module that is loaded must be examined. */
    return points_are_defined() || events_want_usdt() || sure->is_ready;
}

void sure_memory_begin_at_start(void)
{
    sure->is_joined_at_start = true;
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
    for (size_t i = 0; sure->is_joined_at_start && i < loader.first_module_count;
         i++, module = module->l_next)
        if (holds(loaded, module->l_ld))
            return true;
    return !*loaded->dlpi_name || is_of_libc(loaded);
}

static void check_import(const struct import *import, void *context)
{
    (void)context;
    if (is_protecting_function(import->name) && !interposed_mappings_have(LOAD(*import->place)))
        note_unseen_changes();
}

static void add_segment(const struct dl_phdr_info *loaded, const Elf64_Phdr *segment)
{
    uintptr_t start = loaded->dlpi_addr + segment->p_vaddr;
    bool is_readable = segment->p_flags & PF_R;
    if ((segment->p_flags & PF_X) && !is_of_libc(loaded) && !LOAD(sure->has_unseen_changes) &&
        (!is_readable || (system_calls_in((const uint8_t *)start, segment->p_filesz) & OWN_MPROTECT)))
        note_unseen_changes();
    uintptr_t module_start;
    module_extent(loaded, &module_start, &(uintptr_t){0});
    if (is_readable)
        code_ranges_add(segment->p_flags & PF_W ? &sure->variables : &sure->constants, start,
                        segment->p_memsz, is_permanent(loaded) ? NULL : (const void *)module_start);
}

/* The blocks of the modules that a program starts with lie together, next to the thread pointer. */
static void add_thread_locals(const struct dl_phdr_info *loaded, const Elf64_Phdr *segment)
{
    ptrdiff_t start = (char *)loaded->dlpi_tls_data - (char *)__builtin_thread_pointer();
    ptrdiff_t end = start + (ptrdiff_t)segment->p_memsz;
    if (!loaded->dlpi_tls_data || !is_permanent(loaded) || LOAD(sure->is_ready))
        return;
    sure->thread_locals_start = start < sure->thread_locals_start ? start : sure->thread_locals_start;
    sure->thread_locals_end = end > sure->thread_locals_end ? end : sure->thread_locals_end;
}

void sure_memory_add_module(const struct dl_phdr_info *loaded)
{
    if (loader.is_static)
        note_unseen_changes();
    imports_visit(loaded, check_import, NULL);
    for (const Elf64_Phdr *segment = loaded->dlpi_phdr; segment < loaded->dlpi_phdr + loaded->dlpi_phnum;
         segment++) {
        if (segment->p_type == PT_LOAD)
            add_segment(loaded, segment);
        else if (segment->p_type == PT_TLS)
            add_thread_locals(loaded, segment);
    }
}

/* Where /proc cannot tell, the heap counts from its present end. */
static uintptr_t find_heap_start(void)
{
    char text[KB];
    int fd = open("/proc/self/stat", O_RDONLY | O_CLOEXEC);
    long size = fd < 0 ? 0 : SYSTEM_CALL(SYS_read, fd, (long)text, sizeof text);
    if (fd >= 0)
        close(fd);
    /* The second column is the program's name, in parentheses, and may have any characters. */
    unsigned column = 0;
    uintptr_t start = 0;
    for (long at = 0; at < size; at++) {
        char c = text[at]; // NOLINT(clang-analyzer-core.uninitialized.Assign): the kernel filled it
        column = c == ')' ? 2 : column + (c == ' ');
        if (column == START_BRK_COLUMN && is_digit(c))
            start = start * 10 + digit_value(c);
    }
    return start && column > START_BRK_COLUMN ? start : (uintptr_t)SYSTEM_CALL(SYS_brk);
}

void sure_memory_finish(void)
{
    /* Valgrind would report the reads of bad pointers as the program's. Its processes have no rseq or vDSO.
     */
    if (sure->is_ready || LOAD(runtime.confined) || (!runtime.has_rseq && !runtime.clock.vdso))
        return;
    sure->heap_start = find_heap_start();
    sure->heap_end = (void *const *)loader_find_variable("__curbrk");
    /* The kernel puts the program's path above all the other strings. */
    sure->environment_end =
        getauxval(AT_EXECFN) - runtime.main_stack_top < 64 * MB ? getauxval(AT_EXECFN) : 0;
    STORE_RELEASE(sure->is_ready, true);
}

static void forget_segments(struct code_ranges *segments, uintptr_t start, uintptr_t end)
{
    for (const struct code_range *range = segments->first; range; range = range->next)
        if (range->size && range->start - start < end - start)
            code_ranges_remove(segments, range->start);
}

void sure_memory_forget(uintptr_t start, uintptr_t end)
{
    forget_segments(&sure->constants, start, end);
    forget_segments(&sure->variables, start, end);
    /* A reader must not see half of a range that is used again. */
    wait_for_readers();
}
