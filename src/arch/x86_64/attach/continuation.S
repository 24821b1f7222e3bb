/* The code of arch/continuation.h. %rsp points at the frame throughout, and only a system call's own registers are used. */
#include "arch/continuation.h"

#include <asm/errno.h>
#include <asm/unistd.h>

#define FRAME(member) CONTINUATION_##member(%rsp)
#define ARGUMENT(index) CONTINUATION_ARGUMENTS + 8 * index(%rsp)
#define SAVED(index) CONTINUATION_SAVED_ARGUMENTS + 8 * index(%rsp)
#define RETURNED_EVENTS CONTINUATION_POLL + 6(%rsp)
#define DEPTH (CONTINUATION_BYTES + RED_ZONE_BYTES)

#define POLL_ERROR 8
#define POLL_HANG_UP 16
#define DONT_WAIT 0x40
#define COUNT_INPUT 0x541b

	.section ftrail_continuation, "ax", @progbits
	.globl continuation_code, continuation_after_wait, continuation_after_call, continuation_end
	.hidden continuation_code, continuation_after_wait, continuation_after_call, continuation_end
	.type continuation_code, @function

/* To an unwinder it is a function that the original instruction has called, so cancellation works. */
continuation_code:
	.cfi_startproc
	.cfi_def_cfa %rsp, DEPTH
	.cfi_offset %rip, CONTINUATION_RETURN_ADDRESS - DEPTH
.Lwait:
	lea FRAME(POLL), %rdi
	mov $1, %esi
	mov FRAME(TIMEOUT_ADDRESS), %rdx
	xor %r10d, %r10d
	mov $__NR_ppoll, %eax
	syscall
continuation_after_wait:
	test %rax, %rax
	js .Lreturn
	jnz .Lready
	mov FRAME(TIMEOUT_RESULT), %rax
	cmpb $0, FRAME(TRIES_AT_TIMEOUT)
	je .Lreturn
	movq $0, FRAME(WANTED)
	movb $0, FRAME(RETRIES)
	jmp .Lcall

	/* A call that has moved some bytes leaves a broken connection's error for the next one. */
.Lready:
	cmpq $0, FRAME(DONE)
	je .Lcall
	movzwl RETURNED_EVENTS, %eax
	not %eax
	test $POLL_ERROR | POLL_HANG_UP, %eax
	jz .Lreturn
.Lcall:
	mov ARGUMENT(0), %rdi
	mov ARGUMENT(1), %rsi
	mov ARGUMENT(2), %rdx
	mov ARGUMENT(3), %r10
	mov ARGUMENT(4), %r8
	mov ARGUMENT(5), %r9
	mov FRAME(NUMBER), %rax
	syscall
continuation_after_call:
	test %rax, %rax
	jg .Lprogress
	cmp $-EAGAIN, %rax
	jne .Lreturn
	cmpb $0, FRAME(RETRIES)
	je .Lreturn
	testb $POLL_ERROR, RETURNED_EVENTS
	jz .Lwait
	/* The socket's error queue would end every wait at once, so the call has to block by itself. */
	movzbl FRAME(FLAGS_ARGUMENT), %edi
	andq $~DONT_WAIT, CONTINUATION_ARGUMENTS(%rsp, %rdi, 8)
	movb $0, FRAME(RETRIES)
	jmp .Lcall

.Lprogress:
	add %rax, FRAME(DONE)
	mov FRAME(RENEWAL), %rdi
	mov 8 + FRAME(RENEWAL), %rsi
	mov %rdi, %rdx
	or %rsi, %rdx
	jz 1f
	mov %rdi, FRAME(TIMEOUT)
	mov %rsi, 8 + FRAME(TIMEOUT)
1:	mov FRAME(BUFFER_ARGUMENT), %rdi
	mov FRAME(LENGTH_ARGUMENT), %rsi
	sub %rax, CONTINUATION_ARGUMENTS(%rsp, %rsi, 8)
	imul FRAME(UNIT), %rax
	add %rax, CONTINUATION_ARGUMENTS(%rsp, %rdi, 8)
	mov FRAME(DONE), %rax
	cmp FRAME(WANTED), %rax
	jae .Ltop_up
	cmpq $0, CONTINUATION_ARGUMENTS(%rsp, %rsi, 8)
	je .Lnext_vector
	/* A call that may block falls short only for a reason that would have ended the original too. */
	cmpb $0, FRAME(RETRIES)
	jne .Lwait
	jmp .Lreturn

.Lnext_vector:
	subq $1, FRAME(VECTORS_LEFT)
	jc .Lreturn
	mov FRAME(NEXT_VECTOR), %rdx
	addq $16, FRAME(NEXT_VECTOR)
	mov (%rdx), %rax
	mov %rax, CONTINUATION_ARGUMENTS(%rsp, %rdi, 8)
	mov 8(%rdx), %rax
	mov %rax, CONTINUATION_ARGUMENTS(%rsp, %rsi, 8)
	test %rax, %rax
	jz .Lnext_vector
	jmp .Lcall

.Ltop_up:
	cmp FRAME(TOP_UP_TO), %rax
	jae .Lreturn
	mov ARGUMENT(0), %rdi
	mov $COUNT_INPUT, %esi
	lea ARGUMENT(2), %rdx
	mov $__NR_ioctl, %eax
	syscall
	mov FRAME(TOP_UP_TO), %rdx
	sub FRAME(DONE), %rdx
	cmp ARGUMENT(2), %rdx
	cmova ARGUMENT(2), %rdx
	mov %rdx, ARGUMENT(2)
	movq $0, FRAME(TOP_UP_TO)
	test %rdx, %rdx
	jnz .Lcall

	/* %rax counts only if nothing has been done. The registers end as the instruction syscall leaves them. */
.Lreturn:
	cmpq $0, FRAME(DONE)
	cmovne FRAME(DONE), %rax
	mov SAVED(0), %rdi
	mov SAVED(1), %rsi
	mov SAVED(2), %rdx
	mov SAVED(3), %r10
	mov SAVED(4), %r8
	mov SAVED(5), %r9
	mov FRAME(RETURN_ADDRESS), %rcx
	mov FRAME(SAVED_FLAGS), %r11
	push %r11
	.cfi_adjust_cfa_offset 8
	popfq
	.cfi_adjust_cfa_offset -8
	lea DEPTH(%rsp), %rsp
	.cfi_def_cfa_offset 0
	.cfi_register %rip, %rcx
	notrack jmp *%rcx
	.cfi_endproc
continuation_end:
	.size continuation_code, . - continuation_code

	.section .note.GNU-stack, "", @progbits
