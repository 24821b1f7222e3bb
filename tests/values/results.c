/* Results that the machine code alone tells apart. */
#include <stdlib.h>

#define KEPT __attribute__((noinline))

volatile double real = 1.5;
volatile int whole;

KEPT double third(double n)
{
    return n / 3;
}

KEPT double parsed(const char *text)
{
    return strtod(text, NULL);
}

KEPT int rounded(double n)
{
    return (int)(n * 2);
}

KEPT void idle(int n)
{
    whole = n;
}

/* Nothing that the program does with this one tells what it returns. */
KEPT double forwarded(const char *text)
{
    return strtod(text, NULL);
}

/* It leaves the result of another function in the register. */
KEPT void dropped(const char *text)
{
    strtol(text, NULL, 0);
}

KEPT const char *itself(const char *text)
{
    return real > 0 ? text : NULL;
}

/* The bytes after the 0xe8 read as the distance of a call of `dropped`, and the next instruction reads %eax.
 */
__asm__(".text\n"
        "not_a_caller: .cfi_startproc\n"
        ".byte 0x48, 0xb9, 0, 0, 0, 0xe8\n"
        ".long dropped - . - 4\n"
        "mov %eax, %edx\n"
        "ret\n"
        ".cfi_endproc");

double (*volatile forward)(const char *) = forwarded;

int main(int argc, char **argv)
{
    real = third(real) + 1;
    whole = rounded(real) + 1;
    real = parsed(argv[0]) + 1;
    idle(argc);
    real = forward("2.5");
    dropped("7");
    whole = *itself("text") == 0;
    return 0;
}
