/*
 * One function for each way in which code can end, for each kind of late entry and of hop, and for each kind of jump
 * whose targets are hard to find. endings.c calls them. A ud2 after an exit denies it any padding.
 */
#include "functions.inc"

/* Leaves %eax as 0, and is long enough for the entry's jump. */
.macro OPENING
	mov $0, %eax
.endm

/* Jumps by a table of 32-bit distances at \table. Changes %rcx. */
.macro SWITCH table, index, target
	lea \table(%rip), %rcx
	movslq (%rcx, \index, 4), \target
	add %rcx, \target
	jmp *\target
.endm

/* Cases that fall into each other, and that a window at the return would take in if it knew of none of them. */
.macro CASES name
\name\()_0:
	inc %eax
\name\()_1:
	inc %eax
\name\()_2:
	ret
	ud2
.endm

	.text
/* Ways to end. */

FUNCTION ends_in_padding
	mov $1, %eax
	ret
END ends_in_padding

FUNCTION ends_after_pops
	OPENING
	PUSH_SAVED %r12
	PUSH_SAVED %r13
	mov %edi, %eax
	POP_SAVED %r13
	POP_SAVED %r12
	ret
	ud2
END ends_after_pops

FUNCTION ends_twice
	OPENING
	test %edi, %edi
	jz 1f
	mov $1, %eax
	ret
1:	mov $2, %eax
	rep ret
END ends_twice

FUNCTION ends_after_branch
	OPENING
	test %edi, %edi
	jz 1f
	inc %eax
	ret
1:	mov $2, %eax
	ret
END ends_after_branch

FUNCTION ends_within_entry
	mov %edi, %eax
	add $1, %eax
	ret
	ud2
END ends_within_entry

FUNCTION ends_in_cold
	OPENING
	PUSH_SAVED %rbx
	test %edi, %edi
	jnz ends_in_cold.cold
	POP_SAVED %rbx
	ret
END ends_in_cold

FUNCTION runs_on
	OPENING
	inc %edi
END runs_on

BEGIN is_run_into
	mov %edi, %eax
	add $1, %eax
	ret
END is_run_into

FUNCTION tail_calls
	OPENING
	jmp tail_callee
END tail_calls

FUNCTION tail_calls_if
	OPENING
	test %edi, %edi
	jnz tail_callee
	ret
END tail_calls_if

FUNCTION tail_calls_library
	OPENING
	jmp abs@PLT
END tail_calls_library

FUNCTION tail_calls_by_register
	OPENING
	jmp *%rsi
END tail_calls_by_register

FUNCTION tail_calls_through_memory
	OPENING
	mov %rsi, %rax
	add $0, %rax
	jmp *(%rax)
END tail_calls_through_memory

/* The sum before the call has nothing to do with the jump after it. */
FUNCTION tail_calls_result
	OPENING
	SWITCH .Lresult_table, %rax, %rdx
.Lresult_case:
	PUSH_SAVED %rbx
	add %rdi, %rax
	call find_abs
	POP_SAVED %rbx
	jmp *%rax
END tail_calls_result

FUNCTION find_abs
	mov abs@GOTPCREL(%rip), %rax
	ret
END find_abs

/* Nor has the sum of a switch anything to do with the jump that comes next in memory. */
FUNCTION tail_calls_after_switch
	OPENING
	test %edi, %edi
	jnz 1f
	SWITCH .Lafter_table, %rax, %rsi
1:	jmp *%rsi
	.p2align 3
	.fill 8, 1, 0x90
.Lafter_case:
	ret
END tail_calls_after_switch

/* Counts the turns in the red zone. */
FUNCTION loops_to_start
	add -8(%rsp), %esi
	mov %edi, -8(%rsp)
	dec %edi
	jg loops_to_start
	mov -8(%rsp), %eax
	ret
END loops_to_start

FUNCTION hands_on_carry
	OPENING
	cmp $1, %edi
	jmp adds_carry
END hands_on_carry

FUNCTION adds_carry
	mov $1, %eax
	adc $0, %eax
	ret
END adds_carry

FUNCTION reads_carry
	OPENING
	PUSH_SAVED %rbx
	call hands_back_carry
	setc %al
	POP_SAVED %rbx
	ret
END reads_carry

FUNCTION hands_back_carry
	OPENING
	jmp sets_carry
END hands_back_carry

FUNCTION sets_carry
	OPENING
	cmp $1, %edi
	ret
END sets_carry

/* Neither jump has room for a hook. */
FUNCTION ping
	OPENING
	dec %edi
	jle 1f
	jmp 2f
1:	mov $7, %eax
	ret
2:	jmp .Lpong
END ping

BEGIN pong
.Lpong:
	OPENING
	test %edi, %edi
	jmp 1f
1:	jmp .Lpong_end
.Lpong_end:
	jmp ping
END pong

/* Late entries. Each starts with a load that could fault. */

FUNCTION late_at_once
	mov (%rdi), %eax
	add $1000, %eax
	ret
END late_at_once

FUNCTION late_with_frame
	PUSH_SAVED %rbx
	mov (%rdi), %ebx
	sub $200, %rsp
	.cfi_adjust_cfa_offset 200
	mov (%rdi), %edi
	mov $0, %eax
	call late_callee
	add %ebx, %eax
	add $200, %rsp
	.cfi_adjust_cfa_offset -200
	POP_SAVED %rbx
	ret
END late_with_frame

/* Returns the flags that comparing the two gives, added to a third value that it keeps in %rax. */
FUNCTION late_with_flags
	mov (%rdx), %rax
	cmp %esi, (%rdi)
	mov $0x8d5, %ecx
	pushf
	.cfi_adjust_cfa_offset 8
	and (%rsp), %ecx
	popf
	.cfi_adjust_cfa_offset -8
	add %rcx, %rax
	ret
END late_with_flags

FUNCTION late_with_red_zone
	mov (%rdi), %eax
	mov %eax, -8(%rsp)
	mov (%rdi), %eax
	mov %eax, -128(%rsp)
	mov -8(%rsp), %eax
	add -128(%rsp), %eax
	ret
END late_with_red_zone

/* A thread's own variable cannot fault, so this needs no late entry. It has no room for one. */
FUNCTION reads_own_variable
	cmp %fs:0x28, %rdi
	je 1f
	mov $1, %eax
1:	ret
END reads_own_variable

/* Hops. */

FUNCTION hops_to_padding
	OPENING
	test %edi, %edi
	jz 1f
	jmp 2f
	.fill 8, 1, 0xcc
2:	inc %eax
1:	inc %eax
	ret
	ud2
END hops_to_padding

/* A branch within the donor must survive. The gaps put other functions' padding out of reach. */
	.fill 128, 1, 0xcc
FUNCTION hops_to_donor
	OPENING
	mov $10, %eax
	test %edi, %edi
	jz 1f
	lea 1(%rax), %eax
1:	inc %eax
	ret
	ud2
END hops_to_donor
	.fill 128, 1, 0xcc

/* It has only four bytes between the load and the next instruction that could fault. */
FUNCTION enters_by_hop
	mov (%rdi), %eax
	test %eax, %eax
	jz 1f
	mov (%rdi), %eax
	jmp 1f
	.fill 8, 1, 0xcc
1:	add $1000, %eax
	ret
END enters_by_hop

/* Jumps whose targets are hard to find. Each function returns 2 less its argument. */

FUNCTION switches_by_quads
	OPENING
	lea .Lquad_table(%rip), %rcx
	mov (%rcx, %rdi, 8), %rdx
	add %rcx, %rdx
	jmp *%rdx
	CASES .Lquad
END switches_by_quads

/* The first table is of the usual kind, and the second is not. */
FUNCTION switches_by_bytes
	OPENING
	SWITCH .Lfirst_table, %rax, %rdx
.Lfirst_case:
	lea .Lbyte_table(%rip), %rcx
	movzbl (%rcx, %rdi), %edx
	lea switches_by_bytes(%rip), %rcx
	add %rcx, %rdx
	jmp *%rdx
	CASES .Lbyte
END switches_by_bytes

/* A late entry would lie over its cases. */
FUNCTION switches_in_cold
	mov (%rsi), %eax
.Lcold_0:
	inc %eax
.Lcold_1:
	inc %eax
.Lcold_2:
	btr $31, %edi
	jc 1f
	lea .Lcold_table(%rip), %rcx
	jmp switches_in_cold.cold
1:	ret
END switches_in_cold

#ifndef __PIE__
FUNCTION switches_from_label
	OPENING
	lea (%rdi, %rdi), %rdx
	add $.Llabel_0, %rdx
	jmp *%rdx
	CASES .Llabel
END switches_from_label

/* In these two, only a pointer in the table leads to the part, which has no frame. One part jumps back. */
FUNCTION switches_to_end
	OPENING
	jmp *.Lending_table(, %rdi, 8)
.Lwarm_end:
	mov $1, %eax
	ret
END switches_to_end

FUNCTION switches_to_cold
	OPENING
	jmp *.Lpointer_table(, %rdi, 8)
.Lback_from_cold:
	add $1, %eax
	add $0, %eax
	ret
END switches_to_cold

	.section .text.unlikely, "ax"
PART switches_to_cold.cold
	mov $1, %eax
	jmp .Lback_from_cold
END switches_to_cold.cold

PART switches_to_end.cold
	mov $2, %eax
	ret
END switches_to_end.cold

	.section .rodata
	.p2align 3
/* Nothing shows where the first table ends. */
.Lending_table:
	.quad .Lwarm_end, switches_to_end.cold, .Lwarm_end
.Lpointer_table:
	.quad .Lback_from_cold, switches_to_cold.cold, 0
#endif

	.section .text.unlikely, "ax"
PART ends_in_cold.cold
	.cfi_adjust_cfa_offset 8
	.cfi_rel_offset %rbx, 0
	mov $3, %eax
	POP_SAVED %rbx
	ret
END ends_in_cold.cold

PART switches_in_cold.cold
	movslq (%rcx, %rdi, 4), %rdx
	bts $31, %edi
	OPENING
	add %rcx, %rdx
	jmp *%rdx
END switches_in_cold.cold

	.section .rodata
	.p2align 3
.Lquad_table:
	.quad .Lquad_0 - .Lquad_table, .Lquad_1 - .Lquad_table, .Lquad_2 - .Lquad_table
.Lresult_table:
	.long .Lresult_case - .Lresult_table, 0
.Lafter_table:
	.long .Lafter_case - .Lafter_table, 0
.Lfirst_table:
	.long .Lfirst_case - .Lfirst_table, 0
.Lcold_table:
	.long .Lcold_0 - .Lcold_table, .Lcold_1 - .Lcold_table, .Lcold_2 - .Lcold_table, 0
.Lbyte_table:
	.byte .Lbyte_0 - switches_by_bytes, .Lbyte_1 - switches_by_bytes, .Lbyte_2 - switches_by_bytes

	.section .note.GNU-stack, "", @progbits
