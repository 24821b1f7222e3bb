/* Adds strings and dynamic arrays to a record that is being built. Safe in a signal handler. */
#pragma once

#include "base/base.h"

#include <ftrail/abi.h>

#define TAIL_CUT_MARK "..."
#define TAIL_OVERSIZED UINT16_MAX

/* Each byte is read once, so a string that another thread is changing still ends where its field says. */
ALWAYS_INLINE uint32_t tail_add_string(struct ftrail_tail *tail, const char *text, size_t limit)
{
    size_t start = tail->size;
    size_t room = excess_over(tail->limit, start);
    tail->fields_left -= tail->fields_left > 0;
    if (UNLIKELY(room < sizeof TAIL_CUT_MARK)) {
        tail->size = TAIL_OVERSIZED;
        return 0;
    }
    if (UNLIKELY(tail->fields_left))
        room = max_u64(max_u64(excess_over(room, tail->fields_left * FTRAIL_DYNAMIC_RESERVE_BYTES),
                               room / (tail->fields_left + 1)),
                       sizeof TAIL_CUT_MARK);
    if (UNLIKELY(!text)) {
        text = "(null)";
        limit = SIZE_MAX;
    }
    char *to = tail->record + start;
    size_t most = min_u64(room - 1, limit);
    size_t length = 0;
    for (char c; length < most && (c = LOAD(text[length])); length++)
        to[length] = c;
    if (UNLIKELY(length == room - 1 && length < limit && LOAD(text[length])))
        __builtin_memcpy(to + room - sizeof TAIL_CUT_MARK, TAIL_CUT_MARK, sizeof TAIL_CUT_MARK);
    /* The zeros after it keep stale stack out of the record's padding. */
    __builtin_memset(to + length, 0, sizeof(uint64_t));
    tail->size = start + length + 1;
    return (uint32_t)((length + 1) << 16 | start);
}

static inline uint32_t tail_add_array(struct ftrail_tail *tail, size_t count, size_t item_size)
{
    size_t start = round_up(tail->size, min_u64(item_size & -item_size, sizeof(uint64_t)));
    size_t size;
    tail->fields_left -= tail->fields_left > 0;
    if (__builtin_mul_overflow(count, item_size, &size) || !range_fits(start, size, tail->limit)) {
        tail->size = TAIL_OVERSIZED;
        return 0;
    }
    for (size_t at = tail->size; at < start + size + sizeof(uint32_t); at++)
        tail->record[at] = 0;
    tail->size = start + size;
    return (uint32_t)(size << 16 | start);
}
