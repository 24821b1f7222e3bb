#include "format/packed_values.h"

#include <string.h>

static uint8_t *copy_others(uint8_t *out, const uint8_t *limit, struct cursor *others, size_t size)
{
    if (size > cursor_left(others) || size > (size_t)(limit - out))
        return NULL;
    return size ? mempcpy(out, cursor_take(others, size), size) : out;
}

ALWAYS_INLINE uint8_t *expand_record(uint8_t *out, const uint8_t *limit, struct cursor *packed,
                                     struct packed_slot *slot)
{
    static const uint32_t masks[] = {0, UINT8_MAX, UINT16_MAX, UINT32_MAX};
    size_t count = (slot->sized >> 16) / sizeof(uint32_t);
    const uint8_t *at = packed->at;
    if (!slot->sized || (count + 1) * sizeof(uint32_t) > (size_t)(limit - out))
        return NULL;
    uint32_t lengths;
    memcpy(&lengths, at, sizeof lengths);
    at += (count + 3) / 4;
    out = mempcpy(out, &slot->sized, sizeof slot->sized);
    for (size_t i = 0; i < count && at <= packed->end; i++, lengths >>= 2) {
        uint32_t change;
        memcpy(&change, at, sizeof change);
        at += 1U << (lengths & 3) >> 1;
        slot->words[i] ^= change & masks[lengths & 3];
        out = mempcpy(out, &slot->words[i], sizeof change);
    }
    if (at > packed->end)
        return NULL;
    packed->at = at;
    return out;
}

uint8_t *packed_expand(struct cursor packed, struct cursor others, uint8_t *out, const uint8_t *limit)
{
    struct packed_slots slots;
    packed_slots_clear(&slots);
    while (out && cursor_left(&packed)) {
        uint32_t code = *packed.at++;
        if (UNLIKELY(code == PACKED_GAP)) {
            out = copy_others(out, limit, &others, cursor_varint(&packed));
            continue;
        }
        if (UNLIKELY(code == PACKED_NEW_SLOT)) {
            uint32_t sized = cursor_u32(&packed);
            if (!packed_takes(sized))
                return NULL;
            slots.items[code = packed_slot_of(sized)] = (struct packed_slot){.sized = sized};
        }
        out = expand_record(out, limit, &packed, &slots.items[code]);
    }
    return out && !packed.failed ? copy_others(out, limit, &others, cursor_left(&others)) : NULL;
}
