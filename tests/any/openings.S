/* One function for each way in which code can begin. openings.c calls them. */
#include "functions.inc"

	.text
FUNCTION reads_global
	mov counter(%rip), %eax
	ret
END reads_global

FUNCTION compares_global
	cmpl $7, counter(%rip)
	sete %al
	movzbl %al, %eax
	ret
END compares_global

FUNCTION branches_early
	test %edi, %edi
	jz 1f
	mov $1, %eax
	ret
1:	mov $2, %eax
	ret
END branches_early

FUNCTION calls_early
	push %rax
	.cfi_adjust_cfa_offset 8
	call callee
	pop %rcx
	.cfi_adjust_cfa_offset -8
	ret
END calls_early

FUNCTION calls_through_memory
	push %rax
	.cfi_adjust_cfa_offset 8
	call *callee_pointer(%rip)
	pop %rcx
	.cfi_adjust_cfa_offset -8
	ret
END calls_through_memory

FUNCTION only_jumps
	jmp reads_global
END only_jumps

FUNCTION tiny
	mov %edi, %eax
	ret
END tiny

FUNCTION loops_at_once
	xor %eax, %eax
1:	add %edi, %eax
	dec %edi
	jnz 1b
	ret
END loops_at_once

FUNCTION faults_at_once
	push %rbx
	.cfi_adjust_cfa_offset 8
	.cfi_offset %rbx, -16
	mov (%rdi), %ebx
	mov %ebx, %eax
	pop %rbx
	.cfi_adjust_cfa_offset -8
	ret
END faults_at_once

FUNCTION has_neighbour
	mov %edi, %eax
	ret
END has_neighbour

BEGIN neighbour
	mov $5, %eax
	ret
END neighbour

FUNCTION loops_from_afar
	xor %eax, %eax
1:	add %edi, %eax
	.fill 80, 1, 0xfc /* cld */
	dec %edi
	jnz 1b
	ret
END loops_from_afar

FUNCTION table_leads_back
	xor %eax, %eax
.Lagain:
	inc %eax
	dec %edi
	lea .Ltable(%rip), %rcx
	xor %edx, %edx
	test %edi, %edi
	setz %dl
	movslq (%rcx, %rdx, 4), %rdx
	add %rcx, %rdx
	jmp *%rdx
.Ldone:
	ret
END table_leads_back

FUNCTION takes_carry
	mov $1, %eax
	adc $0, %eax
	ret
END takes_carry

FUNCTION gives_carry
	mov $1, %ecx
	cmp %edi, %ecx
	ret
END gives_carry

FUNCTION passes_flags
	push %rbx
	.cfi_adjust_cfa_offset 8
	.cfi_offset %rbx, -16
	xor %ebx, %ebx
	call gives_carry
	setc %bl
	cmp %edi, %ebx
	call takes_carry
	add %ebx, %eax
	pop %rbx
	.cfi_adjust_cfa_offset -8
	ret
END passes_flags

FUNCTION cold_leads_back
	xor %eax, %eax
.Lwarm:
	inc %eax
	dec %edi
	jnz cold_leads_back.cold
	ret
END cold_leads_back

	.section .text.unlikely, "ax"
FUNCTION cold_leads_back.cold
	inc %eax
	inc %eax
	jmp .Lwarm
END cold_leads_back.cold

	.section .rodata
	.p2align 2
.Ltable:
	.long .Lagain - .Ltable, .Ldone - .Ltable

	.section .note.GNU-stack, "", @progbits
