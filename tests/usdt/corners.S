/* USDT sites with the operands and the surroundings that a compiler cannot be made to give. */
#include <sys/sdt.h>

.macro FUNCTION name
	.globl \name
	.type \name, @function
	.balign 64
\name:
	.cfi_startproc
.endm

.macro END name
	.cfi_endproc
	.size \name, . - \name
.endm

#define GENERAL rax, rdx, rcx, rsi, rdi, r8, r9, r10, r11

	.text
/*
 * long keeps_state(long flags): passes a site with those flags, and with a known value in each scratch register and
 * in each word of the red zone. Returns the flags after it, or -1 if one of those values has changed.
 */
FUNCTION keeps_state
	push %rdi
	.cfi_adjust_cfa_offset 8
	popfq
	.cfi_adjust_cfa_offset -8
	.set value, 0x1100
.irp register, GENERAL
	mov $value, %\register
	.set value, value + 0x101
.endr
.irp number, 0, 7, 12, 15
	movq %r8, %xmm\number
.endr
.irp offset, 8, 16, 24, 32, 40, 48, 56, 64, 72, 80, 88, 96, 104, 112, 120, 128
	movq $\offset, -\offset(%rsp)
.endr
	STAP_PROBE6(corner, state, 1@%ah, -1@%dl, 2@%r9w, 8@%xmm12, 8@-128(%rsp), 4@-4360(%rsp,%rax,1))
	lea -128(%rsp), %rsp
	.cfi_adjust_cfa_offset 128
	pushfq
	.cfi_adjust_cfa_offset 8
	.set value, 0x1100
.irp register, GENERAL
	cmp $value, %\register
	jne 1f
	.set value, value + 0x101
.endr
.irp number, 0, 7, 12, 15
	movq %xmm\number, %rax
	cmp %r8, %rax
	jne 1f
.endr
.irp offset, 8, 16, 24, 32, 40, 48, 56, 64, 72, 80, 88, 96, 104, 112, 120, 128
	cmpq $\offset, 136 - \offset(%rsp)
	jne 1f
.endr
	jmp 2f
1:	movq $-1, (%rsp)
2:	pop %rax
	.cfi_adjust_cfa_offset -8
	add $128, %rsp
	.cfi_adjust_cfa_offset -128
	ret
END keeps_state

/* void bad_operands(void *unmapped) */
FUNCTION bad_operands
	STAP_PROBE5(corner, bad, -4@4(%rdi), 16f@%st, 8@no_such_variable(%rip), 8@what?, -4@$7)
	ret
END bad_operands

/* int no_room(int): jumps lead to its site and to the next instruction. */
FUNCTION no_room
	xor %eax, %eax
	cmp $1, %edi
	nopw 0(%rax, %rax)
	jb 1f
	je 2f
	inc %eax
1:	STAP_PROBE1(corner, no_room, -4@%edi)
2:	inc %eax
	ret
END no_room

/* int can_fault(int *): each neighbour of its site reads through a pointer. */
FUNCTION can_fault
	mov $0, %eax
	add (%rdi), %eax
	STAP_PROBE1(corner, can_fault, -4@%eax)
	add 4(%rdi), %eax
	add 4(%rdi), %eax
	ret
END can_fault

	.section .note.GNU-stack, "", @progbits
