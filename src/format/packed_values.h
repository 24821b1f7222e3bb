/*
 * A function's values differ little from call to call, but zstd at the recorder's speed is too coarse to make
 * use of that. So the recorder takes the short records of values out of the column of payloads, and stores
 * only how each differs from the last one of its type and size. docs/file-format.md has the layout.
 */
#pragma once

#include "base/cursor.h"
#include "ring/record.h"

#define PACKED_MOST_WORDS 16
#define PACKED_SLOTS 254
/* The codes besides a slot's number. */
#define PACKED_NEW_SLOT 254
#define PACKED_GAP 255

/* The last record of one type and size. */
struct packed_slot {
    uint32_t sized; /* its struct sized_record; 0 if there has been none */
    uint32_t words[PACKED_MOST_WORDS];
};

struct packed_slots {
    struct packed_slot items[PACKED_SLOTS];
};

/* `sized` is a struct sized_record, as a word. */
ALWAYS_INLINE bool packed_takes(uint32_t sized)
{
    return (sized & SIZED_VALUES) && sized >> 16 <= PACKED_MOST_WORDS * sizeof(uint32_t) &&
           !(sized >> 16 & 3);
}

ALWAYS_INLINE uint32_t packed_slot_of(uint32_t sized)
{
    return (uint32_t)((uint64_t)(sized * 0x9e3779b1U) * PACKED_SLOTS >> 32);
}

static inline void packed_slots_clear(struct packed_slots *slots)
{
    for (size_t i = 0; i < PACKED_SLOTS; i++)
        slots->items[i].sized = 0;
}

/* Says that `bytes` of the other payloads come before the next record. */
ALWAYS_INLINE uint8_t *packed_put_gap(uint8_t *out, size_t bytes)
{
    *out = PACKED_GAP;
    return varint_put(out + 1, (uint32_t)bytes);
}

/* Adds a record that packed_takes(). It may overwrite 4 bytes after the new end. */
ALWAYS_INLINE uint8_t *packed_put(uint8_t *out, struct packed_slots *slots, uint32_t sized,
                                  const uint8_t *payload)
{
    struct packed_slot *slot = &slots->items[packed_slot_of(sized)];
    *out++ = (uint8_t)packed_slot_of(sized);
    if (UNLIKELY(slot->sized != sized)) {
        *slot = (struct packed_slot){.sized = sized};
        out[-1] = PACKED_NEW_SLOT;
        out = __builtin_mempcpy(out, &sized, sizeof sized);
    }
    size_t count = (sized >> 16) / sizeof(uint32_t);
    uint8_t *lengths_at = out;
    uint32_t lengths = 0;
    out += (count + 3) / 4;
    uint8_t *first = out;
    for (size_t i = 0; i < count; i++) {
        uint32_t word;
        __builtin_memcpy(&word, payload + i * sizeof word, sizeof word);
        uint32_t change = word ^ slot->words[i];
        uint32_t length = (change != 0) + (change > UINT8_MAX) + (change > UINT16_MAX);
        slot->words[i] = word;
        lengths |= length << 2 * i;
        __builtin_memcpy(out, &change, sizeof change);
        out += 1U << length >> 1;
    }
    for (; lengths_at < first; lengths >>= 8)
        *lengths_at++ = (uint8_t)lengths;
    return out;
}

/*
 * Writes the column of payloads as it would be without packing. `packed` must be followed by 4 readable
 * bytes. Returns the new end, or NULL if either part is damaged or the result would pass `limit`.
 */
uint8_t *packed_expand(struct cursor packed, struct cursor others, uint8_t *out, const uint8_t *limit);
