/* Writes the wire format of protocol buffers straight into a buffer, which must have room. Each function
 * returns the new end. */
#pragma once

#include "base/span.h"

#include <string.h>

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_64_BITS = 1,
    WIRE_SIZED = 2,
};

ALWAYS_INLINE char *proto_varint(char *at, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *at++ = (char)(value | 0x80);
    *at++ = (char)value;
    return at;
}

ALWAYS_INLINE char *proto_number(char *at, unsigned field, uint64_t value)
{
    return proto_varint(proto_varint(at, field << 3 | WIRE_VARINT), value);
}

static inline char *proto_real(char *at, unsigned field, double value)
{
    return mempcpy(proto_varint(at, field << 3 | WIRE_64_BITS), &value, sizeof value);
}

static inline char *proto_fixed(char *at, unsigned field, uint64_t value)
{
    return mempcpy(proto_varint(at, field << 3 | WIRE_64_BITS), &value, sizeof value);
}

static inline char *proto_text(char *at, unsigned field, struct span text)
{
    return mempcpy(proto_varint(proto_varint(at, field << 3 | WIRE_SIZED), text.length), text.start,
                   text.length);
}

/* Returns where the message's own fields start. Pass that to proto_end(). */
ALWAYS_INLINE char *proto_begin(char *at, unsigned field)
{
    return proto_varint(at, field << 3 | WIRE_SIZED) + 1;
}

/* Most messages are short, so proto_begin() leaves one byte for the size. A longer message is moved to make
 * room. */
ALWAYS_INLINE char *proto_end(char *start, char *end)
{
    size_t size = (size_t)(end - start);
    if (LIKELY(size < 0x80)) {
        start[-1] = (char)size;
        return end;
    }
    char prefix[10];
    size_t extra = (size_t)(proto_varint(prefix, size) - prefix) - 1;
    memmove(start + extra, start, size);
    memcpy(start - 1, prefix, extra + 1);
    return end + extra;
}
