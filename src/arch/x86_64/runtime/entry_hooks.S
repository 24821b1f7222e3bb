/*
 * The hooks that a trampoline calls (see trampoline.c and hooks.inc). An entry hook finds its struct site by the
 * operand of that call, which lies just before its return address, and keeps it in %r10.
 */
#include "arch/x86_64/runtime/hooks.inc"

/* The frame of a hook includes its return address into the trampoline, so that unwinders pass over that. */
#define HOOK_FRAME_BYTES (HOOK_SAVED_BYTES + 16)
/* Where the function's own stack pointer is, at a tail call or a landing pad. */
#define GUARDED_OFFSET (HOOK_SAVED_BYTES + 8 + GUARD_BYTES)

.macro CALLED_HOOK name
FUNCTION \name
	.cfi_def_cfa_offset 16
.endm

.macro SAVE_ALL
	SAVE %rax, %rdx, %rcx, %rsi, %rdi, %r8, %r10
.endm

.macro LEAVE_HOOK
	.cfi_remember_state
	RESTORE %r10, %r8, %rdi, %rsi, %rcx, %rdx, %rax
	ret
	.cfi_restore_state
.endm

/* \saved is how many bytes the hook has pushed. Changes %rax. */
.macro FIND_SITE saved, site
	mov \saved(%rsp), %rax
	movslq -4(%rax), \site
	add %rax, \site
.endm

.macro ENTRY_HOOK name
	.balign 64
CALLED_HOOK \name
	SAVE_ALL
	FIND_SITE HOOK_SAVED_BYTES, %r10
.endm

/* Leaves %rax as the call's entry stack pointer. */
.macro FIND_CALL
	mov SITE_CALL_OFFSET(%r10), %eax
	add %rsp, %rax
.endm

/* As graph_is_tail_call(), for a call at %rax with the top frame's stack pointer. Leaves %eax as its fingerprint. */
.macro CHECK_TAIL_CALL
	mov (%rax), %rax
	cmp -4 + FINGERPRINT(%rdx), %eax
	je 1f
	LOOK_BEHIND_STUB entry_slow
	jmp 2f
1:	mov SITE_FUNCTION(%r10), %eax
	cmp FRAME_FUNCTION - FRAME_BYTES(%r8), %eax
	je entry_slow
	mov -4 + FINGERPRINT(%rdx), %eax
2:
.endm

/*
 * Pushes a frame, records the entry unless the \mode is threshold, and leaves. \place says where the call must be:
 * nested in the top frame, outermost, or the tail call of the top frame. Even without a record, the sequence keeps
 * signal handlers from meeting half a frame.
 */
.macro OPEN_CALL name, mode, place, elsewhere
	xor %r8d, %r8d
	BEGIN_SEQUENCE \name, entry_abort
.ifnc \mode, threshold
	CHECK_RUN RECORD_ENTRY_BYTES, entry_maybe_filtered
	INJECT "fast:\name\():run_checked"
.endif
	FIND_FRAME 0, entry_maybe_filtered
	FIND_CALL
	mov %rax, FRAME_STACK_POINTER(%r8)
.ifc \place, tail
	cmp FRAME_STACK_POINTER - FRAME_BYTES(%r8), %rax
	jne \elsewhere
	CHECK_TAIL_CALL
	mov %eax, FINGERPRINT(%rdx)
	/* With the byte after it, so that a frame with any inference counts as a chain that is full. */
	movzwl FRAME_TAIL_CALLS - FRAME_BYTES(%r8), %edx
	and $~(INFERENCE_UNTIMED << 8), %edx
	cmp $TAIL_CHAIN_MAX, %edx
	jae entry_slow
	inc %edx
	shl $8 * (FRAME_TAIL_CALLS - FRAME_FUNCTION), %rdx
.else
.ifc \place, nested
	CHECK_NESTED -FRAME_BYTES, \elsewhere
.else
	test %edx, %edx
	jnz \elsewhere
	CHECK_STACK entry_slow
	testb $SITE_ONLY_NESTED, SITE_CHOICE(%r10)
	jnz entry_done
.endif
	mov SITE_CALL_OFFSET(%r10), %eax
	mov (%rsp, %rax), %eax
	cmp runtime + RUNTIME_RESTORER(%rip), %eax
	je entry_slow
	mov %eax, FINGERPRINT(%rdx)
.endif

.ifc \mode, untimed
	mov SITE_FUNCTION(%r10), %eax
	or .Luntimed_frame(%rip), %rax
.else
	mov SITE_FUNCTION(%r10), %rax
.endif
.ifc \mode, threshold
	bts $8 * (FRAME_FLAGS - FRAME_FUNCTION), %rax	/* FLAG_UNANNOUNCED */
.endif
.ifc \place, tail
	or %rdx, %rax
.endif
	mov %rax, FRAME_FUNCTION(%r8)

.ifc \mode, threshold
	READ_CHECKED_CLOCK entry_slow
	INJECT "fast:\name\():clock_read"
	mov %rax, FRAME_ENTERED(%r8)
.else
	TAKE_TIME .Lis_\mode\()_timed, entry_slow
	INJECT "fast:\name\():clock_read"
	mov %rax, FRAME_ENTERED(%r8)
	STORE_HEAD RECORD_ENTRY, RECORD_ENTRY_BYTES, .Lis_\mode\()_timed
	INJECT "fast:\name\():head_stored"
	mov SITE_FUNCTION(%r10), %eax
.ifc \mode, untimed
	or $RECORD_UNTIMED, %eax
.endif
	mov %eax, -4(%rdx)
.endif
	INJECT "fast:\name\():frame_filled"
	mov THREAD(SHADOW), %rax
	incl SHADOW_STACK_DEPTH(%rax)
.ifc \mode, threshold
\name\()_end:
	INJECT "fast:\name\():frame_pushed"
.else
	COMMIT \name
.endif

	cmpb $0, SITE_NEEDS_STUB(%r10)
	jne entry_needs_stub
.ifc \place, tail
	jmp entry_needs_no_stub
.else
	LEAVE_HOOK
.endif
.endm

	.set .Lis_timed_timed, 1
	.set .Lis_untimed_timed, 0

.macro OPEN_CALL_ANYWHERE name, mode
	OPEN_CALL \name\()_nested, \mode, nested, \name\()_not_nested
\name\()_not_nested:
	OPEN_CALL \name\()_tail, \mode, tail, \name\()_not_tail
\name\()_not_tail:
	OPEN_CALL \name\()_outermost, \mode, outermost, entry_slow
.endm

	.section .rodata
	.balign 8
.Luntimed_frame:
	.quad INFERENCE_UNTIMED << (8 * (FRAME_INFERENCE - FRAME_FUNCTION))
	.text

ENTRY_HOOK hook_graph
	FIND_STATE entry_slow
.Ltimed:
	OPEN_CALL_ANYWHERE .Lhook_graph, timed
END hook_graph

ENTRY_HOOK hook_untimed
	FIND_STATE entry_slow
	decl THREAD(UNTIMED_LEFT)
	js .Lsample
	OPEN_CALL_ANYWHERE .Lhook_untimed, untimed
.Lsample:
	imul $STUB_HASH_MIX, THREAD(LAST_TIME), %eax
	shr $32 - SAMPLE_GAP_BITS, %eax
	add $1 << SAMPLE_GAP_BITS, %eax
	mov %eax, THREAD(UNTIMED_LEFT)
	/* If this goes on to C, the call is untimed after all. Such calls are too few to bias the sample. */
	jmp .Ltimed
END hook_untimed

ENTRY_HOOK hook_threshold
	FIND_STATE entry_slow
	OPEN_CALL_ANYWHERE .Lhook_threshold, threshold
END hook_threshold

ENTRY_HOOK hook_function
	FIND_CALL
	mov (%rax), %r8
	cmp runtime + RUNTIME_RESTORER(%rip), %r8
	je entry_slow
	FIND_STATE entry_slow
	BEGIN_SEQUENCE .Lfunction, .Lfunction_abort
	CHECK_RUN RECORD_WIDE_BYTES, entry_slow
	INJECT "fast:.Lfunction:run_checked"
	TAKE_TIME 1, entry_slow
	INJECT "fast:.Lfunction:clock_read"
	STORE_HEAD RECORD_WIDE, RECORD_WIDE_BYTES, 1
	INJECT "fast:.Lfunction:head_stored"
	mov SITE_FUNCTION(%r10), %eax
	mov %eax, -12(%rdx)
	mov %r8, -8(%rdx)
	COMMIT .Lfunction
	LEAVE_HOOK

	ABORT_HANDLER .Lfunction_abort
	jmp entry_slow
END hook_function

CALLED_HOOK hook_counted
	SAVE %rax, %rcx, %rdi
	FIND_STATE 1f
	mov THREAD(RING_MAPPING), %rax
	mov RING_MAPPING_CURSOR(%rax), %rax
	cmpq $0, CURSOR_CLOSED(%rax)
	jne 1f
	mov THREAD(CALL_COUNTS), %rdi
	test %rdi, %rdi
	jz 1f
	FIND_SITE 24, %rcx
	movzwl SITE_COUNTER(%rcx), %eax
	incq (%rdi, %rax, 8)
	.cfi_remember_state
	RESTORE %rdi, %rcx, %rax
	ret
	.cfi_restore_state
1:	RESTORE %rdi, %rcx, %rax
	jmp hook_general
END hook_counted

/* Where to go on is kept in the red zone, which signals spare. */
CALLED_HOOK hook_counting
	SAVE %rax, %rcx
	FIND_SITE 16, %rcx
	incl SITE_CALLS(%rcx)
	mov SITE_COUNTED_HOOK(%rcx), %rax
	mov %rax, -8(%rsp)
	RESTORE %rcx, %rax
	jmp *-24(%rsp)
END hook_counting

CALLED_HOOK hook_divert
	SAVE %rax, %rcx
	FIND_SITE 16, %rcx
	mov SITE_DIVERTED_TO(%rcx), %rax
	mov %rax, 16(%rsp)
	RESTORE %rcx, %rax
	ret
END hook_divert

CALLED_HOOK hook_nothing
	ret
END hook_nothing

/* Calls \target with the site and a struct hooked_call for the stack pointer in %rax. A probe finds every register there. */
.macro CALL_WITH_REGISTERS target
	SAVE %r9, %r11, %rbx, %rbp, %r12, %r13, %r14, %r15, %rax
	mov %rsp, %rdi
	mov %r10, %rsi
	CALL_ALIGNED \target, HOOK_FRAME_BYTES + 72
	add $56, %rsp
	.cfi_adjust_cfa_offset -56
	RESTORE %r11, %r9
.endm

/* The hook with no fast path. The others end here too. */
ENTRY_HOOK hook_general
entry_slow:
	CHECK_TLS entry_done
	FIND_CALL
	CALL_WITH_REGISTERS function_enter
	test %rax, %rax
	jz entry_done
	mov %rax, HOOK_SAVED_BYTES(%rsp)
	jmp entry_done

	/* With set_graph_function or max_graph_depth, most calls end here. */
entry_maybe_filtered:
	cmpl $0, SITE_FRAME_FLAGS(%r10)
	jne entry_slow
	FIND_CALL
	mov THREAD(SHADOW), %r8
	mov SHADOW_STACK_DEPTH(%r8), %edx
	test %edx, %edx
	jnz 1f
	CHECK_STACK entry_slow
	testb $SITE_ONLY_NESTED, SITE_CHOICE(%r10)
	jz entry_slow
	jmp entry_done
1:	cmp THREAD(FAST_DEPTH), %edx
	jne entry_slow
	cmp $SHADOW_STACK_FRAMES, %edx
	jae entry_slow
	/* The limit holds only while the top frame is still open. */
	lea (%rdx, %rdx, 2), %edx
	lea SHADOW_STACK_FIRST_FRAME(%r8, %rdx, 8), %r8
	CHECK_NESTED -FRAME_BYTES, entry_slow
entry_done:
	LEAVE_HOOK

	/* The exits of this function end its tail callers too, so a stub that they had can go. */
entry_needs_no_stub:
	FIND_CALL
	mov %rax, %rsi
	mov (%rsi), %rax
	LOOK_BEHIND_STUB entry_done
	mov %rax, (%rsi)
	LEAVE_HOOK

entry_needs_stub:
	FIND_CALL
	cmpb $STUB_IS_FORBIDDEN, SITE_NEEDS_STUB(%r10)
	je entry_must_infer
	/* Puts a stub in place of the return address at %rax, unless one is there. */
put_stub:
	mov (%rax), %rdx
	imul $STUB_HASH_MIX, %edx, %esi
	shr $32 - STUB_BUCKET_BITS, %esi
	lea stub_table(%rip), %rcx
	lea stub_code(%rip), %r8
	mov STUB_BUCKETS(%rcx, %rsi, 4), %esi
1:	cmp STUB_RETURN(%rcx, %rsi), %rdx
	jne 2f
	lea STUB_RETURN_OFFSET(%r8, %rsi), %rdx
	mov %rdx, (%rax)
	LEAVE_HOOK
2:	mov STUB_NEXT(%rcx, %rsi), %esi
	test %esi, %esi
	jnz 1b
	sub %r8, %rdx
	cmp $STUB_COUNT * STUB_CODE_BYTES, %rdx
	jb entry_done
stub_slow:
	xor %r10d, %r10d
entry_must_infer:
	CHECK_TLS entry_done
	CALL_WITH_REGISTERS graph_watch_return
	jmp entry_done

	/* Takes back the frame at %r8, if it was pushed. */
	ABORT_HANDLER entry_abort
	mov THREAD(SHADOW), %rax
	mov SHADOW_STACK_DEPTH(%rax), %edx
	lea (%rdx, %rdx, 2), %rdx
	lea SHADOW_STACK_FIRST_FRAME - FRAME_BYTES(%rax, %rdx, 8), %rdx
	cmp %rdx, %r8
	jne entry_slow
	decl SHADOW_STACK_DEPTH(%rax)
	jmp entry_slow
END hook_general

CALLED_HOOK hook_tail_call
	SAVE_ALL
	FIND_STATE 2f
	FIND_FRAME 1, 1f
	lea GUARDED_OFFSET(%rsp), %rax
	cmp FRAME_STACK_POINTER(%r8), %rax
	je put_stub
	/* The call has no frame. */
	CHECK_NESTED 0, 2f
	jmp entry_done
1:	inc %edx
	jnz 2f
	lea GUARDED_OFFSET(%rsp), %rax
	CHECK_STACK 2f
	jmp entry_done
2:	lea GUARDED_OFFSET(%rsp), %rax
	jmp stub_slow
END hook_tail_call

CALLED_HOOK hook_landing
	SAVE_ALL
	CHECK_TLS entry_done
	lea GUARDED_OFFSET(%rsp), %rax
	CALL_WITH_REGISTERS graph_land
	jmp entry_done
END hook_landing
