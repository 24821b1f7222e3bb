/*
 * The hooks. Each preserves every register but the flags, since callers may keep values in any of them
 * (-fipa-ra), and works on a stack of any alignment.
 *
 * A fast path handles one case: the thread's run goes on, on the same CPU, with room in the sub-buffer, and
 * its shadow stack is in order. On anything else it changes nothing and calls C, which handles every case.
 * The conditions are those of runtime/hooks/graph.c and runtime/hooks/writer.c.
 *
 * Loads come first and stores last. Where speculative store bypass is off, as in many sandboxes and guests, a
 * load waits for the address of every earlier store, and the two chains of pointers would run in series.
 */
#include "runtime/hooks/graph.h"
#include "runtime/hooks/stubs.h"
#include "arch/x86_64/runtime/appending.inc"
#include "shm/shadow_stack.h"

	.section .rodata
	.balign 8
/* What a record adds to the commit word. */
.irp bytes, RECORD_EXIT_BYTES, RECORD_ENTRY_BYTES, RECORD_WIDE_BYTES
.Lstep_\bytes:
	.quad (1 << COMMIT_RECORDS_SHIFT) + \bytes
.endr
	.text

/* Leaves %rdi as the thread's state, and %r9 as its shadow stack. */
.macro FIND_THREAD slow
	FIND_STATE \slow
	mov THREAD(SHADOW), %r9
.endm

/* Leaves %r8 as the frame at the thread's depth, less \back, and %edx as zero if that is the first. */
.macro FIND_FRAME back, slow
	mov SHADOW_STACK_DEPTH(%r9), %edx
.if \back
	dec %edx
.endif
	cmp THREAD(FAST_DEPTH), %edx
	jae \slow
	lea (%rdx, %rdx, 2), %edx
	lea SHADOW_STACK_FIRST_FRAME(%r9, %rdx, 8), %r8
.endm

/* Checks that the run goes on and has room. Leaves %rcx as the ring mapping and %rsi as the next commit word. */
.macro CHECK_RUN bytes, slow
	mov THREAD(RING_MAPPING), %rcx
	mov %fs:RSEQ_CPU_ID(%rsi), %edx
	cmp RING_MAPPING_CPU(%rcx), %edx
	jne \slow
	mov RING_MAPPING_CURSOR(%rcx), %rdx
	mov CURSOR_COMMIT(%rdx), %rsi
	add CURSOR_CLOSED(%rdx), %rsi
	cmp THREAD(EXPECTED), %rsi
	jne \slow
	add .Lstep_\bytes(%rip), %rsi
	test %esi, RING_MAPPING_ROOM_MASK(%rcx)
	jz \slow
.endm

/* Leaves %rdx as the record's end, and %rcx as the cursor. */
.macro FIND_RECORD
	mov %esi, %edx
	add RING_MAPPING_BUFFER(%rcx), %rdx
	mov RING_MAPPING_CURSOR(%rcx), %rcx
.endm

.macro STORE_HEAD kind, bytes
	mov %rax, THREAD(LAST_TIME)
	lea \kind(, %rax, 1 << RECORD_KIND_BITS), %eax
	mov %eax, -\bytes(%rdx)
.endm

/* Calls C, saving the registers that the fast paths leave alone. */
.macro CALL_SLOW_PATH target, size
	SAVE %r10, %r11
	CALL_ALIGNED \target, \size + 16
	RESTORE %r11, %r10
.endm

/*
 * An entry hook starts with %rax pointing at its struct site, and the program's %rax pushed. Where to go on
 * is kept in the red zone, which signals spare.
 */
#define ENTRY_TARGET -8
#define ENTRY_SITE 56
#define ENTRY_RETURN 72
#define ENTRY_BYTES 80

.macro ENTRY_HOOK name
FUNCTION \name
	.cfi_def_cfa_offset 16
	SAVE %rax, %rdx, %rcx, %rsi, %rdi, %r8, %r9, %r10
.endm

/* Goes on at the target. For a stub, \drop is 8, to pop the return address. */
.macro LEAVE_ENTRY_HOOK drop
	.cfi_remember_state
	RESTORE %r10, %r9, %r8, %rdi, %rsi, %rcx, %rdx
	mov 8(%rsp), %rax
	add $16 + \drop, %rsp
	.cfi_def_cfa_offset 8 - \drop
	jmp *ENTRY_TARGET - ENTRY_RETURN - \drop(%rsp)
	.cfi_restore_state
.endm

/* For an outermost call, which has no frame to be compared with. Changes %rcx. */
.macro CHECK_STACK
	lea ENTRY_RETURN(%rsp), %rcx
	sub THREAD(FAST_START), %rcx
	cmp THREAD(FAST_BYTES), %rcx
	jae entry_slow
.endm

/* Makes the stub for this site and return address the target. FIND_STUB_BRANCHES must follow. */
.macro FIND_STUB name
	mov ENTRY_RETURN(%rsp), %rdx
	mov SITE_KEY(%rax), %rdi
	lea (%rdx, %rdi), %esi
	imul $STUB_HASH_MIX, %esi, %esi
	shr $32 - STUB_BUCKET_BITS, %esi
	lea stub_table(%rip), %rcx
	mov STUB_BUCKETS(%rcx, %rsi, 4), %esi
\name\()_try_stub:
	cmp STUB_RETURN(%rcx, %rsi, 2), %rdx
	jne \name\()_next_stub
	cmp STUB_KEY(%rcx, %rsi, 2), %rdi
	jne \name\()_next_stub
	lea stub_code(%rip), %rdx
	add %rsi, %rdx
	mov %rdx, ENTRY_TARGET(%rsp)
.endm

/* Falls through on a tail call, whose return address is a stub already. Its target is the body. */
.macro FIND_STUB_BRANCHES name
\name\()_next_stub:
	mov STUB_NEXT(%rcx, %rsi, 2), %esi
	test %esi, %esi
	jnz \name\()_try_stub
	lea stub_code(%rip), %rcx
	sub %rcx, %rdx
	cmp $STUB_COUNT * STUB_CODE_BYTES, %rdx
	jae entry_maybe_filtered
	mov SITE_BODY(%rax), %rdx
	mov %rdx, ENTRY_TARGET(%rsp)
.endm

/*
 * Pushes a frame, records the entry unless \flags says otherwise, and leaves. \place says where the call must
 * be: nested in the top frame, outermost, or the tail call of the top frame. Even without a record, the
 * sequence keeps signal handlers from meeting half a frame.
 */
.macro OPEN_CALL name, place, flags, elsewhere
	FIND_THREAD entry_slow
	mov $-1, %r8
	BEGIN_SEQUENCE \name, entry_abort
	FIND_FRAME 0, entry_maybe_filtered
	mov SITE_FUNCTION(%rax), %r10
	lea ENTRY_RETURN(%rsp), %rcx
	sub FRAME_STACK_POINTER - FRAME_BYTES(%r8), %rcx
.ifc \place, nested
	cmp THREAD(FAST_REACH), %rcx
	jb \elsewhere
.endif
.ifc \place, tail
	jnz \elsewhere
	/* With the byte after it, so that a frame with any inference counts as a chain that is full. */
	movzwl FRAME_TAIL_CALLS - FRAME_BYTES(%r8), %ecx
	cmp $TAIL_CHAIN_MAX, %ecx
	jae \elsewhere
	inc %ecx
	shl $48, %rcx
	or %rcx, %r10
.endif
.ifc \place, outermost
	test %edx, %edx
	jnz \elsewhere
	CHECK_STACK
	testb $SITE_ONLY_NESTED, SITE_CHOICE(%rax)
	jnz entry_to_body
.endif

.if \flags
	bts $32, %r10	/* FLAG_UNANNOUNCED */
	READ_CHECKED_CLOCK entry_slow
	INJECT "fast:\name\():clock_read"
	mov %rax, FRAME_ENTERED(%r8)
.else
	CHECK_RUN RECORD_ENTRY_BYTES, entry_slow
	INJECT "fast:\name\():run_checked"
	READ_CLOCK_WITHIN_RUN entry_slow
	INJECT "fast:\name\():clock_read"
	FIND_RECORD
	mov %rax, FRAME_ENTERED(%r8)
	STORE_HEAD RECORD_ENTRY, RECORD_ENTRY_BYTES
	INJECT "fast:\name\():head_stored"
	mov %r10d, -4(%rdx)
.endif
	lea ENTRY_RETURN(%rsp), %rax
	mov %rax, FRAME_STACK_POINTER(%r8)
	mov %r10, FRAME_FUNCTION(%r8)
	INJECT "fast:\name\():frame_filled"
	incl SHADOW_STACK_DEPTH(%r9)
.if \flags
\name\()_end:
	INJECT "fast:\name\():frame_pushed"
.else
	COMMIT \name
.endif

.ifc \place, tail
	LEAVE_ENTRY_HOOK 0
.else
	LEAVE_ENTRY_HOOK 8
.endif
.endm

.macro GRAPH_HOOK name, flags
	.balign 64
ENTRY_HOOK \name
	FIND_STUB .L\name
	OPEN_CALL .L\name\()_nested, nested, \flags, .L\name\()_not_nested
	FIND_STUB_BRANCHES .L\name
	OPEN_CALL .L\name\()_tail, tail, \flags, entry_slow
.L\name\()_not_nested:
	OPEN_CALL .L\name\()_outermost, outermost, \flags, entry_slow
END \name
.endm

GRAPH_HOOK hook_graph, 0
GRAPH_HOOK hook_threshold, FLAG_UNANNOUNCED

ENTRY_HOOK hook_function
	mov	ENTRY_RETURN(%rsp), %r10
	cmp	runtime + RUNTIME_RESTORER(%rip), %r10
	je	entry_slow
	FIND_THREAD entry_slow
	mov SITE_FUNCTION(%rax), %r8d
	BEGIN_SEQUENCE .Lfunction, .Lfunction_abort
	CHECK_RUN RECORD_WIDE_BYTES, entry_slow
	INJECT "fast:.Lfunction:run_checked"
	READ_CLOCK_WITHIN_RUN entry_slow
	INJECT "fast:.Lfunction:clock_read"
	FIND_RECORD
	STORE_HEAD RECORD_WIDE, RECORD_WIDE_BYTES
	INJECT "fast:.Lfunction:head_stored"
	mov %r8d, -12(%rdx)
	mov %r10, -8(%rdx)
	COMMIT .Lfunction
	jmp entry_to_body

	ABORT_HANDLER .Lfunction_abort
	jmp entry_slow
END hook_function

FUNCTION hook_counting
	.cfi_def_cfa_offset 16
	incl SITE_CALLS(%rax)
	jmp *SITE_COUNTED_HOOK(%rax)
END hook_counting

FUNCTION hook_nothing
	.cfi_def_cfa_offset 16
	mov SITE_BODY(%rax), %rax
	mov %rax, -8(%rsp)
	RESTORE %rax
	jmp *-16(%rsp)
END hook_nothing

/* The hook with no fast path. The others end here too. */
ENTRY_HOOK hook_general
entry_slow:
	CHECK_TLS entry_to_body
	mov ENTRY_SITE(%rsp), %rdi
	lea ENTRY_RETURN(%rsp), %rsi
	/* A probe finds every register here (see arch_entry_register). */
	SAVE %r11, %rbx, %rbp, %r12, %r13, %r14, %r15
	CALL_ALIGNED function_enter, ENTRY_BYTES + 56
	add $48, %rsp
	.cfi_adjust_cfa_offset -48
	RESTORE %r11
	test %rax, %rax
	jz entry_to_body
	mov %rax, ENTRY_TARGET(%rsp)
	LEAVE_ENTRY_HOOK 8

	/* With set_graph_function or max_graph_depth, most calls end here. */
entry_maybe_filtered:
	FIND_THREAD entry_slow
	cmpl $0, SITE_FRAME_FLAGS(%rax)
	jne entry_slow
	mov SHADOW_STACK_DEPTH(%r9), %edx
	test %edx, %edx
	jnz 1f
	CHECK_STACK
	testb $SITE_ONLY_NESTED, SITE_CHOICE(%rax)
	jz entry_slow
	jmp entry_to_body
1:	cmp THREAD(FAST_DEPTH), %edx
	jne entry_slow
	cmp $SHADOW_STACK_FRAMES, %edx
	jae entry_slow
	/* The limit holds only while the top frame is still open. */
	lea (%rdx, %rdx, 2), %edx
	lea ENTRY_RETURN(%rsp), %rsi
	sub SHADOW_STACK_FIRST_FRAME - FRAME_BYTES + FRAME_STACK_POINTER(%r9, %rdx, 8), %rsi
	cmp THREAD(FAST_REACH), %rsi
	jb entry_slow
entry_to_body:
	mov ENTRY_SITE(%rsp), %rax
	mov SITE_BODY(%rax), %rax
	mov %rax, ENTRY_TARGET(%rsp)
	LEAVE_ENTRY_HOOK 0

	/* Takes back the frame at %r8, if it was pushed. */
	ABORT_HANDLER entry_abort
	mov SHADOW_STACK_DEPTH(%r9), %edx
	lea (%rdx, %rdx, 2), %rdx
	lea SHADOW_STACK_FIRST_FRAME - FRAME_BYTES(%r9, %rdx, 8), %rdx
	cmp %rdx, %r8
	jne entry_slow
	decl SHADOW_STACK_DEPTH(%r9)
	jmp entry_slow
END hook_general

/*
 * A stub jumps here once the function has returned, with the offset of its data where the return address was.
 */
#define EXIT_FUNCTION 0
#define EXIT_RETURN 64
#define EXIT_BYTES 72
/* Within the four bytes that start at a frame's flags. */
#define INFERENCE_MASK (7 << 8 * (FRAME_INFERENCE - FRAME_FLAGS))

/* Leaves %r8 as the top frame, which must be that of the returning call. */
.macro BEGIN_EXIT name
	BEGIN_SEQUENCE \name, .Lexit_abort
	FIND_FRAME 1, .Lexit_slow
	lea EXIT_RETURN(%rsp), %rcx
	cmp FRAME_STACK_POINTER(%r8), %rcx
	jne .Lexit_slow
.endm

/* The calls of a tail chain end together, so only the first of them reads the clock. */
.macro RECORD_THE_EXIT name, reads_clock, may_be_timed
	INJECT "fast:\name\():frame_found"
	mov FRAME_ENTERED(%r8), %rax
	cmp THREAD(RUN_START), %rax
	jb .Lexit_slow
	CHECK_RUN RECORD_EXIT_BYTES, .Lexit_slow
	INJECT "fast:\name\():run_checked"
.if \reads_clock
	READ_CLOCK_WITHIN_RUN .Lexit_slow
.else
	mov THREAD(LAST_TIME), %rax
.endif
	INJECT "fast:\name\():clock_read"
.if \may_be_timed
	testb $FLAG_TIMED, FRAME_FLAGS(%r8)
	jz \name\()_quick
	mov %rax, %rdx
	sub FRAME_ENTERED(%r8), %rdx
	cmp runtime + RUNTIME_QUICK_TICKS(%rip), %rdx
	jae .Lexit_slow
\name\()_quick:
.endif
	FIND_RECORD
	STORE_HEAD RECORD_EXIT, RECORD_EXIT_BYTES
	COMMIT \name
.endm

	.balign 64
FUNCTION hook_exit
	/* Until it is back on the stack, the return address is found as this code finds it: through the first lea. */
	.cfi_escape DW_CFA_expression, RIP, 17, \
		DW_OP_lit(8), DW_OP_minus, DW_OP_deref, \
		DW_OP_breg(RIP), 0, DW_OP_const1s, 0xc0, DW_OP_and, DW_OP_dup, DW_OP_plus_uconst, 4, \
		DW_OP_deref_size, 4, DW_OP_plus, DW_OP_plus, DW_OP_plus_uconst, 8 + STUB_RETURN
	SAVE %rax
	lea stub_table(%rip), %rax
	add 8(%rsp), %rax
	SAVE %rdx
	mov STUB_RETURN(%rax), %rdx
	mov %rdx, 16(%rsp)
	.cfi_offset %rip, -8
	mov STUB_FUNCTION(%rax), %eax
	SAVE %rcx, %rsi, %rdi, %r8, %r9, %rax
	FIND_THREAD .Lexit_slow
	BEGIN_EXIT .Lexit
	cmp FRAME_FUNCTION(%r8), %rax
	jne .Lexit_special_frame
	RECORD_THE_EXIT .Lexit, 1, 0
.Lexit_pop:
	INJECT "fast:.Lexit:before_pop"
	decl SHADOW_STACK_DEPTH(%r9)
	INJECT "fast:.Lexit:popped"
.Lexit_done:
	.cfi_remember_state
	RESTORE %rax, %r9, %r8, %rdi, %rsi, %rcx, %rdx, %rax
	ret
	.cfi_restore_state

.Lexit_special_frame:
	cmpb $0, FRAME_INFERENCE(%r8)
	jne .Lexit_slow
	testb $0xff - FLAG_UNANNOUNCED - FLAG_TIMED, FRAME_FLAGS(%r8)
	jnz .Lexit_slow
	testb $FLAG_UNANNOUNCED, FRAME_FLAGS(%r8)
	jnz .Lexit_unannounced
	BEGIN_EXIT .Lexit_special
	cmpb $0, FRAME_TAIL_CALLS(%r8)
	jne 1f
	cmp FRAME_FUNCTION(%r8), %eax
	jne .Lexit_slow
1:	RECORD_THE_EXIT .Lexit_special, 1, 1
1:	cmpb $0, FRAME_TAIL_CALLS(%r8)
	je .Lexit_pop
	decl SHADOW_STACK_DEPTH(%r9)
	BEGIN_EXIT .Lexit_chain
	testl $0xff - FLAG_TIMED + INFERENCE_MASK, FRAME_FLAGS(%r8)
	jnz .Lexit_slow
	RECORD_THE_EXIT .Lexit_chain, 0, 1
	jmp 1b

	/* With tracing_thresh, a quick call only pops its frame. */
.Lexit_unannounced:
	INJECT "fast:.Lthreshold:frame_found"
	READ_CHECKED_CLOCK .Lexit_slow
	INJECT "fast:.Lthreshold:clock_read"
	sub runtime + RUNTIME_QUICK_TICKS(%rip), %rax
	jb .Lexit_slow
2:	cmp FRAME_ENTERED(%r8), %rax
	jae .Lexit_slow
	cmpb $0, FRAME_TAIL_CALLS(%r8)
	je .Lexit_pop
	decl SHADOW_STACK_DEPTH(%r9)
	INJECT "fast:.Lthreshold:tail_call_popped"
	FIND_FRAME 1, .Lexit_slow
	testl $FLAG_HANDLER + FLAG_PROBED + INFERENCE_MASK, FRAME_FLAGS(%r8)
	jnz .Lexit_slow
	lea EXIT_RETURN(%rsp), %rcx
	cmp FRAME_STACK_POINTER(%r8), %rcx
	je 2b
	jmp .Lexit_slow

	ABORT_HANDLER .Lexit_abort
.Lexit_slow:
	CHECK_TLS .Lexit_done
	mov EXIT_FUNCTION(%rsp), %edi
	lea EXIT_RETURN(%rsp), %rsi
	CALL_SLOW_PATH graph_return, EXIT_BYTES
	jmp .Lexit_done
END hook_exit
