/*
 * Encodes records (record.h) as 32-bit words. This is the only C code that does so, whether the records go to
 * a ring or straight to a file. Each function writes at `out`, and returns the end of what it wrote.
 */
#pragma once

#include "ring/record.h"

#define WORDS_IN(bytes) ((bytes) / sizeof(uint32_t))

/* Copies a word at a time, because a hook must not call memcpy(). `size` is a multiple of 4. */
static inline uint32_t *encode_bytes(uint32_t *out, const void *from, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof *out)
        __builtin_memcpy(out++, (const char *)from + at, sizeof *out);
    return out;
}

ALWAYS_INLINE uint32_t *encode_head(uint32_t *out, uint32_t kind, uint64_t time)
{
    *out = (uint32_t)time << RECORD_KIND_BITS | kind;
    return out + 1;
}

ALWAYS_INLINE uint32_t *encode_entry(uint32_t *out, uint64_t time, uint32_t function)
{
    out = encode_head(out, RECORD_ENTRY, time);
    *out = function;
    return out + 1;
}

/* The short exit, for a call whose entry is in the same run. */
ALWAYS_INLINE uint32_t *encode_exit(uint32_t *out, uint64_t time)
{
    return encode_head(out, RECORD_EXIT, time);
}

ALWAYS_INLINE uint32_t *encode_wide(uint32_t *out, uint64_t time, enum wide_type type, uint32_t function,
                                    uint64_t value)
{
    out = encode_head(out, RECORD_WIDE, time);
    *out = (function & (FUNCTION_ID_MASK | RECORD_UNTIMED)) | (uint32_t)type << FUNCTION_ID_BITS;
    return encode_bytes(out + 1, &value, sizeof value);
}

/* Writes only the first 8 bytes of the record. The caller adds the payload, whose size is a multiple of 4. */
ALWAYS_INLINE uint32_t *encode_sized(uint32_t *out, uint64_t time, uint16_t type, size_t payload_bytes)
{
    struct sized_record sized = {type, (uint16_t)payload_bytes};
    return encode_bytes(encode_head(out, RECORD_SIZED, time), &sized, sizeof sized);
}

/* A whole event, whose fields are padded with zeros to a multiple of 4 bytes. It is not for hooks. */
static inline uint32_t *encode_event(uint32_t *out, uint64_t time, uint16_t id, const void *fields,
                                     size_t size)
{
    size_t padded = round_up(size, sizeof *out);
    out = encode_sized(out, time, id, padded);
    __builtin_memset((char *)__builtin_memcpy(out, fields, size) + size, 0, padded - size);
    return out + WORDS_IN(padded);
}

ALWAYS_INLINE uint32_t *encode_sync(uint32_t *out, const struct sync_payload *sync)
{
    return encode_bytes(encode_sized(out, sync->time, SIZED_SYNC, sizeof *sync), sync, sizeof *sync);
}

/* Whether a record's head has enough bits for `time`, in a run that started at `run_start`. */
static inline bool run_covers(uint64_t run_start, uint64_t time)
{
    return (time - run_start) >> RECORD_TIME_BITS == 0;
}

/*
 * Whether a record can join the run that `run` started. `next` is the sync record that it would need if not.
 */
static inline bool run_accepts(const struct sync_payload *run, const struct sync_payload *next)
{
    return run_covers(run->time, next->time) && !next->dropped && next->thread == run->thread &&
           next->tid == run->tid && next->pid == run->pid && next->image == run->image &&
           next->depth == run->depth && next->cpu == run->cpu && next->flags == run->flags &&
           __builtin_memcmp(next->name, run->name, sizeof run->name) == 0;
}
