/* The small operations that take one or a few of the CPU's own instructions. See arch/arch.h. */
#pragma once

#include "arch/arch.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The port defines the functions that are declared with this in its namesake of the header. */
#define PORT_INLINE static inline __attribute__((always_inline))

/* Makes the system call whose number and six arguments are in `words`. Returns its result or -errno. */
PORT_INLINE long arch_system_call(const long words[7]);

/* Does what access() does, by the system call that libc uses for it, which a seccomp filter is likely to
 * allow. */
PORT_INLINE long arch_access(const char *path, int mode);

/* Reads the CPU's counter, which runs at a constant rate, and which a program can read without the kernel. */
PORT_INLINE uint64_t arch_read_counter(void);

/* Spins for very roughly this long, without reading a clock. */
PORT_INLINE void arch_spin(uint64_t ns);

/* Copies from lower addresses to higher ones, without vector registers. */
PORT_INLINE void arch_copy(void *to, const void *from, size_t size);

/*
 * Copies STRING_BLOCK_BYTES, but zeros in place of any that follow a NUL. Returns how many come before it, or
 * STRING_BLOCK_BYTES if there is none. Only a function that is marked ARCH_USES_VECTORS may call this.
 */
#define STRING_BLOCK_BYTES 16
PORT_INLINE size_t arch_copy_string_block(char *to, const char *from);

PORT_INLINE uintptr_t arch_stack_pointer(void);

/*
 * Stores what an unwinder needs to start from the caller: its program counter, its stack pointer, and the
 * registers that a call preserves.
 */
PORT_INLINE void arch_capture_registers(uintptr_t registers[DWARF_REGISTERS]);

/* The address of the code that a saved return address leads to, without any signature that the CPU added. */
PORT_INLINE uintptr_t arch_code_address(uintptr_t return_address);

/*
 * Calls `function(context)` on another stack, without a system call. `stack_top` is a multiple of 16. An
 * unwinder can walk from the new stack back to the old one.
 */
void call_on_stack(void *context, void (*function)(void *), void *stack_top);

/*
 * These tell, without privileges, whether the kernel has interrupted the thread since it armed the detector.
 * hwlat tries them out before it relies on them, so a port with no such means always answers false.
 */
PORT_INLINE void interrupt_detector_arm(void);
PORT_INLINE bool interrupt_detector_is_disturbed(void);

/*
 * The port also defines these:
 *
 * ARCH_SET_PERSONALITY(function) is a statement. It makes exceptions call `function` as they pass the frame
 * of the function that it stands in, and needs no unwinder library.
 *
 * ARCH_USES_VECTORS is an attribute. It lets one function of the runtime compute with floating-point numbers,
 * in spite of the flags that the runtime is built with.
 *
 * ARCH_SETJMP(buffer) and ARCH_LONGJMP(buffer) work as setjmp(buffer) and longjmp(buffer, 1) do, on the type
 * `arch_jump_buffer`. They must not call libc, whose longjmp the runtime wraps.
 */
#include "port/cpu.h"

/* Hides a variable's value from the optimizer, which must then hold it in a general register. */
#define KEEP_IN_REGISTER(variable) __asm__("" : "+r"(variable))
