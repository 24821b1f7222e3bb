/* Wrappers that leave no frame of their own. Their C halves are named wrapper_NAME. */
#include "arch/x86_64/runtime/macros.inc"

/* Calls wrapper_NAME(hooked call, argument registers), then jumps to the function that it returns. */
.macro JUMP_THROUGH name, visibility=default
FUNCTION \name, \visibility
	SAVE %r9, %r8, %rcx, %rdx, %rsi, %rdi
	mov %rsp, %rsi
	lea 48(%rsp), %rdi
	SAVE %rdi
	mov %rsp, %rdi
	CALL_ALIGNED wrapper_\name, 64
	RESTORE %rdi, %rdi, %rsi, %rdx, %rcx, %r8, %r9
	jmp *%rax
END \name
.endm

JUMP_THROUGH dlopen
JUMP_THROUGH dlmopen
JUMP_THROUGH dlsym
JUMP_THROUGH dlvsym
JUMP_THROUGH syscall
JUMP_THROUGH _exit
JUMP_THROUGH _Exit
JUMP_THROUGH abort
JUMP_THROUGH __assert_fail
JUMP_THROUGH __stack_chk_fail
JUMP_THROUGH raise
JUMP_THROUGH kill
JUMP_THROUGH system
JUMP_THROUGH popen
JUMP_THROUGH longjmp
JUMP_THROUGH _longjmp
JUMP_THROUGH siglongjmp
JUMP_THROUGH __longjmp_chk
JUMP_THROUGH makecontext
JUMP_THROUGH setcontext
JUMP_THROUGH swapcontext
JUMP_THROUGH boost_jump, hidden
JUMP_THROUGH boost_jump_on_top, hidden

FUNCTION vfork, default
	pop %rdi
	.cfi_def_cfa_offset 0
	.cfi_undefined %rip
	call wrapper_before_vfork
	call *%rax
	SAVE %rax, %rax
	mov %eax, %edi
	call wrapper_after_vfork
	mov %rax, 8(%rsp)
	.cfi_offset %rip, -8
	RESTORE %rax
	ret
END vfork

/* Calls setjmp with known values in %rsp and %rbp, for jump_buffer.c. */
FUNCTION fill_jump_buffer
	SAVE %rbp
	.cfi_rel_offset %rbp, 0
	mov %rsp, %rbp
	not %rbp
	call *%rsi
	mov %rsp, %rax
	RESTORE %rbp
	.cfi_restore %rbp
	ret
END fill_jump_buffer
