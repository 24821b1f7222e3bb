/* The fast paths of the entry hooks (entry_hooks.S), as macros for any lane. They find the struct site in %r10. */
#include "arch/x86_64/runtime/values.inc"

.macro LEAVE_HOOK
	.cfi_remember_state
	RESTORE %r10, %r8, %rdi, %rsi, %rcx, %rdx, %rax
	ret
	.cfi_restore_state
.endm

/* Leaves %rax as the call's entry stack pointer. */
.macro FIND_CALL
	mov SITE_CALL_OFFSET(%r10), %eax
	add %rsp, %rax
.endm

/* As graph_is_tail_call(), for a call at %rax with the top frame's stack pointer. Leaves %eax as its fingerprint. */
.macro CHECK_TAIL_CALL slow
	mov (%rax), %rax
	cmp -4 + FINGERPRINT(%rdx), %eax
	je 1f
	LOOK_BEHIND_STUB \slow
	jmp 2f
1:	mov SITE_FUNCTION(%r10), %eax
	cmp FRAME_FUNCTION - FRAME_BYTES(%r8), %eax
	je \slow
	mov -4 + FINGERPRINT(%rdx), %eax
2:
.endm

/*
 * Pushes a frame, records the entry unless the \mode is threshold, and leaves. \place says where the call must be:
 * nested in the top frame, outermost, or the tail call of the top frame. Even without a record, the sequence keeps
 * signal handlers from meeting half a frame. \values is VALUE_BYTES if the site has a plan, and blank if not.
 */
.macro OPEN_CALL lane, name, mode, place, elsewhere, values
	xor %r8d, %r8d
	BEGIN_SEQUENCE \lane, \name
.ifnc \mode, threshold
	CHECK_RUN RECORD_ENTRY_BYTES, \lane\()_maybe_filtered, \values
	INJECT "fast:\name:run_checked"
.endif
	FIND_FRAME 0, \lane\()_maybe_filtered
	FIND_CALL
	mov %rax, FRAME_STACK_POINTER(%r8)
.ifc \place, tail
	cmp FRAME_STACK_POINTER - FRAME_BYTES(%r8), %rax
	jne \elsewhere
	CHECK_TAIL_CALL \lane\()_slow
	mov %eax, FINGERPRINT(%rdx)
	/* With the byte after it, so that a frame with any inference counts as a chain that is full. */
	movzwl FRAME_TAIL_CALLS - FRAME_BYTES(%r8), %edx
	and $~((INFERENCE_UNTIMED + RESULT_MASK) << 8), %edx
	cmp $TAIL_CHAIN_MAX, %edx
	jae \lane\()_slow
	inc %edx
	shl $8 * (FRAME_TAIL_CALLS - FRAME_FUNCTION), %rdx
.else
.ifc \place, nested
	CHECK_NESTED -FRAME_BYTES, \elsewhere
.else
	test %edx, %edx
	jnz \elsewhere
	CHECK_STACK \lane\()_slow
	testb $SITE_ONLY_NESTED, SITE_CHOICE(%r10)
	jnz \lane\()_done
.endif
	mov SITE_CALL_OFFSET(%r10), %eax
	mov (%rsp, %rax), %eax
	cmp runtime + RUNTIME_RESTORER(%rip), %eax
	je \lane\()_slow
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
.ifnb \values
	or FRAME_BITS, %rax
.endif
	mov %rax, FRAME_FUNCTION(%r8)

.ifc \mode, threshold
.if .Lis_posix
	mov EARLY_TIME, %rax
.else
	READ_CHECKED_CLOCK \lane\()_slow
.endif
	INJECT "fast:\name:clock_read"
	mov %rax, FRAME_ENTERED(%r8)
.ifnb \values
	KEEP_VALUES \name, \lane\()_slow
.endif
.else
	TAKE_TIME .Lis_\mode\()_timed, \lane\()_slow
	INJECT "fast:\name:clock_read"
	mov %rax, FRAME_ENTERED(%r8)
	STORE_HEAD \lane, \name, RECORD_ENTRY, RECORD_ENTRY_BYTES, .Lis_\mode\()_timed, \values
	INJECT "fast:\name:head_stored"
.ifnb \values
	INSERT_VALUES \name, RECORD_ENTRY, RECORD_ENTRY_BYTES
.endif
	mov SITE_FUNCTION(%r10), %eax
.ifc \mode, untimed
	or $RECORD_UNTIMED, %eax
.endif
	mov %eax, -4(%rdx)
.endif
	INJECT "fast:\name:frame_filled"
	mov THREAD(SHADOW), %rax
	incl SHADOW_STACK_DEPTH(%rax)
.if .Lis_pool
	INJECT "lock:\name:frame_pushed"
	/* A signal handler that came before the push has overwritten the frame, though it may have recorded nothing. */
	FIND_CALL
	cmp FRAME_STACK_POINTER(%r8), %rax
.ifc \mode, threshold
	jne \lane\()_overwritten
.else
	jne \lane\()_abort
.endif
.endif
.ifc \mode, threshold
\lane\()_\name\()_end:
	INJECT "fast:\name:frame_pushed"
.else
	COMMIT \lane, \name
.endif

	LEAVE_LANE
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

.macro OPEN_CALL_ANYWHERE lane, name, mode, values
.ifnc \mode, threshold
	READ_EARLY \name, .Lis_\mode\()_timed, \lane\()_maybe_filtered
.elseif .Lis_posix
	READ_CLOCK
	mov %rax, EARLY_TIME
	INJECT "posix:\name:clock_read"
.endif
.ifnb \values
	FIND_PLAN
.endif
	OPEN_CALL \lane, \name\()_nested, \mode, nested, \lane\()_\name\()_not_nested, \values
\lane\()_\name\()_not_nested:
	OPEN_CALL \lane, \name\()_tail, \mode, tail, \lane\()_\name\()_not_tail, \values
\lane\()_\name\()_not_tail:
	OPEN_CALL \lane, \name\()_outermost, \mode, outermost, \lane\()_slow, \values
.endm

	.section .rodata
	.balign 8
.Luntimed_frame:
	.quad INFERENCE_UNTIMED << (8 * (FRAME_INFERENCE - FRAME_FUNCTION))
	.text

.macro ENTER_TIMED lane
\lane\()_timed:
	OPEN_CALL_ANYWHERE \lane, timed, timed
.endm

.macro ENTER_WITH_VALUES lane
	OPEN_CALL_ANYWHERE \lane, values, timed, VALUE_BYTES
.endm

.macro ENTER_UNTIMED lane
	decl THREAD(UNTIMED_LEFT)
	js \lane\()_sample
	OPEN_CALL_ANYWHERE \lane, untimed, untimed
\lane\()_sample:
.if .Lis_usual
	imul $STUB_HASH_MIX, THREAD_TOP_WRITER + WRITER_LAST_TIME(%rdi), %eax
.else
	imul $STUB_HASH_MIX, WRITER_LAST_TIME(%r9), %eax
.endif
	shr $32 - SAMPLE_GAP_BITS, %eax
	add $1 << SAMPLE_GAP_BITS, %eax
	mov %eax, THREAD(UNTIMED_LEFT)
	/* If this goes on to C, the call is untimed after all. Such calls are too few to bias the sample. */
	jmp \lane\()_timed
.endm

.macro ENTER_WITH_THRESHOLD lane
	OPEN_CALL_ANYWHERE \lane, threshold, threshold
.endm

.macro ENTER_KEEPING_VALUES lane
	OPEN_CALL_ANYWHERE \lane, values_kept, threshold, VALUE_BYTES
.endm

/* For the tracer function. */
.macro RECORD_CALL lane, name, values
	FIND_CALL
	mov (%rax), %r8
	cmp runtime + RUNTIME_RESTORER(%rip), %r8
	je \lane\()_slow
	READ_EARLY \name, 1, \lane\()_slow
.ifnb \values
	FIND_PLAN
.endif
	BEGIN_SEQUENCE \lane, \name
	CHECK_RUN RECORD_WIDE_BYTES, \lane\()_slow, \values
	INJECT "fast:\name:run_checked"
	TAKE_TIME 1, \lane\()_slow
	INJECT "fast:\name:clock_read"
	STORE_HEAD \lane, \name, RECORD_WIDE, RECORD_WIDE_BYTES, 1, \values
	INJECT "fast:\name:head_stored"
.ifnb \values
	INSERT_VALUES \name, RECORD_WIDE, RECORD_WIDE_BYTES
.endif
	mov SITE_FUNCTION(%r10), %eax
	mov %eax, -12(%rdx)
	mov %r8, -8(%rdx)
	COMMIT \lane, \name
	LEAVE_LANE
	LEAVE_HOOK
.endm

.macro LIST_CALL lane
	RECORD_CALL \lane, function
.endm

.macro LIST_CALL_WITH_VALUES lane
	RECORD_CALL \lane, values_listed, VALUE_BYTES
.endm
