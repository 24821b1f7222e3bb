/*
 * The contract between ftrail and a port to a CPU.
 *
 * A port is one folder, src/arch/CPU/, which is named as Meson names the CPU's family. No file outside
 * src/arch names a CPU or includes a port's files. The headers in src/arch say what a port must supply, and
 * include nothing else of ftrail's. Where something has to be a constant, a type or an inline function, the
 * header includes its namesake in "port/", which the build finds in src/arch/CPU/include/. The rest of a port
 * may use the code that it serves.
 *
 * A port supplies:
 *
 *   arch/arch.h                 the constants below, in port/constants.h
 *   arch/cpu.h                  system calls, the CPU's counter, and other single instructions
 *   arch/rseq.h                 the restartable sequence that appends to a ring
 *   arch/injection.h            the points at which tests disturb the hooks and that sequence
 *   arch/vectors.h              saving the registers that libc may use and the runtime does not
 *   arch/call.h                 access to a call that a hook or a wrapper has intercepted
 *   arch/hooks.h                the hooks, the stubs, and the wrappers that must be in assembly
 *   arch/patch.h                patch sites, jumps, and the entries of a PLT
 *   arch/trampoline.h           the generated code that calls the hooks, and its unwind tables
 *   arch/decoder.h              what the branch analysis needs to know of an instruction
 *   arch/relocation.h           which instructions can be copied elsewhere
 *   arch/usdt.h                 the NOP of a USDT site, and the syntax of its operands
 *   arch/calling_convention.h   where the ABI puts a function's parameters and its result
 *   arch/data_flow.h            what an instruction does with values, so that a probe can follow them
 *   arch/ptrace.h               a stopped thread's registers, system calls and signal frames
 *   arch/continuation.h         the code that finishes an interrupted system call
 *   attach/bootstrap.h          the code that loads the runtime into a running process
 *   format/short_records.h      a quicker way to encode the common records, which may do nothing
 *   launch/system_calls.h       finding system call instructions in code
 *
 * Its meson.build adds its files to the lists in src/meson.build, looks for any library that it needs, and
 * sets three variables of compiler flags: `arch_arguments` for all of ftrail; `arch_runtime_arguments`, which
 * must keep the compiler from using the registers of arch/vectors.h; and `patch_site_flag`.
 *
 * The public headers are compiled into users' programs, so their inline assembly cannot live here. A port
 * adds its own to include/ftrail/site.h, under the guard that names its CPU: the test of an event's gate, the
 * address of an event's site, and the USDT note with its operands.
 *
 * The one exception to the rule on names is format/first_architecture.h, which says what old files came from.
 *
 * Every port is to a little-endian CPU with 64-bit addresses, whose stack grows downwards.
 */
#pragma once

#include "port/constants.h"

/*
 * The page size is known only at run time, from page_bytes() in base/pages.h. These bounds hold for every
 * port. Memory that does not cross a multiple of the first lies within one page, and a part of a live trail
 * that is aligned to the second starts on a page.
 */
#define SMALLEST_PAGE_BYTES 4096UL
#define LARGEST_PAGE_BYTES 65536UL

#ifndef __ASSEMBLER__

/* Each use of these fails to compile unless the port defines that macro. A list is separated by commas. */
#define PORT_NUMBER(name) _Static_assert(sizeof((name) + 0L), #name)
#define PORT_STRING(name) _Static_assert(sizeof("" name), #name)
#define PORT_NUMBERS(name) _Static_assert(sizeof((long[]){name}), #name)
#define PORT_STRINGS(name) _Static_assert(sizeof((const char *[]){name}), #name)

/* Names */

PORT_STRING(ARCH_NAME);            /* the CPU, as .trail files name it, and messages after the word "an" */
PORT_STRING(PATCH_SITE_FLAG);      /* the compiler flag that gives functions their patch sites */
PORT_STRING(LIBRARY_DIRECTORY);    /* where Debian keeps the CPU's shared libraries */
PORT_STRING(VALGRIND_TOOL_SUFFIX); /* how the file names of valgrind's tools end */
PORT_STRING(OLDEST_GLIBC_VERSION); /* the first symbol version that glibc had on this CPU */

/* How the names of functions start that are not entered by an ordinary call, and so must not be relocated. */
PORT_STRINGS(UNCALLED_FUNCTION_PREFIXES);
/* The name of a function that gdb steps through, where it would step over a call of any other. */
PORT_STRING(DEBUGGER_THUNK_NAME);
/* How libunwind's names start. Those functions look at their caller, so calls of them are not traced. */
PORT_STRINGS(LIBUNWIND_PREFIXES);

/* The CPU's counter, which arch_read_counter() reads */

PORT_STRING(COUNTER_NAME);        /* as messages name it */
PORT_STRING(COUNTER_TRACE_CLOCK); /* the value of trace_clock that selects it, here and in the kernel */
PORT_STRING(
    COUNTER_CLOCKSOURCE);        /* the kernel's clocksource, which it offers only if it trusts the counter */
PORT_STRING(VDSO_CLOCK_GETTIME); /* the symbol of clock_gettime() in the vDSO */

/* ELF files */

PORT_NUMBER(ELF_MACHINE);
PORT_NUMBER(ELF_MACHINE_32_BIT);       /* of the 32-bit programs that the same kernel can run */
PORT_NUMBER(ELF_RELOCATION_RELATIVE);  /* stores the module's base plus the addend */
PORT_NUMBER(ELF_RELOCATION_ABSOLUTE);  /* stores a symbol's address plus the addend, in the module's data */
PORT_NUMBER(ELF_RELOCATION_GLOB_DAT);  /* stores a symbol's address in the GOT */
PORT_NUMBER(ELF_RELOCATION_JUMP_SLOT); /* stores a function's address for the PLT, perhaps lazily */

/* The kernel */

/*
 * The largest page that this CPU's Linux can have. The runtime's own variables are aligned to this, and not
 * to LARGEST_PAGE_BYTES, because the linker makes a segment and leaves a hole for each that is over-aligned.
 */
PORT_NUMBER(PORT_PAGE_MAX_BYTES);
PORT_NUMBER(USER_ADDRESS_BITS);      /* mmap() stays below this power of two, unless it is asked not to */
PORT_NUMBER(SECCOMP_ARCH);           /* the AUDIT_ARCH_ value that a seccomp filter sees */
PORT_NUMBER(PERF_STACK_POINTER_BIT); /* the stack pointer's bit in perf's sample_regs_user */
/* The model-specific register that counts system management interrupts; 0 if the CPU has none. */
PORT_NUMBER(SMI_COUNT_REGISTER);
/*
 * Newer ports of Linux lack some old system calls. This is the number of epoll_wait; or if there is none, a
 * number that no system call has.
 */
PORT_NUMBER(SYSTEM_CALL_EPOLL_WAIT);

/* Code */

PORT_NUMBER(INSTRUCTION_ALIGNMENT); /* every instruction starts at a multiple of this */
PORT_NUMBER(JUMP_BYTES);            /* the length of the jump that is written at a patch site */
PORT_NUMBER(JUMP_REACH);            /* how many bytes that jump can go in either direction */
/* The same for a shorter jump, which reaches at most INT8_MAX. A port without one gives JUMP_BYTES and 0. */
PORT_NUMBER(SHORT_JUMP_BYTES);
PORT_NUMBER(SHORT_JUMP_REACH);
/* A jump can be rewritten under running threads only if it does not cross a multiple of this. */
PORT_NUMBER(REWRITE_BLOCK_BYTES);

/* The stack */

/*
 * How far a call instruction lowers the stack pointer. This is the size of an address if the call pushes its
 * return address, and 0 if it leaves that in a link register.
 */
PORT_NUMBER(CALL_PUSHED_BYTES);
PORT_NUMBER(RED_ZONE_BYTES); /* how much a function may keep below the stack pointer */

/* -1 if static thread-local variables lie below the thread pointer, and 1 if they lie above it. */
PORT_NUMBER(THREAD_LOCALS_DIRECTION);

/* How far a word of the arguments on the stack lies above the stack pointer, at a function's entry. */
static inline unsigned long stack_argument_offset(unsigned long index)
{
    return CALL_PUSHED_BYTES + index * sizeof(void *);
}

/* Registers, by the numbers that DWARF gives them */

PORT_NUMBER(DWARF_REGISTERS); /* the general registers and the program counter have numbers below this */
PORT_NUMBER(DWARF_FRAME_POINTER);
PORT_NUMBER(DWARF_STACK_POINTER);
PORT_NUMBER(DWARF_PROGRAM_COUNTER);
PORT_NUMBER(DWARF_RETURN_ADDRESS); /* the column of an unwind table that gives the return address */
PORT_NUMBER(DWARF_FIRST_VECTOR);
PORT_NUMBER(VECTOR_REGISTERS); /* how many of them every CPU of the port has */

PORT_NUMBER(PRESERVED_REGISTERS); /* a bit for each general register that a call leaves as it was */

/* The registers that carry integer arguments, in order. */
PORT_NUMBER(ARGUMENT_REGISTER_COUNT);
PORT_NUMBERS(ARGUMENT_REGISTERS);
/* How many vector registers carry floating-point arguments, starting with the first. */
PORT_NUMBER(VECTOR_ARGUMENT_COUNT);
/* The registers that carry an integer result, and the second half of one that takes two words. */
PORT_NUMBER(RESULT_REGISTER);
PORT_NUMBER(SECOND_RESULT_REGISTER);

/* The registers' names in a probe's definition, without the percent sign. They are the kernel's. */
PORT_STRINGS(REGISTER_NAMES);      /* of all DWARF_REGISTERS, in order */
PORT_STRING(REGISTER_NAME_PREFIX); /* may stand before any of those names; it may be empty */
PORT_STRING(VECTOR_REGISTER_NAME); /* a number follows it */
/* These four are for messages. The first lists, with percent signs, what arch_exit_register() can read. */
PORT_STRING(RETURN_REGISTER_NAMES);
PORT_STRING(RESULT_REGISTER_NAME);
PORT_STRING(FIRST_ARGUMENT_REGISTER_NAME);
PORT_STRING(SECOND_ARGUMENT_REGISTER_NAME);

#endif
