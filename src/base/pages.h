/* Memory straight from the kernel, for code that must not call malloc. */
#pragma once

#include "base/base.h"

/*
 * The size of a page, from the auxiliary vector. Only the first call asks libc, and pages_use_device() makes
 * that call, so a hook may use this. For constant bounds, see SMALLEST_PAGE_BYTES in arch/arch.h.
 */
size_t page_bytes(void);

/* The start of the page that holds `address`. */
static inline uintptr_t page_start(uintptr_t address)
{
    return address & ~(page_bytes() - 1);
}

/* After pages_use_device(), /proc/self/maps shows these pages in /dev/zero, at this offset or above. */
#define PAGES_OFFSET (UINT64_C(1) << 46)

/*
 * Some programs overwrite all of their anonymous memory to test it, as Redis does after a crash, and call
 * traced functions meanwhile. From this call on, pages come from a private mapping of /dev/zero, which
 * behaves the same but which such a test leaves alone. Only this call needs a descriptor. If it fails, pages
 * stay anonymous.
 */
void pages_use_device(void);

/* Zeroed memory, or NULL. */
void *pages_create(size_t size);
/* The same, for memory that is about to be filled. */
void *pages_create_populated(size_t size);
void pages_destroy(void *pages, size_t size);
/* Replaces whole anonymous pages, which must still be unused, with pages of /dev/zero. */
void pages_replace(void *start, size_t size);
/*
 * A hint for private memory that is about to be written, whose pages take the kernel far less time in one
 * call than in a fault each. `start` need not be aligned.
 */
void pages_expect_writes(void *start, size_t size);

/* Gives shared pages their memory now, so that touching them cannot raise SIGBUS. Returns 0 or -errno. */
int pages_populate(void *start, size_t size);
