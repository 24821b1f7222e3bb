/* What the fast paths that append a record share. They keep the offset of this_thread in %rdi. */
#include "runtime/x86_64/macros.inc"
#include "runtime/x86_64/offsets.h"
#include "trail/record.h"
#include "trail/ring.h"

#define THREAD(member) %fs:THREAD_##member(%rdi)

/* Starts a restartable sequence, which ends at the label \name\()_end. Leaves %rsi as the offset of the rseq area. */
.macro BEGIN_SEQUENCE name, abort
	.pushsection .data.rel.ro, "aw"
	.balign 32
\name\()_descriptor:
	.long 0, 0
	.quad \name\()_start, \name\()_end - \name\()_start, \abort
	.popsection
	mov runtime + RUNTIME_RSEQ_OFFSET(%rip), %rsi
	lea \name\()_descriptor(%rip), %rdx
	mov %rdx, %fs:RSEQ_SEQUENCE(%rsi)
\name\()_start:
.endm

.macro ABORT_HANDLER label
	.byte 0x0f, 0xb9, 0x3d	/* the signature is the operand of an ud1 */
	.long RSEQ_SIGNATURE
\label:
.endm

/* Leaves the time in %rax. Clobbers %rdx. */
.macro READ_CLOCK
	rdtsc
	shl $32, %rdx
	or %rdx, %rax
.endm

.macro READ_CLOCK_WITHIN_RUN slow
	READ_CLOCK
	cmp THREAD(RUN_DEADLINE), %rax
	jae \slow
	cmp THREAD(LAST_TIME), %rax	/* C holds time still while the clock is behind */
	jb \slow
.endm

.macro COMMIT name
	mov %rsi, CURSOR_COMMIT(%rcx)
\name\()_end:
	mov %rsi, THREAD(EXPECTED)
.endm
