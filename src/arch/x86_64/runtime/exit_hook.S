/*
 * The hook that takes the place of a function's `ret`, and that a stub calls (see hooks.inc). Either way, it starts
 * with the call's entry stack pointer, and its own `ret` is the last instruction.
 */
#include "arch/x86_64/runtime/hooks.inc"

#define EXIT_RETURN 48
/* Within the four bytes that start at a frame's flags. */
#define WORD_UNTIMED (INFERENCE_UNTIMED << (8 * (FRAME_INFERENCE - FRAME_FLAGS)))
#define WORD_INFERENCE ((0xff - INFERENCE_UNTIMED) << (8 * (FRAME_INFERENCE - FRAME_FLAGS)))

.macro LEAVE_HOOK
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

/*
 * Records the exit of the frame at %r8. That was found outside the sequence, but a signal handler that has changed
 * the shadow stack since has also ended the run.
 */
.macro RECORD_THE_EXIT name, reads_clock, may_be_timed
	BEGIN_SEQUENCE \name, .Labort
	mov FRAME_ENTERED(%r8), %rax
	cmp THREAD(RUN_START), %rax
	jb .Lslow
	CHECK_RUN RECORD_EXIT_BYTES, .Lslow
	INJECT "fast:\name\():run_checked"
	TAKE_TIME \reads_clock, .Lslow
	INJECT "fast:\name\():clock_read"
.if \may_be_timed
	testb $FLAG_TIMED, FRAME_FLAGS(%r8)
	jz \name\()_quick
	mov %rax, %rdx
	sub FRAME_ENTERED(%r8), %rdx
	cmp runtime + RUNTIME_QUICK_TICKS(%rip), %rdx
	jae .Lslow
\name\()_quick:
.endif
	STORE_HEAD RECORD_EXIT, RECORD_EXIT_BYTES, \reads_clock
	COMMIT \name
.endm

	.balign 64
FUNCTION hook_exit
	SAVE %rax, %rdx, %rcx, %rsi, %rdi, %r8
	FIND_STATE .Lslow
	FIND_OWN_FRAME .Lno_top_frame, .Lother_frame
	mov EXIT_RETURN(%rsp), %eax
	cmp FINGERPRINT(%rdx), %eax
	jne .Lmaybe_stub
.Lfound:
	mov FRAME_FLAGS(%r8), %eax
	cmp $WORD_UNTIMED, %eax
	jne .Lnot_untimed
	RECORD_THE_EXIT .Lexit_untimed, 0, 0
	POP_FRAME
	LEAVE_HOOK

.Lnot_untimed:
	test %eax, %eax
	jnz .Lspecial_frame
	RECORD_THE_EXIT .Lexit, 1, 0
.Lpop:
	INJECT "fast:.Lexit:before_pop"
	POP_FRAME
	INJECT "fast:.Lexit:popped"
.Ldone:
	LEAVE_HOOK

.Lmaybe_stub:
	mov EXIT_RETURN(%rsp), %rax
	LOOK_BEHIND_STUB .Lslow
	cmp FINGERPRINT(%rdx), %eax
	je .Lfound
	jmp .Lslow

	/* A call that was filtered out, or that began before its function was patched, has no frame. */
.Lno_top_frame:
	inc %edx
	jnz .Lslow
	lea EXIT_RETURN(%rsp), %rax
	CHECK_STACK .Lslow
	jmp 1f
.Lother_frame:
	CHECK_NESTED 0, .Lslow
1:	mov EXIT_RETURN(%rsp), %rax
	LOOK_BEHIND_STUB .Ldone
	jmp .Lslow

.Lspecial_frame:
	test $0xff - FLAG_UNANNOUNCED - FLAG_TIMED + WORD_INFERENCE, %eax
	jnz .Lslow
	test $FLAG_UNANNOUNCED, %eax
	jnz .Lunannounced
	test $WORD_UNTIMED, %eax
	jnz .Luntimed_in_chain
	RECORD_THE_EXIT .Lexit_special, 1, 1
	/* The calls of a tail chain end together, so only the first that is timed reads the clock. */
1:	cmpb $0, FRAME_TAIL_CALLS(%r8)
	je .Lpop
	POP_FRAME
	FIND_OWN_FRAME .Lslow, .Lslow
	testl $0xff - FLAG_TIMED + WORD_INFERENCE, FRAME_FLAGS(%r8)
	jnz .Lslow
	RECORD_THE_EXIT .Lexit_chain, 0, 1
	jmp 1b

.Luntimed_in_chain:
	RECORD_THE_EXIT .Lexit_untimed_chain, 0, 0
	POP_FRAME
	FIND_OWN_FRAME .Lslow, .Lslow
	jmp .Lfound

	/* With tracing_thresh, a quick call only pops its frame. */
.Lunannounced:
	INJECT "fast:.Lthreshold:frame_found"
	READ_CHECKED_CLOCK .Lslow
	INJECT "fast:.Lthreshold:clock_read"
	sub runtime + RUNTIME_QUICK_TICKS(%rip), %rax
	jb .Lslow
	mov %rax, %rsi
1:	cmp FRAME_ENTERED(%r8), %rsi
	jae .Lslow
	cmpb $0, FRAME_TAIL_CALLS(%r8)
	je .Lpop
	POP_FRAME
	INJECT "fast:.Lthreshold:tail_call_popped"
	FIND_OWN_FRAME .Lslow, .Lslow
	testl $FLAG_HANDLER + FLAG_PROBED + WORD_INFERENCE, FRAME_FLAGS(%r8)
	jz 1b
	jmp .Lslow

	ABORT_HANDLER .Labort
.Lslow:
	CHECK_TLS .Ldone
	lea EXIT_RETURN(%rsp), %rax
	SAVE %r9, %r10, %r11, %rax
	mov %rsp, %rdi
	CALL_ALIGNED graph_return, EXIT_RETURN + 8 + 32
	RESTORE %rax, %r11, %r10, %r9
	jmp .Ldone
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
