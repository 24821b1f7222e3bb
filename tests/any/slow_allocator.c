/* An allocator for a program to link, which a thread must not enter twice. */
#include "program.h"

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);

static __thread volatile int is_inside;

void *malloc(size_t size)
{
    is_inside = 1;
    for (int i = 0; i < 3000; i++)
        WORK();
    is_inside = 0;
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    CHECK(!is_inside);
    return __libc_calloc(count, size);
}
