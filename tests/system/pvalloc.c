/* An allocator that tells who called it. */
#include <stddef.h>

void *pvalloc(size_t size)
{
    (void)size;
    return __builtin_return_address(0);
}
