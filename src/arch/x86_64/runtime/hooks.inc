/*
 * What the hooks share. Each preserves every register but the flags, since callers may keep values in any of them
 * (-fipa-ra), and works on a stack of any alignment.
 *
 * A fast path handles one case: the thread's run goes on, on the same CPU, with room in the sub-buffer, and
 * its shadow stack is in order. On anything else it changes nothing and calls C, which handles every case.
 * The conditions are those of the C code in runtime/hooks.
 *
 * The loads that follow pointers come before the first store that depends on one. Where speculative store bypass
 * is off, as in many sandboxes and guests, a load waits for the address of every earlier store.
 */
#include "runtime/hooks/graph.h"
#include "runtime/hooks/stubs.h"
#include "arch/x86_64/runtime/appending.inc"
#include "shm/shadow_stack.h"

	.section .data.rel.ro, "aw"
	.balign 8
.Lstub_code:
	.quad stub_code
.Lstub_table:
	.quad stub_table
	.text

#define FINGERPRINT(index) THREAD_FINGERPRINTS(%rdi, index, 4)

/* Leaves %rdx as the thread's depth, less \back, and %r8 as the frame there. Changes %rax. */
.macro FIND_FRAME back, beyond
	mov THREAD(SHADOW), %r8
	mov SHADOW_STACK_DEPTH(%r8), %edx
.if \back
	dec %edx
.endif
	cmp THREAD(FAST_DEPTH), %edx
	jae \beyond
	lea (%rdx, %rdx, 2), %eax
	lea SHADOW_STACK_FIRST_FRAME(%r8, %rax, 8), %r8
.endm

/* Checks that a call below the frame at \frame, with the stack pointer %rax, is on the same stack. Changes %rax. */
.macro CHECK_NESTED frame, elsewhere
	sub \frame + FRAME_STACK_POINTER(%r8), %rax
	cmp THREAD(FAST_REACH), %rax
	jb \elsewhere
.endm

/* The same for an outermost call, which has no frame to be compared with. */
.macro CHECK_STACK elsewhere
	sub THREAD(FAST_START), %rax
	cmp THREAD(FAST_BYTES), %rax
	jae \elsewhere
.endm

/* If %rax is in a stub, leaves it as the stub's return address. If not, leaves it changed. */
.macro LOOK_BEHIND_STUB not_stub
	sub .Lstub_code(%rip), %rax
	cmp $STUB_COUNT * STUB_CODE_BYTES, %rax
	jae \not_stub
	and $-STUB_CODE_BYTES, %eax
	add .Lstub_table(%rip), %rax
	mov STUB_RETURN(%rax), %rax
.endm
