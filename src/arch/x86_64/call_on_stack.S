#include <cet.h>

/* call_on_stack(context, function, stack_top): see arch/cpu.h. */
	.text
	.globl call_on_stack
	.hidden call_on_stack
	.type call_on_stack, @function
call_on_stack:
	.cfi_startproc
	_CET_ENDBR
	push %rbp
	.cfi_adjust_cfa_offset 8
	.cfi_rel_offset %rbp, 0
	mov %rsp, %rbp
	.cfi_def_cfa_register %rbp
	mov %rdx, %rsp
	call *%rsi
	leave
	.cfi_def_cfa %rsp, 8
	.cfi_restore %rbp
	ret
	.cfi_endproc
	.size call_on_stack, . - call_on_stack

	.section .note.GNU-stack, "", @progbits
