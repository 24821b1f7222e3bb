/* Looks for the instruction syscall, and for a load of a known number shortly before it. */
#include "launch/system_calls.h"

#include <sys/syscall.h>

/* How far before the instruction the number may be loaded. The arguments' loads may lie between. */
#define REACH_BYTES 64
#define STEP_BYTES (2 * sizeof(uint64_t))
#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

_Static_assert(REACH_BYTES + 2 * sizeof(uint64_t) <= SYSTEM_CALL_SPAN_BYTES, "a call must fit in an overlap");

static unsigned call_numbered(const uint8_t *immediate)
{
    uint32_t number;
    __builtin_memcpy(&number, immediate, sizeof number);
    if (number == SYS_execve || number == SYS_execveat)
        return OWN_EXEC;
    if (number == SYS_mprotect || number == SYS_pkey_mprotect)
        return OWN_MPROTECT;
    return number == SYS_mlockall ? OWN_MLOCKALL : 0;
}

/* The number goes to a register, or to a local variable in code that is not optimised. */
static unsigned calls_loaded(const uint8_t *start, const uint8_t *end)
{
    unsigned calls = 0;
    for (const uint8_t *at = start; at + 5 <= end; at++) {
        if ((at[0] & 0xf8) == 0xb8)
            calls |= call_numbered(at + 1);
        else if (at[0] == 0xc7 && (at[1] & 0xf8) == 0xc0 && at + 6 <= end)
            calls |= call_numbered(at + 2);
        else if (at[0] == 0xc7 && at[1] == 0x45 && at + 7 <= end)
            calls |= call_numbered(at + 3);
    }
    return calls;
}

/* Not zero if the instruction's two bytes begin at any of these eight. */
ALWAYS_INLINE uint64_t word_may_hold_call(const uint8_t *at)
{
    uint64_t first;
    uint64_t second;
    __builtin_memcpy(&first, at, sizeof first);
    __builtin_memcpy(&second, at + 1, sizeof second);
    uint64_t difference = (first ^ EACH_BYTE(0x0f)) | (second ^ EACH_BYTE(0x05));
    return (difference - EACH_BYTE(0x01)) & ~difference & EACH_BYTE(0x80);
}

size_t system_call_next(const uint8_t *code, size_t size, size_t from)
{
    for (size_t at = from; at < size;) {
        while (at + STEP_BYTES < size &&
               !(word_may_hold_call(code + at) | word_may_hold_call(code + at + sizeof(uint64_t))))
            at += STEP_BYTES;
        for (size_t end = min_u64(at + STEP_BYTES, size - 1); at < end; at++)
            if (code[at] == 0x0f && code[at + 1] == 0x05)
                return at + 2;
        at += at == size - 1;
    }
    return 0;
}

unsigned system_calls_before(const uint8_t *code, size_t size, size_t end)
{
    /* The same two bytes often lie within a displacement. What follows them then begins no real instruction.
     */
    if (end + 2 <= size && (code[end] == 0x00 || (code[end] == 0xff && code[end + 1] == 0xff)))
        return 0;
    return calls_loaded(code + excess_over(end - 2, REACH_BYTES), code + end - 2);
}
