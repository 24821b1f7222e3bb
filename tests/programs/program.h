/*
 * For the programs that the tests trace. A program says on standard error what its trace must show, so that
 * counts which vary from run to run can still be checked exactly.
 */
#pragma once

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <stdio.h>
#include <stdlib.h>

#ifdef __clang__
#define TRACED __attribute__((noinline, used))
#else
#define TRACED __attribute__((noipa))
#endif
#define UNTRACED __attribute__((noinline, patchable_function_entry(0, 0)))

/* Work that the compiler cannot remove. After a call, it prevents a tail call. */
#define WORK() __asm__ volatile("" : : : "memory")

#define LEAF(name)                                                                                           \
    TRACED void name(void)                                                                                   \
    {                                                                                                        \
        WORK();                                                                                              \
    }

/* Without sites, the last function needs padding after it to be traced, if it is a leaf. */
__asm__(".pushsection .text.last, \"ax\"; .p2align 4; ret; .popsection");

#define EXPECT_CALLS(name, count) dprintf(2, "expect calls %ld %s\n", (long)(count), #name)
#define EXPECT_LIBRARY_CALLS(name, library, count)                                                           \
    dprintf(2, "expect calls %d %s [%s]\n", count, #name, #library)
/* Every call of it is at this depth; the outermost is at 0. */
#define EXPECT_DEPTH(name, depth) dprintf(2, "expect depth %d %s\n", depth, #name)
#define EXPECT_ONCE_AT(name, depth) (EXPECT_CALLS(name, 1), EXPECT_DEPTH(name, depth))

#define CHECK(condition)                                                                                     \
    ((condition) ? (void)0 : (dprintf(2, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition), abort()))

/* For a system that lacks what the program needs. */
#define SKIP_UNLESS(condition) ((condition) ? (void)0 : (dprintf(2, "%s\n", #condition), _Exit(77)))
