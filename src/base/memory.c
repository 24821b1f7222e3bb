#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void *checked(void *allocation)
{
    if (!allocation) {
        fputs("ftrail: out of memory\n", stderr);
        exit(1);
    }
    return allocation;
}

void *allocate_zeroed(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size));
}

char *string_copy(const char *text)
{
    return checked(strdup(text));
}

char *string_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = NULL;
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return checked(length < 0 ? NULL : text);
}

void *grow_items(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
    size_t grown = max_u64(wanted, max_u64(*capacity + *capacity / 2, 4));
    char *moved = checked(reallocarray(items, grown, item_size));
    memset(moved + *capacity * item_size, 0, (grown - *capacity) * item_size);
    *capacity = grown;
    return moved;
}
