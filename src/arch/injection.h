/*
 * Injection points, at which a test can delay a thread or give it a signal, and so force a race that stress
 * would meet only by luck. One follows each step of a hook and of an append. They exist only in the runtime
 * that tests/injection builds with INJECTION_POINTS defined. In any other build they produce no code.
 *
 * A port supplies port/injection.inc, which defines the assembler macro `INJECT "NAME"`. The macro adds a
 * struct injection_point to the section ftrail_injection_points, and does the following without leaving a
 * restartable sequence, touching the stack, or changing any register but the flags:
 *
 *     if (point.countdown == 0 || --point.countdown != 0) return;
 *     if (point.traps) execute a breakpoint, which raises SIGTRAP;
 *     else set point.is_waiting, and spin until another thread clears it;
 *
 * A name starts with the path that the point is on: "slow:", "append:", "rseq:" or "pool:" in C, and "fast:"
 * for the steps that all lanes of a fast path share. "lock:" and "posix:" are those of LANE_POOL and
 * LANE_POSIX. "again:" is reached only after another disturbance.
 */
#pragma once

#ifdef __ASSEMBLER__

/* clang-format off */
#ifdef INJECTION_POINTS
.include "port/injection.inc"
#else
.macro INJECT name
.endm
#endif
/* clang-format on */

#else

#include <stdint.h>

struct injection_point {
    uint32_t countdown;
    uint16_t traps;
    uint16_t is_waiting;
    const char *name;
};

/* INJECT() is a statement. INJECT_IN_ASM() is a line for the text of an asm statement. */
#ifdef INJECTION_POINTS
__asm__(".include \"port/injection.inc\"");
#define INJECT_IN_ASM(name) "INJECT \"" name "\"\n"
#define INJECT(name) __asm__ volatile(INJECT_IN_ASM(name) : : : "cc", "memory")
#else
#define INJECT_IN_ASM(name) ""
#define INJECT(name) ((void)0)
#endif

#endif
