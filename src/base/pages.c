#include "base/pages.h"

#include "base/system_call.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

/* Enough for the control thread, a thread that loads a library and one that starts, all at once. */
#define SEED_COUNT 4

static struct {
    /*
     * Untouched pages of /dev/zero, from which others are grown. A thread takes one by exchanging it for
     * NULL, which pairs with the release that put it there.
     */
    char *items[SEED_COUNT];
    bool has_tried; /* only pages_use_device() uses it, which the runtime calls under its lock */
} page_seeds;

/* 0 until the first call of page_bytes(). Any thread may store it, and all store the same value. */
static size_t known_page_bytes;

size_t page_bytes(void)
{
    if (UNLIKELY(!LOAD(known_page_bytes)))
        STORE(known_page_bytes, getauxval(AT_PAGESZ));
    return LOAD(known_page_bytes);
}

void pages_use_device(void)
{
    size_t seed_bytes = page_bytes();
    int fd = page_seeds.has_tried ? -1 : open("/dev/zero", O_RDONLY | O_CLOEXEC);
    page_seeds.has_tried = true;
    if (fd < 0)
        return;
    for (size_t i = 0; i < SEED_COUNT; i++) {
        void *seed =
            mmap(NULL, seed_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, fd, PAGES_OFFSET);
        STORE_RELEASE(page_seeds.items[i], seed == MAP_FAILED ? NULL : seed);
    }
    close(fd);
}

/* Grows a seed, and gives away all but its first page. */
static void *grow_pages(size_t size)
{
    for (size_t i = 0; i < SEED_COUNT; i++) {
        char *seed = __atomic_exchange_n(&page_seeds.items[i], NULL, __ATOMIC_ACQUIRE);
        if (!seed)
            continue;
        char *grown = mremap(seed, page_bytes(), page_bytes() + size, MREMAP_MAYMOVE);
        STORE_RELEASE(page_seeds.items[i], grown == MAP_FAILED ? seed : grown);
        return grown == MAP_FAILED ? NULL : grown + page_bytes();
    }
    return NULL;
}

void *pages_create(size_t size)
{
    size = size ? size : 1;
    void *pages = size < SIZE_MAX / 2 ? grow_pages(size) : NULL;
    if (!pages)
        pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

void pages_expect_writes(void *start, size_t size)
{
    size_t skew = (uintptr_t)start % page_bytes();
    if (size > page_bytes())
        SYSTEM_CALL(SYS_madvise, (long)start - (long)skew, (long)(size + skew), MADV_POPULATE_WRITE);
}

void *pages_create_populated(size_t size)
{
    void *pages = pages_create(size);
    if (pages)
        pages_expect_writes(pages, size);
    return pages;
}

void pages_replace(void *start, size_t size)
{
    void *pages = grow_pages(size);
    if (pages && mremap(pages, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == MAP_FAILED)
        munmap(pages, size);
}

void pages_destroy(void *pages, size_t size)
{
    if (pages)
        munmap(pages, size ? size : 1);
}

int pages_populate(void *start, size_t size)
{
    size_t skew = (uintptr_t)start % page_bytes();
    char *first = (char *)start - skew;
    size = round_up(size + skew, page_bytes());
    if (madvise(first, size, MADV_POPULATE_WRITE) == 0)
        return 0;
    if (errno != EINVAL)
        return -ENOSPC;
    /* Before Linux 5.14: a futex call faults the page in, and reports failure as EFAULT. */
    for (size_t offset = 0; offset < size; offset += page_bytes())
        if (SYSTEM_CALL(SYS_futex, (long)(first + offset), FUTEX_WAKE, 0) < 0)
            return -ENOSPC;
    return 0;
}
