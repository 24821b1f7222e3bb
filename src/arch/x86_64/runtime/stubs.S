/*
 * The code of the stubs (see runtime/hooks/stubs.h). The call puts the stack pointer back to the call's own.
 *
 *    0  int3                      never run: an unwinder looks up the byte before a return address
 *    1  call hook_exit
 *    6  jmp *return_address(%rip)
 *
 * One unwind rule covers them all, so exceptions, cancellation and debuggers need no help.
 */
#include "runtime/hooks/stubs.h"
#include "arch/x86_64/runtime/macros.inc"
#include "arch/x86_64/runtime/offsets.h"

/* libdw cannot branch to a rule's end. */
#define BRANCH_TARGET DW_OP_plus_uconst, 0

	.balign 4096
FUNCTION stub_code
	.cfi_personality 0x1b, stub_personality
	.cfi_def_cfa_offset 0
	/*
	 * The return address is in the stub's data, which the displacement of its jump leads to. But if the stack has
	 * that very address where the stub's was, an unwinder must use that copy (see unwind.c).
	 */
	.cfi_escape DW_CFA_expression, RIP, 26, \
		DW_OP_breg(RIP), 0, DW_OP_const1s, 0xf0, DW_OP_and, DW_OP_dup, DW_OP_plus_uconst, 8, \
		DW_OP_deref_size, 4, DW_OP_plus, DW_OP_plus_uconst, 12, \
		DW_OP_dup, DW_OP_deref, DW_OP_breg(RSP), MINUS_8, DW_OP_deref, DW_OP_ne, DW_OP_bra, 2, 0, \
		DW_OP_breg(RSP), MINUS_8, BRANCH_TARGET

	.set .Ldata, 0
.rept STUB_COUNT
	int3
	.byte 0xe8	/* call. As an instruction, its relocations come out of order, which takes "ld -r" minutes */
	.long hook_exit - . - 4
	jmp *stub_table + .Ldata + STUB_RETURN(%rip)
	.long 0xcccccccc
	.set .Ldata, .Ldata + STUB_CODE_BYTES
.endr
END stub_code
