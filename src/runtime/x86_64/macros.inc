/* What the assembly files share. */

#define DW_CFA_def_cfa_expression 0x0f
#define DW_CFA_expression 0x10
#define DW_CFA_val_expression 0x16
#define DW_OP_deref 0x06
#define DW_OP_const1s 0x09
#define DW_OP_dup 0x12
#define DW_OP_swap 0x16
#define DW_OP_and 0x1a
#define DW_OP_minus 0x1c
#define DW_OP_plus 0x22
#define DW_OP_plus_uconst 0x23
#define DW_OP_shl 0x24
#define DW_OP_bra 0x28
#define DW_OP_eq 0x29
#define DW_OP_ge 0x2a
#define DW_OP_ne 0x2e
#define DW_OP_lit(n) (0x30 + (n))
#define DW_OP_breg(n) (0x70 + (n))
#define DW_OP_deref_size 0x94
#define MINUS_8 0x78
#define RSP 7
#define RIP 16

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
