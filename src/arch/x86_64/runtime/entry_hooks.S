/*
 * The hooks that a trampoline calls (see trampoline.c and hooks.inc). An entry hook finds its struct site by the
 * operand of that call, which lies just before its return address, and keeps it in %r10.
 */
#include "arch/x86_64/runtime/entries.inc"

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

/* \saved is how many bytes the hook has pushed. Changes %rax. */
.macro FIND_SITE saved, site
	mov \saved(%rsp), %rax
	movslq -4(%rax), \site
	add %rax, \site
.endm

.macro ENTRY_HOOK name
CALLED_HOOK \name\()_metered
	SAVE_ALL
	FIND_SITE HOOK_SAVED_BYTES, %r10
	incl SITE_CALLS(%r10)
	jmp .L\name\()_has_site
END \name\()_metered

	.balign 64
CALLED_HOOK \name
	SAVE_ALL
	FIND_SITE HOOK_SAVED_BYTES, %r10
.L\name\()_has_site:
.endm

/* The other lanes lie apart, so that the usual ones share a few pages. They go on in the frame of the hook. */
.macro FAST_ENTRY_HOOK name, path
ENTRY_HOOK \name
	FIND_STATE \name\()_in_other_lanes
	\path .Lusual
END \name

	.pushsection .text.other_lanes, "ax"
FUNCTION \name\()_in_other_lanes
	.cfi_def_cfa_offset HOOK_FRAME_BYTES
	FIND_OTHER_STATE entry_slow
	mov THREAD(CALL_WRITER), %rcx
	TAKE_OTHER_LANE \path, entry_slow
END \name\()_in_other_lanes
	.popsection
.endm

FAST_ENTRY_HOOK hook_graph, ENTER_TIMED
FAST_ENTRY_HOOK hook_untimed, ENTER_UNTIMED
FAST_ENTRY_HOOK hook_threshold, ENTER_WITH_THRESHOLD
FAST_ENTRY_HOOK hook_function, LIST_CALL

	.pushsection .text.values, "ax"
FAST_ENTRY_HOOK hook_graph_values, ENTER_WITH_VALUES
FAST_ENTRY_HOOK hook_threshold_values, ENTER_KEEPING_VALUES
FAST_ENTRY_HOOK hook_function_values, LIST_CALL_WITH_VALUES
	.popsection

CALLED_HOOK hook_counted
	SAVE %rax, %rcx, %rdi
	FIND_STATE 3f
2:	mov THREAD_TOP_WRITER + WRITER_CPU_CURSOR(%rdi), %rax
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
3:	FIND_OTHER_STATE 1f
	jmp 2b
1:	RESTORE %rdi, %rcx, %rax
	jmp hook_general
END hook_counted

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

.irp lane, OTHER_LANE_NAMES, .Lusual
	USE_LANE \lane
	SEQUENCE_EXITS \lane, entry_slow, entry_abort
	LANE_EXIT \lane\()_maybe_filtered, entry_maybe_filtered
	LANE_EXIT \lane\()_done, entry_done
.if .Lis_pool
	LANE_EXIT \lane\()_overwritten, entry_abort
.endif
.endr

	/*
	 * Takes back the frame at %r8, if it was pushed. If one signal handler has overwritten that frame, the next pops it
	 * as a dead call, at any moment. So the depth is stored, not decremented.
	 */
entry_abort:
	mov THREAD(SHADOW), %rax
	mov SHADOW_STACK_DEPTH(%rax), %ecx
	lea (%rcx, %rcx, 2), %rdx
	lea SHADOW_STACK_FIRST_FRAME - FRAME_BYTES(%rax, %rdx, 8), %rdx
	cmp %rdx, %r8
	jne entry_slow
	INJECT "again:frame_found"
	dec %ecx
	mov %ecx, SHADOW_STACK_DEPTH(%rax)
	jmp entry_slow
END hook_general

CALLED_HOOK hook_tail_call
	SAVE_ALL
	FIND_STATE 4f
3:	FIND_FRAME 1, 1f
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
4:	FIND_OTHER_STATE 2f
	jmp 3b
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
