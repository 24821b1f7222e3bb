/*
 * What the entry hooks add for a function whose arguments are recorded (runtime/values/plan.h). They have no register
 * to spare, so they keep what they need in the red zone.
 */
#include "arch/x86_64/runtime/hooks.inc"

#define PLAN -32(%rsp)
#define VALUE_BYTES -40(%rsp)
#define FRAME_BITS -48(%rsp)
#define SPILLED_RCX -56(%rsp)
#define SPILLED_RSI -64(%rsp)

/* Where SAVE_ALL has put the program's registers. */
#define PROGRAM_R8 8(%rsp)
#define PROGRAM_RDI 16(%rsp)
#define PROGRAM_RSI 24(%rsp)
#define PROGRAM_RCX 32(%rsp)
#define PROGRAM_RDX 40(%rsp)

/* The site's plan is loaded once, since a change of settings may replace it. Clobbers %rax and %rdx. */
.macro FIND_PLAN
	mov SITE_VALUES(%r10), %rax
	mov %rax, PLAN
	mov PLAN_BYTES(%rax), %rdx
	mov %rdx, VALUE_BYTES
	mov PLAN_FRAME_BITS(%rax), %rdx
	mov %rdx, FRAME_BITS
.endm

/* These take the places from the two lowest bytes of %rcx, and shift them out. */
.macro STORE_WORDS first, second
	movzbl %cl, %esi
	mov \first, %rax
	mov %rax, (%rdx, %rsi)
	movzbl %ch, %esi
	mov \second, %rax
	mov %rax, (%rdx, %rsi)
	shr $16, %rcx
.endm

.macro STORE_VECTORS first, second
	movzbl %cl, %esi
	movq \first, (%rdx, %rsi)
	movzbl %ch, %esi
	movq \second, (%rdx, %rsi)
	shr $16, %rcx
.endm

/*
 * Fills the record of values at %rdx, all but its first word. It may overwrite the word after the record, or if the
 * plan has no record, two. There is no branch on the number of arguments. Clobbers %rax.
 */
.macro STORE_VALUES name
	mov %rcx, SPILLED_RCX
	mov %rsi, SPILLED_RSI
	mov PLAN, %rcx
	mov PLAN_WORD_PLACES(%rcx), %rcx
	STORE_WORDS PROGRAM_RDI, PROGRAM_RSI
	STORE_WORDS PROGRAM_RDX, PROGRAM_RCX
.if .Lis_usual
	STORE_WORDS PROGRAM_R8, %r9
.else
	STORE_WORDS PROGRAM_R8, SAVED_R9
.endif
	INJECT "fast:\name:words_stored"
	test %ch, %ch
	jz 5f

	FIND_CALL
	mov (%rax), %rax
	mov %rax, %rsi
	LOOK_BEHIND_STUB 3f
	mov %rax, %rsi
3:	movzbl %cl, %eax
	mov %rsi, (%rdx, %rax)
	mov PLAN, %rsi
	mov PLAN_VECTOR_PLACES(%rsi), %rcx
	mov PLAN_GAPS(%rsi), %eax
	test %eax, %eax
	jz 4f
	mov %eax, 8(%rdx)
4:	STORE_VECTORS %xmm0, %xmm1
	STORE_VECTORS %xmm2, %xmm3
	STORE_VECTORS %xmm4, %xmm5
	STORE_VECTORS %xmm6, %xmm7

5:	mov PLAN, %rax
	mov PLAN_SIZED(%rax), %eax
	mov %eax, 4(%rdx)
	mov SPILLED_RCX, %rcx
	mov SPILLED_RSI, %rsi
.endm

/* Goes on from STORE_HEAD: puts the values before that record, whose head it stores again. Clobbers %rax. */
.macro INSERT_VALUES name, kind, bytes
	sub $\bytes, %rdx
	sub VALUE_BYTES, %rdx
	STORE_VALUES \name
	FROM_WRITER mov, WRITER_LAST_TIME, %rax
	lea RECORD_SIZED(, %rax, 1 << RECORD_KIND_BITS), %eax
	mov %eax, (%rdx)
	add VALUE_BYTES, %rdx
	sub $RECORD_SIZED - \kind, %eax
	mov %eax, (%rdx)
	add $\bytes, %rdx
.endm

/* Stores the values in the struct kept_values of the frame at %r8, which has its time. Clobbers %rax and %rdx. */
.macro KEEP_VALUES name, slow
	mov THREAD(SHADOW), %rax
	mov SHADOW_STACK_DEPTH(%rax), %edx
	shl $KEPT_VALUES_BITS, %rdx
	mov THREAD(KEPT_VALUES), %rax
	test %rax, %rax
	jz \slow
	lea KEPT_WORDS(%rax, %rdx), %rdx
	STORE_VALUES \name
	mov FRAME_ENTERED(%r8), %rax
	mov %rax, -KEPT_WORDS(%rdx)
.endm
