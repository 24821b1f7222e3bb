/*
 * arch_write_event(site, record, size): the fast path of an event. Like those of hooks.inc, it handles the case in
 * which the thread's run goes on with room in the sub-buffer, and leaves the rest to C.
 */
#include "arch/x86_64/runtime/appending.inc"

#define COMMON_BYTES 8

FUNCTION arch_write_event
	mov %rdi, %r8
	mov %rsi, %r9
	lea 3(%rdx), %r10
	and $-4, %r10
	FIND_STATE .Lslow
	/* The record's second word is its struct sized_record. */
	mov EVENT_SITE_EVENT(%r8), %rax
	movzwl EVENT_ID(%rax), %eax
	lea -COMMON_BYTES(%r10), %ecx
	shl $16, %ecx
	or %ecx, %eax
	mov %eax, 4(%r9)

	BEGIN_SEQUENCE .Levent, .Labort
	mov THREAD(RING_MAPPING), %r11
	mov %fs:RSEQ_CPU_ID(%rsi), %edx
	cmp RING_MAPPING_CPU(%r11), %edx
	jne .Lslow
	mov RING_MAPPING_CURSOR(%r11), %rcx
	mov CURSOR_COMMIT(%rcx), %rdx
	add CURSOR_CLOSED(%rcx), %rdx
	cmp THREAD(EXPECTED), %rdx
	jne .Lslow
	movabs $1 << COMMIT_RECORDS_SHIFT, %rsi
	add %r10, %rsi
	add %rdx, %rsi
	mov %edx, %eax
	xor %esi, %eax
	cmp RING_MAPPING_SUB_BYTES(%r11), %eax
	jae .Lslow
	mov %edx, %edx
	mov RING_MAPPING_BUFFER(%r11), %r11
	add %rdx, %r11
	INJECT "fast:.Levent:run_checked"
	READ_CLOCK_WITHIN_RUN .Lslow
	INJECT "fast:.Levent:clock_read"
	mov %rax, THREAD(LAST_TIME)
	lea RECORD_SIZED(, %rax, 1 << RECORD_KIND_BITS), %eax
	mov %eax, (%r11)
	INJECT "fast:.Levent:head_stored"

	/* Words of four bytes, since a wider load would wait for the fields' stores to finish. */
	lea -4(%r10), %rdx
1:	mov (%r9, %rdx), %eax
	mov %eax, (%r11, %rdx)
	INJECT "fast:.Levent:word_copied"
	sub $4, %rdx
	jnz 1b
	COMMIT .Levent
.Ldone:
	ret

	ABORT_HANDLER .Labort
.Lslow:
	CHECK_TLS .Ldone
	mov %r8, %rdi
	mov %r9, %rsi
	mov %r10, %rdx
	jmp event_write_slowly
END arch_write_event
