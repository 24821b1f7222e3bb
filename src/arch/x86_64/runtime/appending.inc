/* What the fast paths that append a record share. They keep the thread's state in %rdi. */
#include "runtime/core/tls.h"
#include "arch/x86_64/runtime/macros.inc"
#include "arch/x86_64/runtime/offsets.h"
#include "arch/injection.h"
#include "ring/record.h"
#include "ring/ring.h"
#include "clock/steady_clock.h"

#define THREAD(member) THREAD_##member(%rdi)

/* Leaves %rdi as the thread's state, if the thread may take a fast path. Clobbers %ecx. */
.macro FIND_STATE slow
	mov tls@gottpoff(%rip), %rdi
	mov process(%rip), %ecx
	not %ecx
	cmp %ecx, %fs:TLS_FAST_GENERATION(%rdi)
	jne \slow
	mov %fs:TLS_THREAD(%rdi), %rdi
.endm

/* C reaches TLS through the pointer at %fs:0, which is overwritten along with the canary. Clobbers %rdi. */
.macro CHECK_TLS overwritten
	mov tls@gottpoff(%rip), %rdi
	cmpl $TLS_CANARY, %fs:TLS_CANARY_WORD(%rdi)
	jne \overwritten
.endm

/* Starts a restartable sequence, which ends at the label \name\()_end. Leaves %rsi as the offset of the rseq area. */
.macro BEGIN_SEQUENCE name, abort
	.pushsection .data.rel.ro, "aw"
	.balign 32
\name\()_descriptor:
	.long 0, 0
	.quad \name\()_start, \name\()_end - \name\()_start, \abort
	.popsection
	INJECT "fast:\name\():before_sequence"
	mov runtime + RUNTIME_RSEQ_OFFSET(%rip), %rsi
	lea \name\()_descriptor(%rip), %rdx
	mov %rdx, %fs:RSEQ_SEQUENCE(%rsi)
\name\()_start:
	INJECT "fast:\name\():sequence_started"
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
	add runtime + RUNTIME_CLOCK_OFFSET(%rip), %rax	/* beside the shift, so that the time comes no later */
	add %rdx, %rax
.endm

/* As steady_now(), for a path that writes no record, and so has no run whose deadline it could miss. */
.macro READ_CHECKED_CLOCK slow
	READ_CLOCK
	mov %rax, %rdx
	sub runtime + RUNTIME_CLOCK_CHECKED_AT(%rip), %rdx
	shr $STEADY_WINDOW_BITS, %rdx
	jnz \slow
.endm

.macro READ_CLOCK_WITHIN_RUN slow
	READ_CLOCK
	cmp THREAD(RUN_DEADLINE), %rax
	jae \slow
	cmp THREAD(LAST_TIME), %rax	/* C holds time still while the clock is behind */
	jb \slow
.endm

.macro COMMIT name
	INJECT "fast:\name\():before_commit"
	mov %rsi, CURSOR_COMMIT(%rcx)
\name\()_end:
	INJECT "fast:\name\():committed"
	mov %rsi, THREAD(EXPECTED)
	INJECT "fast:\name\():commit_remembered"
.endm
