#include "base/pages.h"

#include "base/system_call.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/mman.h>

void *pages_create(size_t size)
{
    void *pages = mmap(NULL, size ? size : 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

void pages_destroy(void *pages, size_t size)
{
    if (pages)
        munmap(pages, size ? size : 1);
}

int pages_populate(void *start, size_t size)
{
    size_t skew = (uintptr_t)start % PAGE_BYTES;
    char *first = (char *)start - skew;
    size = round_up(size + skew, PAGE_BYTES);
    if (madvise(first, size, MADV_POPULATE_WRITE) == 0)
        return 0;
    if (errno != EINVAL)
        return -ENOSPC;
    /* Before Linux 5.14: a futex call faults the page in, and reports failure as EFAULT. */
    for (size_t offset = 0; offset < size; offset += PAGE_BYTES)
        if (SYSTEM_CALL(SYS_futex, (long)(first + offset), FUTEX_WAKE, 0) < 0)
            return -ENOSPC;
    return 0;
}
