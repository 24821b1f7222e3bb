/*
 * The kernel's mlockall() fills every mapping, and counts each against RLIMIT_MEMLOCK. The trail and the
 * runtime's tables are large and mostly untouched, so they would cost memory, or make the call fail. The
 * wrapper does the same work one mapping at a time, on the program's mappings alone. It finds them in
 * /proc, and where that is missing or forbidden, by searching the address space.
 */
#include "runtime/interpose/memory_lock.h"

#include "base/io.h"
#include "base/pages.h"
#include "base/proc/maps.h"
#include "base/span.h"
#include "base/system_call.h"
#include "launch/system_calls.h"
#include "runtime/core/confinement.h"
#include "runtime/core/loader.h"
#include "runtime/core/lock.h"
#include "runtime/core/runtime.h"
#include "runtime/interpose/mapping_search.h"
#include "runtime/interpose/own_mappings.h"
#include "runtime/interpose/state.h"
#include "runtime/trail/join.h"
#include "runtime/trail/prefault.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

/*
 * When an untouched mapping moves, the kernel makes its address its offset. That is below PAGES_OFFSET in a
 * process with an unlimited stack, and still far above any offset that a program gives for /dev/zero.
 */
#define LEAST_OWN_OFFSET (PAGES_OFFSET / 64)

static void *map(void *hint, size_t size, int protection, int flags, int fd, long offset)
{
    return (void *)system_call_with_errno(
        (const long[7]){SYS_mmap, (long)hint, (long)size, protection, flags, fd, offset});
}

/* The kernel refuses to drop a locked page. Any usual seccomp filter allows this call, unlike munlock(). */
static bool is_locked(void *spare_page)
{
    return SYSTEM_CALL(SYS_madvise, (long)spare_page, page_bytes(), MADV_DONTNEED) == -EINVAL;
}

static bool future_is_locked(void)
{
    void *page = map(NULL, page_bytes(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return errno == EAGAIN;
    bool result = is_locked(page);
    SYSTEM_CALL(SYS_munmap, (long)page, page_bytes());
    return result;
}

void *map_unlocked(void *hint, size_t size, int protection, int flags, int fd, long offset)
{
    /* A process that is attached to may have locked itself before the wrapper was there. */
    bool may_be_locked =
        LOAD(interpose_state.has_locked_future) || !LOAD(runtime.joined) || runtime.is_attached;
    if (!may_be_locked || LOAD(runtime.confined) || !future_is_locked())
        return map(hint, size, protection, flags, fd, offset);

    /* A mapping stays unlocked as it grows, so only its first page is counted, and only for a moment. */
    bool replaces = flags & MAP_FIXED;
    void *page = map(replaces ? NULL : hint, page_bytes(), protection, flags & ~MAP_FIXED, fd, offset);
    if (page == MAP_FAILED)
        return MAP_FAILED;
    SYSTEM_CALL(SYS_munlock, (long)page, page_bytes());
    long remap_flags = flags & MAP_FIXED_NOREPLACE ? 0 : MREMAP_MAYMOVE;
    if (replaces)
        remap_flags = MREMAP_MAYMOVE | MREMAP_FIXED;
    void *whole = (void *)system_call_with_errno((const long[7]){
        SYS_mremap, (long)page, page_bytes(), (long)size, remap_flags, replaces ? (long)hint : 0});
    if (whole == MAP_FAILED)
        SYSTEM_CALL(SYS_munmap, (long)page, page_bytes());
    return whole;
}

void memory_lock_release_runtime(void)
{
    if (!runtime_is_in_program() && !LOAD(runtime.confined) && future_is_locked())
        SYSTEM_CALL(SYS_munlock, (long)__ehdr_start, _end - __ehdr_start);
}

struct maps_line {
    struct proc_mapping mapping;
    bool is_own; /* known to be the runtime's */
};

struct mappings_walk {
    int maps; /* negative if the address space must be searched */
    int flags;
    int (*lock_all)(int flags);
    uint64_t trail_device;
    uint64_t trail_inode; /* 0 if there is no trail */
    uint64_t program_bytes;
};

typedef void line_visitor(struct mappings_walk *walk, const struct maps_line *line);
typedef void range_visitor(struct mappings_walk *walk, uintptr_t start, size_t size);

/* Makes up a line for each part of a mapping that is the runtime's, and for each that is not. */
static void visit_searched(struct mappings_walk *walk, line_visitor *visit)
{
    struct mapping_search search;
    for (mapping_search_init(&search); mapping_search_next(&search);) {
        for (uintptr_t at = search.start; at < search.end;) {
            struct maps_line line = {.mapping = {.start = at, .name = ""}};
            at = min_u64(own_mappings_next_edge(at, &line.is_own), search.end);
            line.mapping.end = at;
            visit(walk, &line);
        }
    }
}

static void visit_lines(struct mappings_walk *walk, line_visitor *visit)
{
    if (walk->maps < 0) {
        visit_searched(walk, visit);
        return;
    }
    struct proc_file maps = PROC_FILE(walk->maps, 512);
    /* Only short names matter here. */
    char text[PROC_MAPS_PREFIX_BYTES + 16];
    for (struct maps_line line = {0}; proc_next_mapping(&maps, sizeof text, text, &line.mapping);)
        visit(walk, &line);
}

static void find_trail(struct mappings_walk *walk, const struct maps_line *line)
{
    uintptr_t header = (uintptr_t)runtime.trail.header;
    if (LOAD(runtime.joined) && header >= line->mapping.start && header < line->mapping.end) {
        walk->trail_device = line->mapping.device;
        walk->trail_inode = line->mapping.inode;
    }
}

static bool is_trail_or_pages(const struct mappings_walk *walk, const struct maps_line *line)
{
    return (walk->trail_inode && line->mapping.inode == walk->trail_inode &&
            line->mapping.device == walk->trail_device) ||
           (span_is(span_of(line->mapping.name), "/dev/zero") && line->mapping.offset >= LEAST_OWN_OFFSET);
}

/*
 * Passes the runtime's part of a line to `own`, and the rest to `program`. Either may be NULL. A line can
 * have both parts, since the kernel merges the runtime's .bss with a neighbour.
 */
static void split_line(struct mappings_walk *walk, const struct maps_line *line, range_visitor *own,
                       range_visitor *program)
{
    uintptr_t start = line->mapping.start;
    uintptr_t end = line->mapping.end;
    uintptr_t own_start = start;
    uintptr_t own_end = end;
    if (!line->is_own && !is_trail_or_pages(walk, line)) {
        /* A runtime that is linked into the program is part of it, traced or not. */
        uintptr_t image =
            runtime_is_in_program() ? round_up((uintptr_t)_end, page_bytes()) : (uintptr_t)__ehdr_start;
        own_start = min_u64(max_u64(image, start), end);
        own_end = min_u64(max_u64(round_up((uintptr_t)_end, page_bytes()), start), end);
    }
    if (program && start < own_start)
        program(walk, start, own_start - start);
    if (own && own_start < own_end)
        own(walk, own_start, own_end - own_start);
    if (program && own_end < end)
        program(walk, own_end, end - own_end);
}

static void count_range(struct mappings_walk *walk, uintptr_t start, size_t size)
{
    (void)start;
    walk->program_bytes += size;
}

static void unlock_range(struct mappings_walk *walk, uintptr_t start, size_t size)
{
    (void)walk;
    SYSTEM_CALL(SYS_munlock, (long)start, (long)size);
}

/*
 * A range that cannot be filled is locked all the same, and mlockall() ignores that failure too. It comes
 * from PROT_NONE, from a file's end, and from a guard region, which glibc 2.42 puts inside each thread's
 * stack.
 */
static void lock_range(struct mappings_walk *walk, uintptr_t start, size_t size)
{
    if (walk->flags & MCL_ONFAULT)
        SYSTEM_CALL(SYS_mlock2, (long)start, (long)size, MLOCK_ONFAULT);
    else
        SYSTEM_CALL(SYS_mlock, (long)start, (long)size);
}

static void count_program(struct mappings_walk *walk, const struct maps_line *line)
{
    /*
     * The kernel counts [vdso] and [vvar], though it never locks them. Leaving them out makes up for the few
     * pages that the loader and libc have spent on the runtime.
     */
    if (!span_starts_with(span_of(line->mapping.name), "[v"))
        split_line(walk, line, NULL, count_range);
}

static void unlock_own(struct mappings_walk *walk, const struct maps_line *line)
{
    split_line(walk, line, unlock_range, NULL);
}

static void lock_program(struct mappings_walk *walk, const struct maps_line *line)
{
    split_line(walk, line, NULL, lock_range);
}

static bool program_fits(struct mappings_walk *walk)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    visit_lines(walk, count_program);
    return walk->program_bytes <= limit.rlim_cur;
}

/* Returns 0 or a negative errno. A failure leaves the program's earlier locks as they were. */
static int lock_current(struct mappings_walk *walk)
{
    visit_lines(walk, find_trail);
    SYSTEM_CALL(SYS_munlock, (long)lock_test_page, page_bytes());
    /* This fills nothing, and lets the kernel check the flags and the caller's rights. */
    if (walk->lock_all(walk->flags | MCL_ONFAULT) == 0) {
        /* The sanitizers' mlockall() does nothing, since their shadow memory takes terabytes. */
        if (!is_locked(lock_test_page))
            return 0;
    } else if (errno != ENOMEM) {
        return -errno;
    } else if (!program_fits(walk)) {
        return -ENOMEM;
    } else if (!(walk->flags & MCL_FUTURE) && future_is_locked()) {
        /* Nothing else ends an earlier MCL_FUTURE. */
        SYSTEM_CALL(SYS_munlockall);
    }
    visit_lines(walk, unlock_own);
    /* MCL_FUTURE is set before the walk, which could miss what other threads map meanwhile. */
    if (walk->flags & MCL_FUTURE)
        SYSTEM_CALL(system_call_hidden(SYS_mlockall), walk->flags & ~MCL_CURRENT);
    visit_lines(walk, lock_program);
    if (LOAD(runtime.confined))
        return 0;

    runtime_lock();
    if (runtime.joined)
        prefault_runtime();
    runtime_unlock();
    return 0;
}

static bool filters_allow_walk(void)
{
    static const int numbers[] = {SYS_mmap,   SYS_mremap,  SYS_munmap,     SYS_madvise,  SYS_mlock,
                                  SYS_mlock2, SYS_munlock, SYS_munlockall, SYS_prlimit64};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (!confinement_allows(numbers[i]))
            return false;
    return true;
}

static int lock_program_alone(int (*lock_all)(int flags), int flags)
{
    int saved_errno = errno;
    if (flags & MCL_FUTURE)
        STORE(interpose_state.has_locked_future, true);
    if (!(flags & MCL_CURRENT) || !filters_allow_walk())
        return lock_all(flags);
    AUTO_CLOSE int maps = LOAD(runtime.confined) ? -1 : open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    errno = saved_errno;
    if (maps < 0 && !mapping_search_works())
        return lock_all(flags);
    int result = lock_current(&(struct mappings_walk){.maps = maps, .flags = flags, .lock_all = lock_all});
    errno = result < 0 ? -result : saved_errno;
    return result < 0 ? -1 : 0;
}

static int lock_all_past_libc(int flags)
{
    return (int)system_call_with_errno((const long[7]){system_call_hidden(SYS_mlockall), flags});
}

EXPORTED int mlockall(int flags)
{
    return lock_program_alone(NEXT(mlockall) ? NEXT(mlockall) : lock_all_past_libc, flags);
}

long memory_lock_system_call(long number, long flags)
{
    (void)number;
    return lock_program_alone(lock_all_past_libc, (int)flags);
}
