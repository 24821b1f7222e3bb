/* What the assembly files share. */

#include "arch/x86_64/runtime/dwarf.h"

.macro FUNCTION name, visibility=hidden
	.globl \name
.ifc \visibility, hidden
	.hidden \name
.endif
	.type \name, @function
	.balign 32
\name:
	.cfi_startproc
.endm

.macro END name
	.cfi_endproc
	.size \name, . - \name
.endm

.macro SAVE registers:vararg
.irp register, \registers
	push \register
	.cfi_adjust_cfa_offset 8
.endr
.endm

.macro RESTORE registers:vararg
.irp register, \registers
	pop \register
	.cfi_adjust_cfa_offset -8
.endr
.endm

/* Calls C from a stack of any alignment. The frame's size is `size` bytes, return address included. */
.macro CALL_ALIGNED target, size
	SAVE %rbp
	.cfi_rel_offset %rbp, 0
	mov %rsp, %rbp
	.cfi_def_cfa_register %rbp
	and $-16, %rsp
	call \target
	leave
	.cfi_def_cfa %rsp, \size
	.cfi_restore %rbp
.endm

	.section .note.GNU-stack, "", @progbits
	.text
