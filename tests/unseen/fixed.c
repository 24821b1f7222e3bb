/* Has a function that exists, but whose code cannot be moved: it reads its own return address. */
__asm__(".text; .globl stubborn; .type stubborn, @function; stubborn: .cfi_startproc;"
        "mov (%rsp), %rdx; xor %eax, %eax; ret; .cfi_endproc; .size stubborn, . - stubborn");

int stubborn(int rounds);
int rounds = 3;

int main(void)
{
    return stubborn(rounds);
}
