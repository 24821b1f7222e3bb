/* Finds a variable's address in machine code. */
#pragma once

#include "base/cursor.h"

/* Whether the code that is linked from `start` to `end` has an operand, relative to %rip, that is `target`.
 */
static inline bool code_refers_to(struct cursor code, uint64_t start, uint64_t end, uint64_t target)
{
    for (uint64_t at = start; at + sizeof(int32_t) <= end && cursor_left(&code); at++, code.at++) {
        struct cursor operand = code;
        if (at + sizeof(int32_t) + (uint64_t)(int32_t)cursor_u32(&operand) == target)
            return true;
    }
    return false;
}
