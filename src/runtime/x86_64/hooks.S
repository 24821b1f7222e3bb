/*
 * The hooks. Each preserves every register but the flags, since callers may keep values in any of them
 * (-fipa-ra), and works on a stack of any alignment.
 *
 * A fast path handles one case: the thread's run goes on, on the same CPU, with room in the sub-buffer, and
 * its stored stack is in order. On anything else it changes nothing and calls C, which handles every case.
 * The conditions are those of ../graph.c and ../writer.c.
 */
#include "runtime/graph.h"
#include "runtime/stubs.h"
#include "runtime/x86_64/macros.inc"
#include "runtime/x86_64/offsets.h"
#include "trail/record.h"
#include "trail/ring.h"

/* A caller's frame further away than this may be on another stack. */
#define NEAR_BYTES 0x8000

#define THREAD(member) %fs:THREAD_##member(%rdi)

/* Leaves %rdi as the offset of this_thread, %r8 as its slot, and %r9d as its depth. */
.macro FIND_THREAD slow
	mov this_thread@gottpoff(%rip), %rdi
	mov process(%rip), %ecx
	cmp %ecx, THREAD(FAST_STAMP)
	jne \slow
	mov THREAD(SLOT), %r8
	mov SLOT_DEPTH(%r8), %r9d
.endm

/* Starts a restartable sequence, which ends at the label \name\()_end and aborts to \name\()_abort. */
.macro BEGIN_SEQUENCE name
	.pushsection .data.rel.ro, "aw"
	.balign 32
\name\()_descriptor:
	.long 0, 0
	.quad \name\()_start, \name\()_end - \name\()_start, \name\()_abort
	.popsection
	mov THREAD(RSEQ), %rsi
	lea \name\()_descriptor(%rip), %rdx
	mov %rdx, RSEQ_SEQUENCE(%rsi)
\name\()_start:
.endm

.macro ABORT_HANDLER name
	.byte 0x0f, 0xb9, 0x3d	/* the signature is the operand of an ud1 */
	.long RSEQ_SIGNATURE
\name\()_abort:
.endm

/* Checks that the run goes on and has room. Leaves %rcx as the lane and %rsi as the commit word. */
.macro CHECK_RUN bytes, slow
	mov THREAD(LANE), %rcx
	mov RSEQ_CPU_ID(%rsi), %edx
	cmp LANE_CPU(%rcx), %edx
	jne \slow
	mov LANE_GATE(%rcx), %rdx
	mov (%rdx), %edx
	cmp LANE_BANK_NUMBER(%rcx), %edx
	jne \slow
	mov THREAD(EXPECTED), %rsi
	mov LANE_CURSOR(%rcx), %rdx
	cmp (%rdx), %rsi
	jne \slow
	/* This also turns away NO_COMMIT, should a scribble match it. */
	lea \bytes(%rsi), %edx
	xor %esi, %edx
	cmp LANE_SUB_BYTES(%rcx), %edx
	jae \slow
.endm

/* Leaves the time in %rax. Clobbers %rdx. */
.macro READ_CLOCK
	rdtsc
	shl $32, %rdx
	or %rdx, %rax
.endm

.macro READ_CLOCK_WITHIN_RUN slow
	READ_CLOCK
	mov %rax, %rdx
	sub THREAD(RUN_START), %rdx
	shr $RECORD_TIME_BITS, %rdx
	jnz \slow
	mov %rax, THREAD(LAST_TIME)
.endm

/* Stores the record's head, and leaves %rdx as its address. */
.macro STORE_HEAD kind
	mov %esi, %edx
	add LANE_BANK(%rcx), %rdx
	lea \kind(, %rax, 1 << RECORD_KIND_BITS), %eax
	mov %eax, (%rdx)
.endm

/* Leaves %rsi as the next commit word, and %rcx as where it goes. */
.macro ADVANCE bytes
	movabs $(1 << COMMIT_RECORDS_SHIFT) + \bytes, %rax
	add %rax, %rsi
	mov LANE_CURSOR(%rcx), %rcx
.endm

/*
 * An entry hook starts with %rax pointing at its struct site, and the program's %rax pushed. Its frame:
 */
#define ENTRY_TARGET 64	/* where to go on */
#define ENTRY_RAX 72
#define ENTRY_RETURN 80
#define ENTRY_BYTES 88

.macro ENTRY_HOOK name
FUNCTION \name
	.cfi_def_cfa_offset 16
	SAVE %rax, %rdx, %rcx, %rsi, %rdi, %r8, %r9, %r10, %r11
.endm

/* Goes on at the target. For a stub, \pop is 8, to drop the return address. Signals spare the red zone. */
.macro LEAVE_ENTRY_HOOK pop
	.cfi_remember_state
	RESTORE %r11, %r10, %r9, %r8, %rdi, %rsi, %rcx, %rdx
	mov 8(%rsp), %rax
	add $16 + \pop, %rsp
	.cfi_def_cfa_offset 8 - \pop
	jmp *-16 - \pop(%rsp)
	.cfi_restore_state
.endm

/*
 * Decides whether the call is an ordinary one or an ordinary tail call, and finds its target. Leaves %r10 as
 * the new frame and %r11 as its function word. The site stays in ENTRY_TARGET, and the target is in the red
 * zone until the fast path has succeeded.
 */
#define PENDING_TARGET -8(%rsp)

.macro PLAN_CALL name, flags
	FIND_THREAD entry_slow
	cmp THREAD(FAST_DEPTH), %r9d
	jae entry_slow
	lea (%r9, %r9, 2), %rcx
	lea SLOT_FIRST_FRAME(%r8, %rcx, 8), %r10
	mov SITE_FUNCTION(%rax), %r11d
	lea ENTRY_RETURN + 1(%rsp), %rcx
	mov FRAME_STACK_POINTER - FRAME_BYTES(%r10), %rdx
	sub %rcx, %rdx
	cmp $NEAR_BYTES, %rdx
	jae \name\()_not_nested
	cmpw $\flags, FRAME_FLAGS - FRAME_BYTES(%r10)
	jne entry_slow
\name\()_find_stub:
	mov ENTRY_RETURN(%rsp), %rdx
	imul $STUB_HASH_FUNCTION, %r11d, %esi
	add %edx, %esi
	imul $STUB_HASH_MIX, %esi, %esi
	shr $32 - STUB_BUCKET_BITS, %esi
	lea stub_table(%rip), %rcx
	mov STUB_BUCKETS(%rcx, %rsi, 4), %esi
	mov SITE_BODY(%rax), %rax
\name\()_try_stub:
	cmp STUB_BODY(%rcx, %rsi, 2), %rax
	jne \name\()_next_stub
	cmp STUB_RETURN(%rcx, %rsi, 2), %rdx
	jne \name\()_next_stub
	cmp STUB_FUNCTION(%rcx, %rsi, 2), %r11d
	jne \name\()_next_stub
	lea stub_code(%rip), %rax
	add %rsi, %rax
\name\()_planned:
	mov %rax, PENDING_TARGET
.endm

/* The rarer branches of PLAN_CALL. */
.macro PLAN_CALL_BRANCHES name, flags
\name\()_next_stub:
	mov STUB_NEXT(%rcx, %rsi, 2), %esi
	test %esi, %esi
	jnz \name\()_try_stub
	jmp entry_slow

\name\()_not_nested:
	test %r9d, %r9d
	jz \name\()_outermost
	/* A tail call shares the top frame's return slot, which then holds a stub. */
	inc %rdx
	jnz entry_slow
	mov ENTRY_RETURN(%rsp), %rdx
	lea stub_code(%rip), %rcx
	sub %rcx, %rdx
	cmp $STUB_COUNT * STUB_CODE_BYTES, %rdx
	jae entry_slow
	cmpw $\flags, FRAME_FLAGS - FRAME_BYTES(%r10)
	jne entry_slow
	movzwl FRAME_TAIL_CALLS - FRAME_BYTES(%r10), %edx
	cmp $TAIL_CHAIN_MAX, %edx
	jae entry_slow
	inc %edx
	shl $48, %rdx
	or %rdx, %r11
	mov SITE_BODY(%rax), %rax
	jmp \name\()_planned

\name\()_outermost:
	testb $SITE_ONLY_NESTED, SITE_CHOICE(%rax)
	jz \name\()_find_stub
	jmp entry_to_body
.endm

.macro STORE_FRAME
	lea ENTRY_RETURN(%rsp), %rdx
	mov %rdx, FRAME_STACK_POINTER(%r10)
	mov %rax, FRAME_ENTERED(%r10)
	mov %r11, FRAME_FUNCTION(%r10)
.endm

.macro GO_TO_TARGET
	mov PENDING_TARGET, %rax
	mov %rax, ENTRY_TARGET(%rsp)
	shr $48, %r11
	jnz entry_jump
	LEAVE_ENTRY_HOOK 8
.endm

	.balign 64
ENTRY_HOOK hook_graph
	PLAN_CALL .Lgraph, 0
	BEGIN_SEQUENCE .Lgraph
	cmp SLOT_DEPTH(%r8), %r9d	/* a signal handler may have repaired the stack */
	jne entry_slow
	CHECK_RUN RECORD_ENTRY_BYTES, entry_slow
	READ_CLOCK_WITHIN_RUN entry_slow
	STORE_FRAME
	STORE_HEAD RECORD_ENTRY
	mov %r11d, 4(%rdx)
	ADVANCE RECORD_ENTRY_BYTES
	lea 1(%r9), %edx
	mov %edx, SLOT_DEPTH(%r8)
	mov %rsi, (%rcx)
.Lgraph_end:
	mov %rsi, THREAD(EXPECTED)
	GO_TO_TARGET

	PLAN_CALL_BRANCHES .Lgraph, 0

	ABORT_HANDLER .Lgraph
	/* Take back the frame, if it was pushed. */
	cmp SLOT_DEPTH(%r8), %r9d
	jae entry_slow
	mov %r9d, SLOT_DEPTH(%r8)
	jmp entry_slow
END hook_graph

/* With tracing_thresh, an entry only pushes a frame. The sequence keeps signal handlers out meanwhile. */
ENTRY_HOOK hook_threshold
	PLAN_CALL .Lthreshold, FLAG_UNANNOUNCED
	bts $32, %r11	/* FLAG_UNANNOUNCED */
	BEGIN_SEQUENCE .Lthreshold
	cmp SLOT_DEPTH(%r8), %r9d
	jne entry_slow
	READ_CLOCK
	STORE_FRAME
	inc %r9d
	mov %r9d, SLOT_DEPTH(%r8)
.Lthreshold_end:
	GO_TO_TARGET

	PLAN_CALL_BRANCHES .Lthreshold, FLAG_UNANNOUNCED

	ABORT_HANDLER .Lthreshold
	jmp entry_slow
END hook_threshold

ENTRY_HOOK hook_function
	FIND_THREAD entry_slow
	mov SITE_FUNCTION(%rax), %r11d
	mov ENTRY_RETURN(%rsp), %r10
	BEGIN_SEQUENCE .Lfunction
	CHECK_RUN RECORD_WIDE_BYTES, entry_slow
	READ_CLOCK_WITHIN_RUN entry_slow
	STORE_HEAD RECORD_WIDE
	mov %r11d, 4(%rdx)
	mov %r10, 8(%rdx)
	ADVANCE RECORD_WIDE_BYTES
	mov %rsi, (%rcx)
.Lfunction_end:
	mov %rsi, THREAD(EXPECTED)
	jmp entry_to_body

	ABORT_HANDLER .Lfunction
	jmp entry_slow
END hook_function

/* The hook with no fast path. The others end here too. */
ENTRY_HOOK hook_general
entry_slow:
	mov ENTRY_TARGET(%rsp), %rdi
	lea ENTRY_RETURN(%rsp), %rsi
	CALL_ALIGNED *SITE_ENTER(%rdi), ENTRY_BYTES
	test %rax, %rax
	jz entry_to_body
	mov %rax, ENTRY_TARGET(%rsp)
	LEAVE_ENTRY_HOOK 8
entry_to_body:
	mov ENTRY_TARGET(%rsp), %rax
	mov SITE_BODY(%rax), %rax
	mov %rax, ENTRY_TARGET(%rsp)
entry_jump:
	LEAVE_ENTRY_HOOK 0
END hook_general

/*
 * Called by a stub once the function has returned. Its frame:
 */
#define EXIT_STUB 72	/* our own return address, in the stub */
#define EXIT_RETURN 80	/* the return slot */
#define EXIT_BYTES 80

	.balign 64
FUNCTION hook_exit
	SAVE %rax, %rdx, %rcx, %rsi, %rdi, %r8, %r9, %r10, %r11
	mov EXIT_STUB(%rsp), %rax
	lea stub_code + 12(%rip), %rdx
	sub %rdx, %rax
	lea stub_table(%rip), %rcx
	mov STUB_RETURN(%rcx, %rax, 2), %rdx
	mov %rdx, EXIT_RETURN(%rsp)
	mov STUB_FUNCTION(%rcx, %rax, 2), %r11d
.Lexit_next_frame:
	FIND_THREAD .Lexit_slow
	dec %r9d
	cmp THREAD(FAST_DEPTH), %r9d
	jae .Lexit_slow
	lea (%r9, %r9, 2), %rcx
	lea SLOT_FIRST_FRAME(%r8, %rcx, 8), %r10
	lea EXIT_RETURN(%rsp), %rcx
	cmp FRAME_STACK_POINTER(%r10), %rcx
	jne .Lexit_slow
	cmp FRAME_FUNCTION(%r10), %r11
	jne .Lexit_special_frame
.Lexit_record:
	BEGIN_SEQUENCE .Lexit
	CHECK_RUN RECORD_EXIT_BYTES, .Lexit_slow
	mov FRAME_ENTERED(%r10), %rax
	cmp THREAD(RUN_START), %rax
	jb .Lexit_slow
	READ_CLOCK_WITHIN_RUN .Lexit_slow
	STORE_HEAD RECORD_EXIT
	ADVANCE RECORD_EXIT_BYTES
	mov %rsi, (%rcx)
.Lexit_end:
	mov %rsi, THREAD(EXPECTED)
.Lexit_pop:
	cmpw $0, FRAME_TAIL_CALLS(%r10)
	mov %r9d, SLOT_DEPTH(%r8)
	jne .Lexit_next_frame
.Lexit_done:
	.cfi_remember_state
	RESTORE %r11, %r10, %r9, %r8, %rdi, %rsi, %rcx, %rdx, %rax
	ret
	.cfi_restore_state

.Lexit_special_frame:
	cmpw $0, FRAME_TAIL_CALLS(%r10)
	jne 1f
	cmp FRAME_FUNCTION(%r10), %r11d
	jne .Lexit_slow
1:	cmpw $FLAG_UNANNOUNCED, FRAME_FLAGS(%r10)
	jb .Lexit_record
	ja .Lexit_slow
	READ_CLOCK
	sub FRAME_ENTERED(%r10), %rax
	cmp runtime + RUNTIME_THRESH_TICKS(%rip), %rax
	jb .Lexit_pop
	jmp .Lexit_slow

	ABORT_HANDLER .Lexit
.Lexit_slow:
	mov %r11d, %edi
	lea EXIT_RETURN(%rsp), %rsi
	CALL_ALIGNED graph_leave, EXIT_BYTES
	jmp .Lexit_done
END hook_exit
