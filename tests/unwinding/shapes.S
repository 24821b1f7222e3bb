/*
 * A function for each kind of generated code, and a driver that steps through one. stepped.cpp unwinds at each step.
 * A function that saves a register also changes it, so that a wrong rule gives a wrong value.
 */
.macro FUNCTION name
	.p2align 4
	.globl \name
	.type \name, @function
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
	.cfi_rel_offset \register, 0
.endr
.endm

.macro RESTORE registers:vararg
.irp register, \registers
	pop \register
	.cfi_adjust_cfa_offset -8
	.cfi_restore \register
.endr
.endm

/* An instruction that may fault, which no window can hold. %rsi points at a function pointer. */
.macro FENCE
	mov (%rsi), %rcx
.endm

.macro USDT_SITE
990:	nop
	.pushsection .note.stapsdt, "", @note
	.balign 4
	.long 8, 992f - 991f, 3
	.asciz "stapsdt"
991:	.quad 990b, 0, 0
	.asciz "shape", "site", "8@%rbx"
992:	.balign 4
	.popsection
.endm

.macro CHANGE_TRAP_FLAG operation
	pushf
	.cfi_adjust_cfa_offset 8
	\operation $8, (%rsp)
	popf
	.cfi_adjust_cfa_offset -8
.endm

	.text
/* step_through(number, pointer, function) calls function(number, pointer). Its code reaches up to call_shape. */
FUNCTION step_through
	SAVE %rbx, %rbp, %r12, %r13, %r14, %r15
	sub $8, %rsp
	.cfi_adjust_cfa_offset 8
	mov %rsp, driver_stack_pointer(%rip)
	mov $0x1003, %ebx
	mov $0x1006, %ebp
.irp number, 12, 13, 14, 15
	mov $0x1000 + \number, %r\number
.endr
	CHANGE_TRAP_FLAG btsl
	call call_shape
	CHANGE_TRAP_FLAG btrl
	add $8, %rsp
	.cfi_adjust_cfa_offset -8
	RESTORE %r15, %r14, %r13, %r12, %rbp, %rbx
	ret
END step_through

FUNCTION start_stepping
	CHANGE_TRAP_FLAG btsl
	ret
END start_stepping

FUNCTION stop_stepping
	CHANGE_TRAP_FLAG btrl
	ret
END stop_stepping

/* Takes the place of a return address. */
FUNCTION resume_stepping
	CHANGE_TRAP_FLAG btsl
	jmp *resume_address(%rip)
END resume_stepping

FUNCTION call_shape
	SAVE %r13
	mov $1, %r13d
	call *%rdx
	RESTORE %r13
	ret
END call_shape

FUNCTION shape_leaf
	mov $1, %eax
	ret
END shape_leaf

FUNCTION shape_nops
	.byte 0x0f, 0x1f, 0x44, 0, 0
	FENCE
	mov $1, %eax
	ret
END shape_nops

/* Its windows hold the instructions that make and undo its frame. */
FUNCTION shape_frame
	SAVE %rbp
	mov %rsp, %rbp
	.cfi_def_cfa_register %rbp
	push %rbx
	.cfi_offset %rbx, -24
	xor %ebx, %ebx
	FENCE
	pop %rbx
	.cfi_restore %rbx
	xor %eax, %eax
	pop %rbp
	.cfi_def_cfa %rsp, 8
	.cfi_restore %rbp
	ret
END shape_frame

/* A push of one byte ends its first window, and another follows that. Live code follows its first return. */
FUNCTION shape_pushes
	SAVE %r12, %r14, %rbp, %rbx
	xor %ebx, %ebx
	xor %ebp, %ebp
	FENCE
	test %edi, %edi
	jz 1f
	.cfi_remember_state
	RESTORE %rbx, %rbp, %r14, %r12
	ret
	.cfi_restore_state
1:	FENCE
	sub $8, %rsp
	.cfi_adjust_cfa_offset 8
	USDT_SITE
	add $8, %rsp
	.cfi_adjust_cfa_offset -8
	RESTORE %rbx, %rbp
	FENCE
	RESTORE %r14, %r12
	ret
END shape_pushes

FUNCTION shape_branch
	test %edi, %edi
	jz 1f
	inc %edi
	FENCE
1:	mov $2, %eax
	ret
END shape_branch

FUNCTION shape_late
	FENCE
	mov $1, %eax
	FENCE
	mov $2, %eax
	ret
END shape_late

FUNCTION shape_late_frame
	SAVE %rbx
	mov (%rsi), %rbx
	mov $1, %eax
	FENCE
	mov $2, %eax
	RESTORE %rbx
	ret
END shape_late_frame

FUNCTION shape_late_flags
	SAVE %rbx
	cmpq $0, (%rsi)
	mov $1, %ebx
	setne %al
	FENCE
	mov $2, %eax
	RESTORE %rbx
	ret
END shape_late_flags

FUNCTION shape_tail_traced
	mov $1, %eax
	FENCE
	jmp shape_leaf
END shape_tail_traced

FUNCTION shape_tail_direct
	mov $1, %eax
	FENCE
	mov $2, %eax
	jmp unseen
END shape_tail_direct

FUNCTION shape_tail_conditional
	mov $1, %eax
	FENCE
	test %edi, %edi
	{disp32} jnz unseen
	FENCE
	mov $2, %eax
	ret
END shape_tail_conditional

FUNCTION shape_tail_register
	mov $1, %eax
	FENCE
	mov $2, %eax
	jmp *%rcx
END shape_tail_register

FUNCTION shape_tail_memory
	mov $1, %eax
	FENCE
	mov $2, %eax
	jmp *(%rsi)
END shape_tail_memory

FUNCTION shape_moved_call
	SAVE %rbx
	call shape_leaf
	xor %ebx, %ebx
	mov $2, %eax
	RESTORE %rbx
	ret
END shape_moved_call

FUNCTION shape_moved_indirect_call
	SAVE %rbx
	call *unseen_pointer(%rip)
	xor %ebx, %ebx
	mov $2, %eax
	RESTORE %rbx
	ret
END shape_moved_indirect_call

/* Its first return has room for a short jump only, which leads to the padding after the second. */
FUNCTION shape_hop
	mov $1, %eax
	test %edi, %edi
	jz 1f
	FENCE
	xor %eax, %eax
	ret
1:	mov $2, %eax
	ret
	.fill 12, 1, 0x90
2:	mov $3, %eax
	ud2
END shape_hop

/* This keeps the next function out of reach of any padding. */
.macro FILLER name
FUNCTION \name
	.fill 158, 1, 0xfc
	ud2
END \name
.endm

FILLER filler_before
FUNCTION shape_donor
	mov $1, %eax
	FENCE
	mov $2, %eax
	mov $3, %eax
	FENCE
	test %edi, %edi
	jz 1f
	FENCE
	xor %eax, %eax
	ret
1:	mov $4, %eax
	ret
END shape_donor
FILLER filler_after

/* Its sites lie in the entry's window, after a window of their own, before one, and in the exit's. */
FUNCTION shape_usdt
	SAVE %rbx
	USDT_SITE
	mov $7, %ebx
	FENCE
	mov $8, %ebx
	USDT_SITE
	FENCE
	USDT_SITE
	mov $9, %ebx
	FENCE
	FENCE
	USDT_SITE
	RESTORE %rbx
	ret
END shape_usdt

/* Its first return has no room at all. */
FUNCTION shape_stub
	mov $1, %eax
	test %edi, %edi
	jz 1f
	FENCE
	ret
1:	mov $2, %eax
	ret
END shape_stub

FUNCTION unseen
	SAVE %r12
	xor %r12d, %r12d
	RESTORE %r12
	ret
END unseen

	.section .data.rel.ro, "aw"
	.globl unseen_pointer
unseen_pointer:
	.quad unseen

	.section .note.GNU-stack, "", @progbits
