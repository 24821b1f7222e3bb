/* For test functions in assembly. BEGIN leaves no padding before its function. */
.macro BEGIN name
	.globl \name
	.type \name, @function
\name:
	.cfi_startproc
.endm

.macro END name
	.cfi_endproc
	.size \name, . - \name
.endm

.macro FUNCTION name
	.p2align 4
	BEGIN \name
.endm

.macro PUSH_SAVED register
	push \register
	.cfi_adjust_cfa_offset 8
	.cfi_rel_offset \register, 0
.endm

.macro POP_SAVED register
	pop \register
	.cfi_adjust_cfa_offset -8
	.cfi_restore \register
.endm

/* A .cold part's symbol is local, so a stripped file never has it. */
.macro PART name
	.p2align 4
	.type \name, @function
\name:
	.cfi_startproc
.endm
