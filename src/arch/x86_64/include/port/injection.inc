/*
 * The macro of arch/injection.h. The assembler includes this file, so neither ninja nor ccache notices when it
 * changes. The labels are numbers, because Clang starts its count of macro expansions afresh in each asm
 * statement.
 */

.macro INJECT name
	.pushsection .rodata
90:	.asciz "\name"
	.popsection
	.pushsection ftrail_injection_points, "aw"
	.balign 8
91:	.long 0		/* countdown */
92:	.short 0	/* traps */
93:	.short 0	/* is_waiting */
	.quad 90b
	.popsection

	cmpl $0, 91b(%rip)
	je 96f
	lock decl 91b(%rip)
	jnz 96f
	cmpw $0, 92b(%rip)
	je 94f
	int3
	jmp 96f
94:	movw $1, 93b(%rip)
95:	pause
	cmpw $0, 93b(%rip)
	jne 95b
96:
.endm
