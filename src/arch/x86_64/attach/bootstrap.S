/* The code of attach/bootstrap.h. It is copied into the other process, and runs there at any address. Here it is only data. */
#include "attach/bootstrap.h"

#include <asm/unistd.h>

#define READ_AND_WRITE 3
#define UNSHARE_FIRST 2
#define SET_NAME 15
#define NOW_AND_GLOBAL 0x102

	.section .rodata
	.globl bootstrap_code, bootstrap_end
	.hidden bootstrap_code, bootstrap_end

/* The borrowed thread only starts another thread. It saves no register, because it returns into a signal frame. */
bootstrap_code:
	mov %rsp, %rbp
	mov %rdi, %rbx
	mov $BLOCK_BYTES, %esi
	mov $READ_AND_WRITE, %edx
	mov $__NR_mprotect, %eax
	syscall
	test %rax, %rax
	jnz 1f
	lea BLOCK_BYTES(%rbx), %rsp
	call *BLOCK_ERRNO_LOCATION(%rbx)
	mov %rax, %r12
	mov (%rax), %r13d
	lea BLOCK_THREAD(%rbx), %rdi
	xor %esi, %esi
	lea .Lload(%rip), %rdx
	mov %rbx, %rcx
	call *BLOCK_CREATE_THREAD(%rbx)
	lock or %eax, BLOCK_FAILURE(%rbx)
	mov %r13d, (%r12)
	movl $1, BLOCK_HAS_LAUNCHED(%rbx)
	/* Unlike other sleeps, this one leaves alone the kernel's note of the call that was interrupted. */
	xor %edi, %edi
	xor %esi, %esi
	xor %edx, %edx
	xor %r10d, %r10d
	lea BLOCK_TIMEOUT(%rbx), %r8
	xor %r9d, %r9d
	mov $__NR_pselect6, %eax
	syscall
1:	mov %rbp, %rsp
	ret

.Lload:
	push %rbx
	mov %rdi, %rbx
	mov $SET_NAME, %edi
	lea BLOCK_THREAD_NAME(%rbx), %rsi
	mov $__NR_prctl, %eax
	syscall
	cmpq $0, BLOCK_ENTRY(%rbx)
	jne 1f
	sub $16, %rsp
	mov %rsp, %rdi
	xor %esi, %esi
	lea .Lopen(%rip), %rdx
	mov %rbx, %rcx
	call *BLOCK_CREATE_THREAD(%rbx)
	pop %rdi
	pop %rsi
	lock or %eax, BLOCK_FAILURE(%rbx)
	test %eax, %eax
	jnz 2f
	xor %esi, %esi
	call *BLOCK_JOIN_THREAD(%rbx)
1:	mov BLOCK_ENTRY(%rbx), %rax
	test %rax, %rax
	jz 2f
	/* A jump, so that the runtime can unmap this code. */
	lea BLOCK_REQUEST(%rbx), %rdi
	pop %rbx
	jmp *%rax
2:	mov BLOCK_THREAD(%rbx), %rdi
	mov BLOCK_DETACH_THREAD(%rbx), %rax
	pop %rbx
	jmp *%rax

/* Loads the runtime, on a thread with descriptors of its own, for the reasons in runtime/trail/attached.c. */
.Lopen:
	push %rbx
	mov %rdi, %rbx
	xor %edi, %edi
	mov $-1, %esi
	mov $UNSHARE_FIRST, %edx
	mov $__NR_close_range, %eax
	syscall
	lea BLOCK_TEXT(%rbx), %rdi
	mov $NOW_AND_GLOBAL, %esi
	call *BLOCK_OPEN(%rbx)
	test %rax, %rax
	jz .Lfail
	mov %rax, %rdi
	lea BLOCK_ENTRY_NAME(%rbx), %rsi
	call *BLOCK_FIND(%rbx)
	test %rax, %rax
	jz .Lfail
	mov %rax, BLOCK_ENTRY(%rbx)
	pop %rbx
	ret

.Lfail:
	call *BLOCK_EXPLAIN(%rbx)
	xor %ecx, %ecx
	test %rax, %rax
	jz 2f
1:	mov (%rax, %rcx), %dl
	mov %dl, BLOCK_TEXT(%rbx, %rcx)
	inc %ecx
	test %dl, %dl
	jz 2f
	cmp $BLOCK_TEXT_BYTES - 1, %ecx
	jb 1b
2:	movl $BLOCK_LOAD_FAILED, BLOCK_FAILURE(%rbx)
	pop %rbx
	ret
bootstrap_end:

	.section .note.GNU-stack, "", @progbits
