/*
 * The fast path of an event. Like those of hooks.inc, it handles the case in which the thread's run goes on with room
 * in the sub-buffer, and leaves the rest to C.
 */
#include "arch/x86_64/runtime/appending.inc"

#define COMMON_BYTES 8

/* Words have four bytes, since a wider load would wait for the fields' stores to finish. It keeps the flags. */
.macro COPY_WORD offset, index
.ifb \index
	mov \offset(%r8), %eax
	mov %eax, \offset(%rdx)
.else
	mov \offset(%r8, \index), %eax
	mov %eax, \offset(%rdx, \index)
.endif
.endm

/* The site is in %r11 and the size in %r9, for the slow path. The record is in %r8, and its size in %r10 too. */
.macro WRITE_EVENT lane
	READ_EARLY event, 1, \lane\()_slow
	BEGIN_SEQUENCE \lane, event
	CHECK_RUN 0, \lane\()_slow, %r10
	INJECT "fast:event:run_checked"
	TAKE_TIME 1, \lane\()_slow
	INJECT "fast:event:clock_read"
	STORE_HEAD \lane, event, RECORD_SIZED, 0, 1, %r10
	INJECT "fast:event:head_stored"

	COPY_WORD 4
	cmp $12, %r10
	jb 2f
	COPY_WORD 8
	je 2f
	COPY_WORD 12
	sub $16, %r10
	jz 2f
	/* The rest goes from the end backwards, and the last round may copy some of the first words again. */
1:	COPY_WORD 0, %r10
	COPY_WORD 4, %r10
	COPY_WORD 8, %r10
	COPY_WORD 12, %r10
	INJECT "fast:event:words_copied"
	sub $16, %r10
	ja 1b
2:
	COMMIT \lane, event
	ret
.if .Lis_usual
	SEQUENCE_EXITS \lane, .Lslow_at_top, .Lslow_at_top
.else
	SEQUENCE_EXITS \lane, .Lslow, .Lslow
.endif
.endm

/* Leaves the registers as WRITE_EVENT needs them. Clobbers %rax and %rcx. */
.macro TAKE_ARGUMENTS
	mov %rdi, %r11
	mov %rsi, %r8
	lea 3(%rdx), %r10
	and $-4, %r10
	mov %r10, %r9
	/* The record's second word is its struct sized_record. */
	mov EVENT_SITE_EVENT(%rdi), %rax
	movzwl EVENT_ID(%rax), %eax
	lea -COMMON_BYTES(%r10), %ecx
	shl $16, %ecx
	or %ecx, %eax
	mov %eax, 4(%r8)
.endm

FUNCTION arch_write_event
	TAKE_ARGUMENTS
	FIND_STATE .Lnot_usual
	WRITE_EVENT .Lusual

.Lnot_usual:
	movl $0, EVENT_INSTANCE
	jmp .Lmaybe_other_lanes
.Lslow_at_top:
	movl $0, EVENT_INSTANCE
	jmp .Lslow
END arch_write_event

FUNCTION arch_write_event_to
	mov %ecx, EVENT_INSTANCE
	TAKE_ARGUMENTS
	FIND_STATE .Lmaybe_other_lanes
	jmp 1f
.Lmaybe_other_lanes:
	FIND_OTHER_STATE .Lslow
1:	imul $WRITER_BYTES, EVENT_INSTANCE, %ecx
	lea THREAD_TOP_WRITER(%rdi, %rcx), %rcx
	TAKE_OTHER_LANE WRITE_EVENT, .Lslow

.Lslow:
	CHECK_TLS 1f
	mov %r11, %rdi
	mov %r8, %rsi
	mov %r9, %rdx
	mov EVENT_INSTANCE, %ecx
	jmp event_write_slowly
1:	ret
END arch_write_event_to
