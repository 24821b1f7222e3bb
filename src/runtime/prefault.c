#include "runtime/prefault.h"

#include "base/pages.h"
#include "runtime/runtime.h"
#include "runtime/stubs.h"

#include <sys/mman.h>

/* The linker's names for the ends of the runtime's image. */
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char _end[] __attribute__((visibility("hidden")));

static bool wanted(void)
{
    return (runtime.settings->options & OPTION_PREFAULT) && !LOAD(runtime.confined);
}

void prefault(const void *start, size_t size)
{
    if (wanted() && mlock(start, size) < 0)
        runtime_tally(TALLY_NOT_LOCKED, size);
}

static void touch_and_lock(void *start, size_t size)
{
    /* mlock alone leaves shared pages to fault once more, at their first write. */
    pages_populate(start, size);
    prefault(start, size);
}

void prefault_runtime(void)
{
    if (!wanted())
        return;
    const struct trail *trail = &runtime.trail;
    for (size_t at = 0; at < (size_t)STUB_COUNT * STUB_CODE_BYTES; at += PAGE_BYTES)
        (void)*(const volatile uint8_t *)&stub_code[at];
    pages_populate(&stub_table, sizeof stub_table);
    prefault(__ehdr_start, (uintptr_t)_end - (uintptr_t)__ehdr_start);
    touch_and_lock(runtime.lanes, trail->streams * sizeof *runtime.lanes);
    touch_and_lock(runtime.settings, offsetof(struct settings, globs));
    touch_and_lock(trail->header, TRAIL_CATALOG_OFFSET);
    touch_and_lock(trail->bank, bank_bytes(&trail->shape, trail->streams));
}
