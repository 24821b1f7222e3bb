/* Has a function that exists, but whose code cannot be moved: it reads its own return address, and pops it.
 */
__asm__(
    ".text; .globl stubborn; .type stubborn, @function; stubborn: .cfi_startproc;"
    "mov (%rsp), %rdx; xor %eax, %eax; add $8, %rsp; jmp *%rdx; .cfi_endproc; .size stubborn, . - stubborn");

int stubborn(int rounds);
int rounds = 3;

int main(void)
{
    return stubborn(rounds);
}
