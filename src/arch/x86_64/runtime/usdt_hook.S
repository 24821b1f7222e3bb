/* The hook of a USDT site. It runs in the middle of a function, so it preserves the flags too. */
#include "arch/arch.h"
#include "arch/x86_64/runtime/appending.inc"

/* The registers in DWARF's order, and then the flags and the return address. */
#define SAVED(number) (8 * (number))(%rsp)
#define SAVED_FLAGS SAVED(DWARF_REGISTERS)
#define RETURN_ADDRESS SAVED(DWARF_REGISTERS + 1)
#define USDT_FRAME_BYTES (8 * (DWARF_REGISTERS + 2))

FUNCTION hook_usdt
	lea -16(%rsp), %rsp
	.cfi_adjust_cfa_offset 16
	SAVE %r15, %r14, %r13, %r12, %r11, %r10, %r9, %r8, %rsp, %rbp, %rdi, %rsi, %rbx, %rcx, %rdx, %rax
	lahf
	seto %al
	mov %rax, SAVED_FLAGS
	lea USDT_FRAME_BYTES + RED_ZONE_BYTES(%rsp), %rax
	mov %rax, SAVED(DWARF_STACK_POINTER)
	CHECK_TLS 1f

	/* The operand of the trampoline's call leads to the slot. */
	mov RETURN_ADDRESS, %rax
	movslq -4(%rax), %rdi
	add %rax, %rdi
	mov %rsp, %rsi
	CALL_ALIGNED usdt_fire, USDT_FRAME_BYTES

1:	mov SAVED_FLAGS, %rax
	add $0x7f, %al	/* which overflows if that is 1 */
	sahf
	mov SAVED(0), %rax
	mov SAVED(1), %rdx
	mov SAVED(2), %rcx
	mov SAVED(4), %rsi
	mov SAVED(5), %rdi
.irp number, 8, 9, 10, 11
	mov SAVED(\number), %r\number
.endr
	lea USDT_FRAME_BYTES - 8(%rsp), %rsp
	.cfi_def_cfa_offset 8
	ret
END hook_usdt
