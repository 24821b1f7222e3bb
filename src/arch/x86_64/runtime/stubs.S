/*
 * The code of the return stubs (see runtime/hooks/stubs.h). The entry hook has popped the return address, so the call
 * leaves the stack exactly as the function expects it.
 *
 *    0  call *body(%rip)
 *    6  push $offset        of its data; hook_exit puts the return address in its place
 *   11  jmp hook_exit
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
	/* The frame's address is the caller's %rsp, which is ours, plus 8 once the offset is pushed. */
	.cfi_escape DW_CFA_def_cfa_expression, 11, \
		DW_OP_breg(RSP), 0, DW_OP_breg(RIP), 0, DW_OP_lit(15), DW_OP_and, DW_OP_lit(11), DW_OP_ge, \
		DW_OP_lit(3), DW_OP_shl, DW_OP_plus
	/*
	 * The return address is in the stub's data, which the displacement of its first call leads to. But during
	 * the call, if the stack no longer holds the stub's address, the true one has been put back there (see unwind.c).
	 */
	.cfi_escape DW_CFA_expression, RIP, 35, \
		DW_OP_breg(RIP), 0, DW_OP_const1s, 0xf0, DW_OP_and, DW_OP_dup, DW_OP_plus_uconst, 2, \
		DW_OP_deref_size, 4, DW_OP_plus, DW_OP_plus_uconst, 6 + STUB_RETURN - STUB_BODY, \
		DW_OP_breg(RIP), 0, DW_OP_lit(15), DW_OP_and, DW_OP_lit(6), DW_OP_ne, DW_OP_bra, 11, 0, \
		DW_OP_breg(RSP), MINUS_8, DW_OP_deref, DW_OP_breg(RIP), 0, DW_OP_eq, DW_OP_bra, 2, 0, \
		DW_OP_breg(RSP), MINUS_8, BRANCH_TARGET

	.set .Ldata, 0
.rept STUB_COUNT
	call *stub_table + .Ldata + STUB_BODY(%rip)
	.byte 0x68	/* push, always with four bytes */
	.long .Ldata
	.byte 0xe9	/* jmp. As an instruction, its relocations come out of order, which takes "ld -r" minutes */
	.long hook_exit - . - 4
	.set .Ldata, .Ldata + STUB_DATA_BYTES
.endr
END stub_code
