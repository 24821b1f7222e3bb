/*
 * What the fast paths that append a record share, in each lane (lanes.inc). The steps are READ_EARLY, BEGIN_SEQUENCE,
 * CHECK_RUN, TAKE_TIME, STORE_HEAD and COMMIT. One that fails goes to \lane_slow, or to \lane_abort if the sequence
 * was interrupted.
 *
 * The pool lanes have no restartable sequence. Other threads are kept out by the lock of the ring that the thread's
 * run is in, which is held from STORE_HEAD to COMMIT. A signal handler that records anything changes `expected`, so
 * the sequence keeps that in %r11, and aborts if it has changed just before the commit. A handler that comes later
 * still finds `pool_user` set and takes the slow path, which starts a run in another ring. That run sorts after the
 * interrupted record, as it does when append_to_pool() is interrupted.
 */
#include "arch/x86_64/runtime/lanes.inc"
#include "arch/injection.h"
#include "ring/record.h"
#include "ring/ring.h"
#include "clock/steady_clock.h"

	.section .rodata
	.balign 8
/* What a record adds to the commit word. */
.irp bytes, 0, RECORD_EXIT_BYTES, RECORD_ENTRY_BYTES, RECORD_WIDE_BYTES
.Lstep_\bytes:
	.quad (1 << COMMIT_RECORDS_SHIFT) + \bytes
.endr
	.text

/* C reaches TLS through the pointer at %fs:0, which is overwritten along with the canary. Clobbers %rdi. */
.macro CHECK_TLS overwritten
	mov tls@gottpoff(%rip), %rdi
	cmpl $TLS_CANARY, %fs:TLS_CANARY_WORD(%rdi)
	jne \overwritten
.endm

/* Turns the counter in %edx and %eax into the time in %rax. */
.macro COUNTER_TO_TIME
	shl $32, %rdx
	add runtime + RUNTIME_CLOCK_OFFSET(%rip), %rax	/* beside the shift, so that the time comes no later */
	add %rdx, %rax
.endm

/* Leaves the time in %rax. Clobbers %rdx, and for a POSIX clock %rcx and %rsi. */
.macro READ_CLOCK
.if .Lis_posix
	sub $RED_ZONE_USED, %rsp
	.cfi_adjust_cfa_offset RED_ZONE_USED
	call read_posix_clock
	add $RED_ZONE_USED, %rsp
	.cfi_adjust_cfa_offset -RED_ZONE_USED
.else
	rdtsc
	COUNTER_TO_TIME
.endif
.endm

/* As steady_now(), for a path that writes no record, and so has no run whose deadline it could miss. */
.macro READ_CHECKED_CLOCK slow
	READ_CLOCK
.if .Lis_posix == 0
	mov %rax, %rdx
	sub runtime + RUNTIME_CLOCK_CHECKED_AT(%rip), %rdx
	shr $STEADY_WINDOW_BITS, %rdx
	jnz \slow
.endif
.endm

/*
 * A restartable sequence cannot call the vDSO, so a POSIX clock is read before it. A pool lane checks here that the
 * thread is still on its run's CPU, and reads the counter as well, since RDTSCP gives both. Clobbers %rax, %rcx, %rdx
 * and %rsi.
 */
.macro READ_EARLY name, reads_clock, moved
	.set .Lreads_counter, \reads_clock && (.Lis_posix == 0)
.if .Lis_posix && \reads_clock
	READ_CLOCK
	mov %rax, EARLY_TIME
	INJECT "posix:\name:clock_read"
.endif
.if .Lis_pool
	cmpb $0, arch_state + ARCH_HAS_RDPID(%rip)
	jne 8f
	rdtscp
	jmp 9f
8:	rdpid %rcx
.if .Lreads_counter
	rdtsc
.endif
9:	cmp WRITER_CPU_TAG(%r9), %ecx
	jne \moved
.if .Lreads_counter
	COUNTER_TO_TIME
	mov %rax, EARLY_TIME
.endif
.endif
.endm

/* Starts a sequence, which ends at the label \lane_\name_end. With rseq, leaves %rsi as the offset of its area. */
.macro BEGIN_SEQUENCE lane, name
	INJECT "fast:\name:before_sequence"
.if .Lis_pool
	mov WRITER_EXPECTED(%r9), %r11
.else
	.pushsection .data.rel.ro, "aw"
	.balign 32
\lane\()_\name\()_descriptor:
	.long 0, 0
	.quad \lane\()_\name\()_start, \lane\()_\name\()_end - \lane\()_\name\()_start, \lane\()_abort
	.popsection
	mov runtime + RUNTIME_RSEQ_OFFSET(%rip), %rsi
	lea \lane\()_\name\()_descriptor(%rip), %rdx
	mov %rdx, %fs:RSEQ_SEQUENCE(%rsi)
\lane\()_\name\()_start:
.endif
	INJECT "fast:\name:sequence_started"
.endm

/* Adds a record to the commit word in %rsi. Here and below, any operand \more gives a number of further bytes. */
.macro ADD_RECORD bytes, more
	add .Lstep_\bytes(%rip), %rsi
.ifnb \more
	add \more, %rsi
.endif
.endm

/*
 * Checks that the run goes on and has room. Leaves %rcx as the ring mapping and %rsi as the next commit word. A pool
 * lane can look at the ring's own commit word only once it has the lock.
 */
.macro CHECK_RUN bytes, slow, more
	FROM_WRITER mov, WRITER_RING_MAPPING, %rcx
.if .Lis_pool
	mov WRITER_CPU_CURSOR(%r9), %rdx
	cmpq $0, CURSOR_CLOSED(%rdx)
	jne \slow
	mov %r11, %rsi
.else
	mov %fs:RSEQ_CPU_ID(%rsi), %edx
	cmp RING_MAPPING_CPU(%rcx), %edx
	jne \slow
	mov RING_MAPPING_CURSOR(%rcx), %rdx
	mov CURSOR_COMMIT(%rdx), %rsi
	add CURSOR_CLOSED(%rdx), %rsi
	FROM_WRITER cmp, WRITER_EXPECTED, %rsi
	jne \slow
.endif
.ifb \more
	ADD_RECORD \bytes
	test %esi, RING_MAPPING_ROOM_MASK(%rcx)
	jz \slow
.else
	mov %esi, %eax
	ADD_RECORD \bytes, \more
	xor %esi, %eax
	cmp RING_MAPPING_SUB_BYTES(%rcx), %eax
	jae \slow
.endif
.endm

/* Leaves the record's time in %rax: the present, or without \reads_clock, that of the thread's last record. */
.macro TAKE_TIME reads_clock, slow
.if \reads_clock
.if .Lis_pool || .Lis_posix
	mov EARLY_TIME, %rax
.else
	READ_CLOCK
.endif
	FROM_WRITER cmp, WRITER_RUN_DEADLINE, %rax
	jae \slow
	FROM_WRITER cmp, WRITER_LAST_TIME, %rax	/* C holds time still while the clock is behind */
	jb \slow
.if .Lis_pool
	mov %rax, WRITER_LAST_TIME(%r9)	/* at once, so as not to undo a signal handler's later time */
.endif
.else
	FROM_WRITER mov, WRITER_LAST_TIME, %rax
.endif
.endm

/*
 * Locks the pool ring with the cursor %rcx, and checks that the run goes on there. A pool ring is never closed, so the
 * ring of the run's CPU stands in for it. That is looked at with the lock held, since await_last_writers() closes it
 * and then waits for the lock.
 */
.macro LOCK_RING lane, name, bytes, more
	cmpq $0, THREAD(POOL_USER)
	jne \lane\()_slow
	INJECT "lock:\name:found_unused"
	mov %rsp, THREAD(POOL_USER)
	INJECT "lock:\name:before_lock"
	mov THREAD(HOLDER_MARK), %rsi
	xor %eax, %eax
	lock cmpxchg %rsi, CURSOR_HOLDER(%rcx)
	jne \lane\()_busy
	INJECT "lock:\name:locked"
	mov WRITER_CPU_CURSOR(%r9), %rax
	mov CURSOR_CLOSED(%rax), %rax
	add CURSOR_COMMIT(%rcx), %rax
	cmp %r11, %rax
	jne \lane\()_abort
	INJECT "lock:\name:run_checked"
	mov %r11, %rsi
	ADD_RECORD \bytes, \more
	mov WRITER_LAST_TIME(%r9), %rax
.endm

/*
 * Stores the head for the time in %rax, which leaves \more before the record. Leaves %rcx as the cursor, and %rdx as the
 * record's end. If \bytes is 0, \more is the record itself, and %rdx is its start.
 */
.macro STORE_HEAD lane, name, kind, bytes, is_new_time, more
	mov %esi, %edx
	add RING_MAPPING_BUFFER(%rcx), %rdx
	mov RING_MAPPING_CURSOR(%rcx), %rcx
.if \bytes == 0
	sub \more, %rdx
.endif
.if .Lis_pool
	LOCK_RING \lane, \name, \bytes, \more
.elseif \is_new_time
	TO_WRITER %rax, WRITER_LAST_TIME
.endif
	lea \kind(, %rax, 1 << RECORD_KIND_BITS), %eax
	mov %eax, -\bytes(%rdx)
.endm

.macro COMMIT lane, name
.if .Lis_pool
	INJECT "lock:\name:record_stored"
	cmp WRITER_EXPECTED(%r9), %r11
	jne \lane\()_abort
.endif
	INJECT "fast:\name:before_commit"
	mov %rsi, CURSOR_COMMIT(%rcx)
\lane\()_\name\()_end:
	INJECT "fast:\name:committed"
	TO_WRITER %rsi, WRITER_EXPECTED
	INJECT "fast:\name:commit_remembered"
.if .Lis_pool
	movq $0, CURSOR_HOLDER(%rcx)
	INJECT "lock:\name:unlocked"
	movq $0, THREAD(POOL_USER)
.endif
.endm

/* Defines where a lane's sequences go when they fail. The stack must be as it is within them. */
.macro SEQUENCE_EXITS lane, slow, aborted
.if .Lis_pool
\lane\()_abort:
	movq $0, CURSOR_HOLDER(%rcx)
\lane\()_busy:
	movq $0, THREAD(POOL_USER)
.else
	.byte 0x0f, 0xb9, 0x3d	/* the signature is the operand of an ud1 */
	.long RSEQ_SIGNATURE
\lane\()_abort:
.endif
	LEAVE_LANE
	jmp \aborted
	LANE_EXIT \lane\()_slow, \slow
.endm
