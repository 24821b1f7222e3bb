/* The constants of x86-64. arch/arch.h says what each means. */
#pragma once

#ifndef __ASSEMBLER__
#include <elf.h>
#endif

#define ARCH_NAME "x86-64"
#define PATCH_SITE_FLAG "-fpatchable-function-entry=5"
#define LIBRARY_DIRECTORY "/usr/lib/x86_64-linux-gnu"
#define VALGRIND_TOOL_SUFFIX "-amd64-linux"
#define OLDEST_GLIBC_VERSION "GLIBC_2.2.5"
#define UNCALLED_FUNCTION_PREFIXES "__x86_", "__llvm_retpoline"
#define DEBUGGER_THUNK_NAME "__x86_indirect_thunk"
#define LIBUNWIND_PREFIXES "_Ux86_64_", "_ULx86_64_"

#define COUNTER_NAME "TSC"
#define COUNTER_TRACE_CLOCK "x86-tsc"
#define COUNTER_CLOCKSOURCE "tsc"
#define VDSO_CLOCK_GETTIME "__vdso_clock_gettime"

#define ELF_MACHINE EM_X86_64
#define ELF_MACHINE_32_BIT EM_386
#define ELF_RELOCATION_RELATIVE R_X86_64_RELATIVE
#define ELF_RELOCATION_ABSOLUTE R_X86_64_64
#define ELF_RELOCATION_GLOB_DAT R_X86_64_GLOB_DAT
#define ELF_RELOCATION_JUMP_SLOT R_X86_64_JUMP_SLOT

#define PORT_PAGE_MAX_BYTES 4096UL
#define USER_ADDRESS_BITS 47
/* These are AUDIT_ARCH_X86_64, PERF_REG_X86_SP and SYS_epoll_wait, whose headers few files need. */
#define SECCOMP_ARCH 0xc000003eU
#define PERF_STACK_POINTER_BIT 7
#define SYSTEM_CALL_EPOLL_WAIT 232
#define SMI_COUNT_REGISTER 0x34

#define INSTRUCTION_ALIGNMENT 1
#define JUMP_BYTES 5
#define JUMP_REACH (2047UL << 20)
#define SHORT_JUMP_BYTES 2
#define SHORT_JUMP_REACH 126
#define REWRITE_BLOCK_BYTES 64 /* a cache line */

#define CALL_PUSHED_BYTES 8
#define RED_ZONE_BYTES 128
#define THREAD_LOCALS_DIRECTION (-1)

#define DWARF_REGISTERS 17
#define DWARF_FRAME_POINTER 6
#define DWARF_STACK_POINTER 7
#define DWARF_PROGRAM_COUNTER 16
#define DWARF_RETURN_ADDRESS 16
#define DWARF_FIRST_VECTOR 17
#define VECTOR_REGISTERS 16

#define PRESERVED_REGISTERS 0xf0c8UL /* %rbx, %rbp, %rsp, and %r12 to %r15 */

#define ARGUMENT_REGISTER_COUNT 6
#define ARGUMENT_REGISTERS 5, 4, 1, 2, 8, 9
#define VECTOR_ARGUMENT_COUNT 8
#define RESULT_REGISTER 0
#define SECOND_RESULT_REGISTER 1

#define REGISTER_NAMES                                                                                       \
    "ax", "dx", "cx", "bx", "si", "di", "bp", "sp", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "ip"
#define REGISTER_NAME_PREFIX "r"
#define VECTOR_REGISTER_NAME "xmm"
#define RETURN_REGISTER_NAMES "%ax, %dx, %sp and %ip"
#define RESULT_REGISTER_NAME "ax"
#define FIRST_ARGUMENT_REGISTER_NAME "di"
#define SECOND_ARGUMENT_REGISTER_NAME "si"

/* For arch/hooks.h. */
#define STUB_CODE_BYTES 16
#define STUB_RETURN_OFFSET 1
#define STUB_HOOK_RETURN_OFFSET 6
#define THUNK_BYTES 16

/* For arch/patch.h. */
#define PLT_ENTRY_ALIGNMENT 8
#define PLT_JUMP_BYTES 6

/* For arch/decoder.h and arch/relocation.h. The build defines DECODER_LIBRARY_DIRECTORY. */
#define DECODER_LIBRARY "Zydis"
#define DECODER_LIBRARY_WANTED "Zydis 4"
#define RELOCATION_WINDOW_BYTES 32
#define RELOCATED_MAX_BYTES 64

/* For arch/usdt.h. */
#define USDT_NOP_BYTES 1
#define USDT_GUARD_MAX_BYTES 16

/* For arch/data_flow.h. */
#define GENERAL_REGISTERS 16

/* For arch/ptrace.h. */
#define VECTOR_STATE_MAX_BYTES 16384
#define SIGNAL_FRAME_WORDS 30
