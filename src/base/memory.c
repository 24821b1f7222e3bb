/* Every block comes straight from malloc(), calloc() or realloc(), where library/recovery.c can see it. */
#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void *checked(void *allocation)
{
    if (!allocation)
        memory_exhausted();
    return allocation;
}

void *allocate_zeroed(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size));
}

char *string_copy(const char *text)
{
    size_t size = strlen(text) + 1;
    return memcpy(checked(malloc(size)), text, size);
}

char *string_format(const char *format, ...)
{
    char start[256];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(start, sizeof start, format, arguments);
    va_end(arguments);
    if (length < 0)
        memory_exhausted();
    size_t size = (size_t)length + 1;
    char *text = checked(malloc(size));
    if (size <= sizeof start)
        return memcpy(text, start, size);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

void *grow_items(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
    size_t grown = max_u64(wanted, max_u64(*capacity + *capacity / 2, 4));
    size_t bytes;
    if (__builtin_mul_overflow(grown, item_size, &bytes))
        memory_exhausted();
    char *moved = checked(realloc(items, bytes));
    memset(moved + *capacity * item_size, 0, (grown - *capacity) * item_size);
    *capacity = grown;
    return moved;
}
