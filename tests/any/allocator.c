/* An allocator that is linked into its program. */
#include "program.h"

#include <string.h>

static _Alignas(16) char arena[1 << 24];
static size_t used;

TRACED void *malloc(size_t size)
{
    return arena + __atomic_fetch_add(&used, (size + 15) & ~15UL, __ATOMIC_RELAXED);
}

TRACED void free(void *block)
{
    __asm__ volatile("" : : "r"(block));
}

TRACED void *calloc(size_t count, size_t size)
{
    return arena + __atomic_fetch_add(&used, (count * size + 15) & ~15UL, __ATOMIC_RELAXED);
}

TRACED void *realloc(void *old, size_t size)
{
    return old ? memmove(malloc(size), old, size) : malloc(size);
}

int main(void)
{
    void *volatile block = malloc(12345);
    free(block);
    return 0;
}
