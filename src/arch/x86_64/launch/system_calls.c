/* Looks for the instruction syscall, and for a load of a known number shortly before it. */
#include "launch/system_calls.h"

#include <sys/syscall.h>

/* How far before the instruction the number may be loaded. The arguments' loads may lie between. */
#define REACH_BYTES 64
#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

_Static_assert(REACH_BYTES + 2 * sizeof(uint64_t) <= SYSTEM_CALL_SPAN_BYTES, "a call must fit in an overlap");

static unsigned call_numbered(const uint8_t *immediate)
{
    uint32_t number;
    __builtin_memcpy(&number, immediate, sizeof number);
    if (number == SYS_execve || number == SYS_execveat)
        return OWN_EXEC;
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

/* The same two bytes often lie within a displacement. What follows them then begins no real instruction. */
static bool is_system_call(const uint8_t *at, size_t left)
{
    if (left < 2 || at[0] != 0x0f || at[1] != 0x05)
        return false;
    return left < 4 || (at[2] != 0x00 && (at[2] != 0xff || at[3] != 0xff));
}

/* Whether the instruction's two bytes begin at any of these eight. */
static bool word_may_hold_call(const uint8_t *at)
{
    uint64_t first;
    uint64_t second;
    __builtin_memcpy(&first, at, sizeof first);
    __builtin_memcpy(&second, at + 1, sizeof second);
    uint64_t difference = (first ^ EACH_BYTE(0x0f)) | (second ^ EACH_BYTE(0x05));
    return (difference - EACH_BYTE(0x01)) & ~difference & EACH_BYTE(0x80);
}

unsigned system_calls_in(const uint8_t *code, size_t size)
{
    unsigned calls = 0;
    for (size_t word = 0; word < size; word += sizeof(uint64_t)) {
        if (word + sizeof(uint64_t) < size && !word_may_hold_call(code + word))
            continue;
        for (size_t at = word; at < min_u64(word + sizeof(uint64_t), size); at++)
            if (is_system_call(code + at, size - at))
                calls |= calls_loaded(code + excess_over(at, REACH_BYTES), code + at);
    }
    return calls;
}
