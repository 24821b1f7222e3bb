/* The thunks that stand in for signal handlers (see runtime/interpose/signals.c). The handler finds the stack as the kernel left it. */
#include "runtime/interpose/signals.h"
#include "arch/x86_64/runtime/macros.inc"

FUNCTION signal_thunks
	.set .Lindex, 0
.rept THUNK_COUNT
	.balign THUNK_BYTES
	mov	$.Lindex, %ecx
	jmp	.Ldeliver
	.set .Lindex, .Lindex + 1
.endr
.Ldeliver:
	SAVE	%rdi, %rsi, %rdx
	mov	%rcx, %rsi
	call	signal_deliver
	RESTORE	%rdx, %rsi, %rdi
	mov	%rax, %rcx
	xor	%eax, %eax
	jmp	*%rcx
END signal_thunks
