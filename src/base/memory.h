/* Heap helpers for the tools. They do not return when memory runs out, so the runtime never uses them. */
#pragma once

#include "base/base.h"

#include <stdlib.h>

/* Ends the command with a message. In libftrail-control it makes the current call fail instead. */
void memory_exhausted(void) __attribute__((noreturn));

void *allocate_zeroed(size_t count, size_t size) __attribute__((returns_nonnull));
char *string_copy(const char *text) __attribute__((returns_nonnull));
char *string_format(const char *format, ...) PRINTF_LIKE(1, 2) __attribute__((returns_nonnull));

/* Makes room for at least `wanted` items, and returns their new address. New room is zeroed. */
void *grow_items(void *items, size_t *capacity, size_t wanted, size_t item_size)
    __attribute__((returns_nonnull));

#define ARRAY(type)                                                                                          \
    struct {                                                                                                 \
        type *items;                                                                                         \
        size_t count;                                                                                        \
        size_t capacity;                                                                                     \
    }

#define ARRAY_RESERVE(array, wanted)                                                                         \
    ((wanted) > (array).capacity ? (void)((array).items = grow_items((array).items, &(array).capacity,       \
                                                                     wanted, sizeof *(array).items))         \
                                 : (void)0)

#define ARRAY_PUSH(array, ...)                                                                               \
    (ARRAY_RESERVE(array, (array).count + 1), (void)((array).items[(array).count++] = (__VA_ARGS__)))

/* Adds `added` items at the end. */
#define ARRAY_APPEND(array, from, added)                                                                     \
    ((added) ? (ARRAY_RESERVE(array, (array).count + (added)),                                               \
                __builtin_memcpy((array).items + (array).count, from, (added) * sizeof *(array).items),      \
                (void)((array).count += (added)))                                                            \
             : (void)0)

/* The address of item `index`, for arrays used as tables that start out zeroed. */
#define ARRAY_AT(array, index) (ARRAY_RESERVE(array, (size_t)(index) + 1), &(array).items[index])

static inline void free_pointed_to(void *pointer)
{
    free(*(void **)pointer);
}

#define AUTO_FREE __attribute__((cleanup(free_pointed_to)))
