/*
 * mlockall() refuses a process whose whole address space passes its limit, and the trail alone may. A program
 * that could lock itself untraced must still be able to, so then its own mappings are locked one by one.
 */
#include "base/io.h"
#include "runtime/loader.h"
#include "runtime/runtime.h"
#include "runtime/stubs.h"
#include "runtime/x86_64/arch.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

/* Steps over a large mapping of the runtime, if `address` is in one. Else lowers `limit` to the next one. */
static uintptr_t skip_own(uintptr_t address, uintptr_t *limit)
{
    const struct trail *trail = &runtime.trail;
    const struct bank_set *banks = &LOAD_ACQUIRE(runtime.instances[TOP_INSTANCE].banks)->set;
    uintptr_t own[][2] = {
        [BANK_SET_LIMIT] = {(uintptr_t)trail->header, TRAIL_CATALOG_OFFSET},
        {(uintptr_t)trail->catalog, trail->catalog_mapped},
        {(uintptr_t)runtime.instances[TOP_INSTANCE].settings, round_up(sizeof(struct settings), PAGE_BYTES)},
        {(uintptr_t)stub_code, (size_t)STUB_COUNT * STUB_CODE_BYTES},
        {(uintptr_t)&stub_table, sizeof stub_table & ~(PAGE_BYTES - 1)},
    };
    for (size_t i = 0; i < banks->count; i++) {
        own[i][0] = (uintptr_t)banks->items[i].bytes;
        own[i][1] = bank_bytes(&banks->items[i].place.shape, banks->items[i].streams);
    }
    for (size_t i = 0; i < COUNT_OF(own); i++) {
        if (address - own[i][0] < own[i][1])
            return own[i][0] + own[i][1];
        if (own[i][0] > address)
            *limit = min_u64(*limit, own[i][0]);
    }
    return address;
}

static bool lock_unless_own(uintptr_t start, uintptr_t end, int flags)
{
    while (start < end) {
        uintptr_t limit = end;
        uintptr_t after = skip_own(start, &limit);
        if (after == start && SYSTEM_CALL(SYS_mlock2, (long)start, (long)(limit - start),
                                          flags & MCL_ONFAULT ? MLOCK_ONFAULT : 0) < 0)
            return false;
        start = after == start ? limit : after;
    }
    return true;
}

/* One line of /proc/self/maps, as far as it has been read: "START-END PERMISSIONS ... NAME". */
struct maps_line {
    uintptr_t bounds[2];
    unsigned field;
    bool readable;
    bool is_kernels; /* [vvar], [vdso] and [vsyscall] cannot be locked */
    char previous;
};

static bool take_character(struct maps_line *line, char c, int flags)
{
    if (c == '\n') {
        struct maps_line whole = *line;
        *line = (struct maps_line){0};
        return !whole.readable || whole.is_kernels ||
               lock_unless_own(whole.bounds[0], whole.bounds[1], flags);
    }
    if (line->field < 2 && c != '-' && c != ' ')
        line->bounds[line->field] =
            line->bounds[line->field] * 16 + (uintptr_t)(c <= '9' ? c - '0' : c - 'a' + 10);
    else if (line->field++ == 2)
        line->readable = c == 'r';
    line->is_kernels |= line->previous == '[' && c == 'v';
    line->previous = c;
    return true;
}

static bool lock_program(int flags)
{
    AUTO_CLOSE int fd = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    struct maps_line line = {0};
    char text[512] = "";
    long got;
    while ((got = SYSTEM_CALL(SYS_read, fd, (long)text, sizeof text)) > 0)
        for (long i = 0; i < got; i++)
            if (!take_character(&line, text[i], flags))
                return false;
    return got == 0;
}

EXPORTED int mlockall(int flags)
{
    int result = NEXT(mlockall)(flags);
    if (result == 0 || errno != ENOMEM || !runtime.joined || LOAD(runtime.confined))
        return result;
    if (lock_program(flags))
        return flags & MCL_FUTURE ? NEXT(mlockall)(flags & ~MCL_CURRENT) : 0;
    SYSTEM_CALL(SYS_munlockall);
    errno = ENOMEM;
    return -1;
}
