/*
 * Enough code for its analysis to be cached. With -DLOOPS, count_down() has a jump back into its first bytes,
 * and a patch there would wreck it. The two builds differ in nothing else.
 */
#include <stdio.h>

#ifdef LOOPS
#define TARGET "1b"
#else
#define TARGET "2b"
#endif

int count_down(int times);
__asm__(".text\n .globl count_down\n .type count_down, @function\n"
        "count_down: .cfi_startproc\n"
        "   xor %eax, %eax\n"
        "1: add $2, %eax\n"
        "2: inc %eax\n"
        "   .rept 32\n nop\n .endr\n"
        "   dec %edi\n"
        "   jg " TARGET "\n"
        "   ret\n .cfi_endproc\n .size count_down, . - count_down\n"
        ".type filler, @function\n"
        "filler: .cfi_startproc\n .rept 20000\n inc %eax\n .endr\n ret\n .cfi_endproc\n .size filler, . - "
        "filler\n"
        ".type last, @function\n"
        "last: .cfi_startproc\n mov $1, %eax\n ret\n .cfi_endproc\n .size last, . - last\n");

int main(void)
{
    printf("%d\n", count_down(10));
    return 0;
}
