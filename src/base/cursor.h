/* The one bounds-checked reader of untrusted bytes. A read past the end yields zeros and sets `failed`. */
#pragma once

#include "base/base.h"

struct cursor {
    const uint8_t *at;
    const uint8_t *end;
    bool failed;
};

static inline struct cursor cursor_over(const void *data, size_t size)
{
    return (struct cursor){.at = data, .end = size ? (const uint8_t *)data + size : data};
}

static inline size_t cursor_left(const struct cursor *cursor)
{
    return (size_t)(cursor->end - cursor->at);
}

/* Steps over `size` bytes and returns them, or NULL. */
static inline const void *cursor_take(struct cursor *cursor, size_t size)
{
    if (UNLIKELY(size > cursor_left(cursor))) {
        cursor->failed = true;
        cursor->at = cursor->end;
        return NULL;
    }
    const uint8_t *taken = cursor->at;
    /* A cursor over nothing is NULL, to which not even 0 may be added. */
    if (size)
        cursor->at += size;
    return taken;
}

ALWAYS_INLINE bool cursor_read(struct cursor *cursor, size_t size, void *out)
{
    const void *taken = cursor_take(cursor, size);
    if (taken)
        __builtin_memcpy(out, taken, size);
    else
        __builtin_memset(out, 0, size);
    return taken != NULL;
}

ALWAYS_INLINE uint32_t cursor_u32(struct cursor *cursor)
{
    uint32_t value;
    cursor_read(cursor, sizeof value, &value);
    return value;
}

/* Unsigned LEB128. */
ALWAYS_INLINE uint32_t cursor_varint(struct cursor *cursor)
{
    uint32_t value = 0;
    for (unsigned shift = 0; shift < 32 && LIKELY(cursor->at < cursor->end); shift += 7) {
        uint8_t byte = *cursor->at++;
        value |= (uint32_t)(byte & 0x7f) << shift;
        if (LIKELY(byte < 0x80))
            return value;
    }
    cursor->failed = true;
    return 0;
}

ALWAYS_INLINE uint8_t *varint_put(uint8_t *out, uint32_t value)
{
    for (; UNLIKELY(value >= 0x80); value >>= 7)
        *out++ = (uint8_t)(value | 0x80);
    *out++ = (uint8_t)value;
    return out;
}
