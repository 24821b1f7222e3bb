/* The macro of arch/injection.h. The assembler reads this file, and the C preprocessor does not. */

.macro INJECT name
	.pushsection .rodata
.Lname\@:
	.asciz "\name"
	.popsection
	.pushsection ftrail_injection_points, "aw"
	.balign 8
.Lcountdown\@:
	.long 0
.Ltraps\@:
	.short 0
.Lis_waiting\@:
	.short 0
	.quad .Lname\@
	.popsection

	cmpl $0, .Lcountdown\@(%rip)
	je .Lpassed\@
	lock decl .Lcountdown\@(%rip)
	jnz .Lpassed\@
	cmpw $0, .Ltraps\@(%rip)
	je .Ldelay\@
	int3
	jmp .Lpassed\@
.Ldelay\@:
	movw $1, .Lis_waiting\@(%rip)
.Lspin\@:
	pause
	cmpw $0, .Lis_waiting\@(%rip)
	jne .Lspin\@
.Lpassed\@:
.endm
