/*
 * How a hook reaches its lane (runtime/hooks/lanes.h). Each fast path is a macro that is assembled once for each lane.
 * USE_LANE says for which, and a macro's \lane is the prefix that keeps the labels of the copies apart.
 *
 * Every lane keeps the thread's state in %rdi. The usual one finds the writer state within that, and the others keep it
 * in %r9. They save the further registers that they need in the red zone, which signals spare, so that a hook's frame
 * is the same in every lane.
 */
#include "arch/x86_64/runtime/macros.inc"
#include "arch/x86_64/runtime/offsets.h"
#include "runtime/core/tls.h"
#include "runtime/hooks/lanes.h"

#define THREAD(member) THREAD_##member(%rdi)

#define SAVED_R9 -8(%rsp)
#define SAVED_R11 -16(%rsp)
#define EARLY_TIME -24(%rsp)
#define EVENT_INSTANCE -32(%rsp)
#define RED_ZONE_USED 32

#define OTHER_LANE_NAMES .Linstance, .Lpool, .Lposix, .Lpool_posix
	.set .Lusual_number, 0
	.set .Linstance_number, 0
	.set .Lpool_number, LANE_POOL
	.set .Lposix_number, LANE_POSIX
	.set .Lpool_posix_number, LANE_POOL + LANE_POSIX

.macro USE_LANE lane
.ifc \lane, .Lusual
	.set .Lis_usual, 1
.else
	.set .Lis_usual, 0
.endif
	.set .Lis_pool, \lane\()_number & LANE_POOL
	.set .Lis_posix, \lane\()_number & LANE_POSIX
.endm

/* An instruction whose source is a member of the writer state. */
.macro FROM_WRITER instruction, member, register
.if .Lis_usual
	\instruction THREAD_TOP_WRITER + \member(%rdi), \register
.else
	\instruction \member(%r9), \register
.endif
.endm

.macro TO_WRITER register, member
.if .Lis_usual
	mov \register, THREAD_TOP_WRITER + \member(%rdi)
.else
	mov \register, \member(%r9)
.endif
.endm

/* Leaves %rdi as the thread's state, if the thread takes the usual lane. Clobbers %ecx. */
.macro FIND_STATE not_usual
	mov tls@gottpoff(%rip), %rdi
	mov process(%rip), %ecx
	not %ecx
	cmp %ecx, %fs:TLS_FAST_GENERATION(%rdi)
	jne \not_usual
	mov %fs:TLS_THREAD(%rdi), %rdi
.endm

/* Goes on from a FIND_STATE that has failed, and does the same for a thread that takes the other lanes. */
.macro FIND_OTHER_STATE slow
	xor $OTHER_LANES, %ecx
	cmp %ecx, %fs:TLS_FAST_GENERATION(%rdi)
	jne \slow
	mov %fs:TLS_THREAD(%rdi), %rdi
.endm

.macro TRY_LANE lane, path
	cmp $\lane\()_number, %eax
	je \lane\()_\path
.endm

.macro DEFINE_LANE lane, path
	USE_LANE \lane
	.balign 16
\lane\()_\path:
	mov %r9, SAVED_R9
	mov %rcx, %r9
.if .Lis_pool
	mov %r11, SAVED_R11
.endif
	\path \lane
	USE_LANE .Lusual
.endm

/* Assembles the macro \path for each of the other lanes, and takes the one that suits the writer state at %rcx. */
.macro TAKE_OTHER_LANE path, slow
	movzbl WRITER_LANE(%rcx), %eax
.irp each, OTHER_LANE_NAMES
	TRY_LANE \each, \path
.endr
	jmp \slow
.irp each, OTHER_LANE_NAMES
	DEFINE_LANE \each, \path
.endr
.endm

.macro LEAVE_LANE
.if .Lis_usual == 0
	mov SAVED_R9, %r9
.endif
.if .Lis_pool
	mov SAVED_R11, %r11
.endif
.endm

/* Defines a label from which a lane goes on to code that all of them share. */
.macro LANE_EXIT label, target
.if .Lis_usual
	.set \label, \target
.else
\label:
	LEAVE_LANE
	jmp \target
.endif
.endm

	USE_LANE .Lusual
