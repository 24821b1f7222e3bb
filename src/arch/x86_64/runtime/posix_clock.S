/*
 * Leaves the time on the POSIX clock of the writer state at %r9 in %rax. Of the other registers it changes only %rcx,
 * %rdx and %rsi, since the vDSO uses no vector registers. Its stack may have any alignment.
 */
#include "arch/x86_64/runtime/macros.inc"
#include "arch/x86_64/runtime/offsets.h"

#define NS_PER_S 1000000000

FUNCTION read_posix_clock
	SAVE %rdi, %r8, %r9, %r10, %r11, %rbp
	.cfi_rel_offset %rbp, 0
	mov %rsp, %rbp
	.cfi_def_cfa_register %rbp
	and $-16, %rsp
	/* A struct timespec, which stays zero if the kernel refuses the call. */
	push $0
	push $0
	movzbl WRITER_POSIX_CLOCK(%r9), %edi
	mov %rsp, %rsi
	call *runtime + RUNTIME_CLOCK_VDSO(%rip)
	imul $NS_PER_S, (%rsp), %rax
	add 8(%rsp), %rax
	leave
	.cfi_def_cfa %rsp, 48
	.cfi_restore %rbp
	RESTORE %r11, %r10, %r9, %r8, %rdi
	ret
END read_posix_clock
