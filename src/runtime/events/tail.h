/* Adds strings and dynamic arrays to a record that is being built. Safe in a signal handler. */
#pragma once

#include "arch/cpu.h"
#include "runtime/core/runtime.h"

#include <ftrail/abi.h>

#define TAIL_CUT_MARK "..."
#define TAIL_OVERSIZED UINT16_MAX

/* Even the last of a marker's strings has this much room. */
#define TAIL_SHORT_BYTES (FTRAIL_DYNAMIC_RESERVE_BYTES - sizeof(uint64_t))

/*
 * Whether TAIL_SHORT_BYTES can be read, even past the string's end: they must lie within its page. Valgrind
 * would object to that, so it is not done in a process that lacks both rseq and a vDSO, as valgrind's do.
 */
ALWAYS_INLINE bool tail_may_read_ahead(const char *text)
{
    return text && (uintptr_t)text % SMALLEST_PAGE_BYTES <= SMALLEST_PAGE_BYTES - TAIL_SHORT_BYTES &&
           (LIKELY(runtime.has_rseq) || runtime.clock.vdso);
}

/* Copies a short string, a word at a time. Returns its size with the NUL, or 0 if it is not short. */
ALWAYS_INLINE size_t tail_copy_short(char *to, const char *text)
{
    const uint64_t ones = UINT64_C(0x0101010101010101);
    if (UNLIKELY(!tail_may_read_ahead(text)))
        return 0;
    for (size_t at = 0; at < TAIL_SHORT_BYTES; at += sizeof(uint64_t)) {
        uint64_t word;
        __builtin_memcpy(&word, text + at, sizeof word);
        KEEP_IN_REGISTER(word);
        /* The lowest set bit of `zeros` is the top bit of the first zero byte. */
        uint64_t zeros = (word - ones) & ~word & ones << 7;
        if (zeros) {
            word &= zeros ^ (zeros - 1);
            __builtin_memcpy(to + at, &word, sizeof word);
            __builtin_memset(to + at + sizeof word, 0, sizeof(uint32_t));
            return at + (unsigned)__builtin_ctzll(zeros) / 8 + 1;
        }
        __builtin_memcpy(to + at, &word, sizeof word);
    }
    return 0;
}

/* Each byte is read once, so a string that another thread is changing still ends where its field says. */
static inline uint32_t tail_add_string(struct ftrail_tail *tail, const char *text, size_t limit)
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
    size_t size =
        LIKELY(min_u64(room, limit) >= TAIL_SHORT_BYTES) ? tail_copy_short(tail->record + start, text) : 0;
    if (LIKELY(size)) {
        tail->size += size;
        return (uint32_t)(size << 16 | start);
    }
    if (!text) {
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
    /* The zeros after the string keep stale bytes of the stack out of the record's padding. */
    __builtin_memset(to + length, 0, sizeof(uint64_t));
    tail->size = start + length + 1;
    return (uint32_t)((length + 1) << 16 | start);
}

/* The new string goes where it has more room: at the tail's end, or in the old one's place. */
static inline uint32_t tail_replace_string(struct ftrail_tail *tail, uint32_t old, const char *text,
                                           size_t limit)
{
    size_t start = old & UINT16_MAX;
    size_t end = start + (old >> 16);
    if (end == tail->size)
        tail->size = start;
    if (tail->size == start || excess_over(tail->limit, tail->size) >= end - start ||
        end - start < sizeof TAIL_CUT_MARK)
        return tail_add_string(tail, text, limit);
    uint64_t next;
    __builtin_memcpy(&next, tail->record + end, sizeof next);
    uint32_t location = tail_add_string(&(struct ftrail_tail){tail->record, start, end, 0}, text, limit);
    __builtin_memcpy(tail->record + end, &next, sizeof next);
    return location;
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
