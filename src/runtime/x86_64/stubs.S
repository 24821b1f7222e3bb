/*
 * The code of the return stubs (see ../stubs.h). The entry hook has popped the return address, so the call
 * leaves the stack exactly as the function expects it.
 *
 *    0  call *body(%rip)
 *    6  push $offset        of its data; hook_exit puts the return address in its place
 *   11  jmp hook_exit
 *
 * One unwind rule covers them all, so exceptions, cancellation and debuggers need no help.
 */
#include "runtime/stubs.h"
#include "runtime/x86_64/macros.inc"
#include "runtime/x86_64/offsets.h"

	.balign 4096
FUNCTION stub_code
	.cfi_personality 0x1b, graph_unwind
	/* A stub has no frame, but unwinders tell frames apart by this address, so it must be its own. */
	.cfi_def_cfa %rsp, 1
	/* The caller's %rsp is ours, plus 8 once the slot is pushed. */
	.cfi_escape DW_CFA_val_expression, RSP, 11, \
		DW_OP_breg(RSP), 0, DW_OP_breg(RIP), 0, DW_OP_lit(15), DW_OP_and, DW_OP_lit(11), DW_OP_ge, \
		DW_OP_lit(3), DW_OP_shl, DW_OP_plus
	/* The return address is in the stub's data, which the displacement of its first call leads to. */
	.cfi_escape DW_CFA_expression, RIP, 13, \
		DW_OP_breg(RIP), 0, DW_OP_const1s, 0xf0, DW_OP_and, DW_OP_dup, DW_OP_plus_uconst, 2, \
		DW_OP_deref_size, 4, DW_OP_plus, DW_OP_plus_uconst, 6 + STUB_RETURN - STUB_BODY

	.set .Ldata, 0
.rept STUB_COUNT
	call *stub_table + .Ldata + STUB_BODY(%rip)
	.byte 0x68	/* push, always with four bytes */
	.long .Ldata
	jmp hook_exit
	.set .Ldata, .Ldata + STUB_DATA_BYTES
.endr
END stub_code
