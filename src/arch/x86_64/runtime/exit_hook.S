/*
 * The hook that takes the place of a function's `ret`, and that a stub calls (see hooks.inc). Either way, it starts
 * with the call's entry stack pointer, and its own `ret` is the last instruction.
 */
#include "arch/x86_64/runtime/hooks.inc"

#define PROGRAM_RAX 40(%rsp)
#define EXIT_RETURN 48
/* Within the four bytes that start at a frame's flags. */
#define WORD_UNTIMED (INFERENCE_UNTIMED << (8 * (FRAME_INFERENCE - FRAME_FLAGS)))
#define WORD_RESULT (RESULT_MASK << (8 * (FRAME_INFERENCE - FRAME_FLAGS)))
#define WORD_INFERENCE ((0xff - INFERENCE_UNTIMED - RESULT_MASK) << (8 * (FRAME_INFERENCE - FRAME_FLAGS)))
/* A record of values with one register. */
#define RESULT_BYTES 16

.macro LEAVE_HOOK
	LEAVE_LANE
	.cfi_remember_state
	RESTORE %r8, %rdi, %rsi, %rcx, %rdx, %rax
	ret
	.cfi_restore_state
.endm

/* Leaves %r8 as the top frame, which must have this stack pointer, and %rdx as its index. */
.macro FIND_OWN_FRAME none, other
	FIND_FRAME 1, \none
	lea EXIT_RETURN(%rsp), %rax
	cmp FRAME_STACK_POINTER(%r8), %rax
	jne \other
.endm

.macro POP_FRAME
	mov THREAD(SHADOW), %rax
	decl SHADOW_STACK_DEPTH(%rax)
.endm

/* Goes on from the STORE_HEAD of an exit, and puts the result of the frame at %r8 before it. Clobbers %rax. */
.macro STORE_RESULT name
	add $RECORD_SIZED - RECORD_EXIT, %eax
	mov %eax, -RECORD_EXIT_BYTES - RESULT_BYTES(%rdx)
	movzbl FRAME_INFERENCE(%r8), %eax
	shr $RESULT_SHIFT, %eax
	or $(8 << 16) | SIZED_VALUES | VALUES_OF_RESULT, %eax
	mov %eax, 4 - RECORD_EXIT_BYTES - RESULT_BYTES(%rdx)
	INJECT "fast:\name:type_stored"
	movq %xmm0, %rax
	testb $RESULT_IN_VECTOR, FRAME_INFERENCE(%r8)
	cmovz PROGRAM_RAX, %rax
	testb $RESULT_IS_NARROW, FRAME_INFERENCE(%r8)
	jz 3f
	mov %eax, %eax
3:	mov %rax, 8 - RECORD_EXIT_BYTES - RESULT_BYTES(%rdx)
.endm

/*
 * Records the exit of the frame at %r8. That was found outside the sequence, but a signal handler that has changed
 * the shadow stack since has also ended the run.
 */
.macro RECORD_THE_EXIT lane, name, reads_clock, may_be_timed, result
	READ_EARLY \name, \reads_clock, \lane\()_slow
	BEGIN_SEQUENCE \lane, \name
	mov FRAME_ENTERED(%r8), %rax
	FROM_WRITER cmp, WRITER_RUN_START, %rax
	jb \lane\()_slow
	CHECK_RUN RECORD_EXIT_BYTES, \lane\()_slow, \result
	INJECT "fast:\name:run_checked"
	TAKE_TIME \reads_clock, \lane\()_slow
	INJECT "fast:\name:clock_read"
.if \may_be_timed
	testb $FLAG_TIMED, FRAME_FLAGS(%r8)
	jz \lane\()_\name\()_quick
	mov %rax, %rdx
	sub FRAME_ENTERED(%r8), %rdx
	cmp runtime + RUNTIME_QUICK_TICKS(%rip), %rdx
	jae \lane\()_slow
\lane\()_\name\()_quick:
.endif
	STORE_HEAD \lane, \name, RECORD_EXIT, RECORD_EXIT_BYTES, \reads_clock, \result
.ifnb \result
	STORE_RESULT \name
.endif
	COMMIT \lane, \name
.endm

.macro CLOSE_CALL lane
	FIND_OWN_FRAME \lane\()_no_top_frame, \lane\()_other_frame
	mov EXIT_RETURN(%rsp), %eax
	cmp FINGERPRINT(%rdx), %eax
	jne \lane\()_maybe_stub
\lane\()_found:
	mov FRAME_FLAGS(%r8), %eax
	cmp $WORD_UNTIMED, %eax
	jne \lane\()_not_untimed
	RECORD_THE_EXIT \lane, exit_untimed, 0, 0
	POP_FRAME
	LEAVE_HOOK

\lane\()_not_untimed:
	test %eax, %eax
	jnz \lane\()_special_frame
	RECORD_THE_EXIT \lane, exit, 1, 0
\lane\()_pop:
	INJECT "fast:exit:before_pop"
	POP_FRAME
	INJECT "fast:exit:popped"
\lane\()_done:
	LEAVE_HOOK

\lane\()_maybe_stub:
	mov EXIT_RETURN(%rsp), %rax
	LOOK_BEHIND_STUB \lane\()_slow
	cmp FINGERPRINT(%rdx), %eax
	je \lane\()_found
	jmp \lane\()_slow

	/* A call that was filtered out, or that began before its function was patched, has no frame. */
\lane\()_no_top_frame:
	inc %edx
	jnz \lane\()_slow
	lea EXIT_RETURN(%rsp), %rax
	CHECK_STACK \lane\()_slow
	jmp 1f
\lane\()_other_frame:
	CHECK_NESTED 0, \lane\()_slow
1:	mov EXIT_RETURN(%rsp), %rax
	LOOK_BEHIND_STUB \lane\()_done
	jmp \lane\()_slow

\lane\()_special_frame:
	test $0xff - FLAG_UNANNOUNCED - FLAG_TIMED + WORD_INFERENCE, %eax
	jnz \lane\()_slow
	test $FLAG_UNANNOUNCED, %eax
	jnz \lane\()_unannounced
	test $WORD_RESULT, %eax
	jnz \lane\()_with_result
	test $WORD_UNTIMED, %eax
	jnz \lane\()_untimed_in_chain
	RECORD_THE_EXIT \lane, exit_special, 1, 1
	/* The calls of a tail chain end together, so only the first that is timed reads the clock. */
\lane\()_recorded:
	cmpb $0, FRAME_TAIL_CALLS(%r8)
	je \lane\()_pop
	POP_FRAME
	FIND_OWN_FRAME \lane\()_slow, \lane\()_slow
	testl $0xff - FLAG_TIMED + WORD_INFERENCE + WORD_RESULT, FRAME_FLAGS(%r8)
	jnz \lane\()_found
	RECORD_THE_EXIT \lane, exit_chain, 0, 1
	jmp \lane\()_recorded

\lane\()_with_result:
	test $(RESULT_IN_WORD | RESULT_IN_VECTOR) << (8 * (FRAME_INFERENCE - FRAME_FLAGS)), %eax
	jz \lane\()_slow
	RECORD_THE_EXIT \lane, values_exit, 1, 1, $RESULT_BYTES
	jmp \lane\()_recorded

\lane\()_untimed_in_chain:
	RECORD_THE_EXIT \lane, exit_untimed_chain, 0, 0
	POP_FRAME
	FIND_OWN_FRAME \lane\()_slow, \lane\()_slow
	jmp \lane\()_found

	/* With tracing_thresh, a quick call only pops its frame. */
\lane\()_unannounced:
	INJECT "fast:threshold:frame_found"
	READ_CHECKED_CLOCK \lane\()_slow
	INJECT "fast:threshold:clock_read"
	sub runtime + RUNTIME_QUICK_TICKS(%rip), %rax
	jb \lane\()_slow
	mov %rax, %rsi
1:	cmp FRAME_ENTERED(%r8), %rsi
	jae \lane\()_slow
	cmpb $0, FRAME_TAIL_CALLS(%r8)
	je \lane\()_pop
	POP_FRAME
	INJECT "fast:threshold:tail_call_popped"
	FIND_OWN_FRAME \lane\()_slow, \lane\()_slow
	testl $FLAG_HANDLER + FLAG_PROBED + WORD_INFERENCE, FRAME_FLAGS(%r8)
	jz 1b
	jmp \lane\()_slow

	SEQUENCE_EXITS \lane, .Lslow, .Lslow
.endm

	.balign 64
FUNCTION hook_exit
	SAVE %rax, %rdx, %rcx, %rsi, %rdi, %r8
	FIND_STATE .Lnot_usual
	CLOSE_CALL .Lusual

.Lslow:
	CHECK_TLS .Lusual_done
	lea EXIT_RETURN(%rsp), %rax
	SAVE %r9, %r10, %r11, %rax
	mov %rsp, %rdi
	CALL_ALIGNED graph_return, EXIT_RETURN + 8 + 32
	RESTORE %rax, %r11, %r10, %r9
	jmp .Lusual_done

.Lnot_usual:
	FIND_OTHER_STATE .Lslow
	mov THREAD(CALL_WRITER), %rcx
	TAKE_OTHER_LANE CLOSE_CALL, .Lslow
END hook_exit

FUNCTION hook_lingering_exit
	cmp lingering_calls(%rip), %rsp
	jb 1f
	cmp lingering_calls + 8(%rip), %rsp
	jbe hook_exit
1:	ret
END hook_lingering_exit

FUNCTION hook_return
	ret
END hook_return
