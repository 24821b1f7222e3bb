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

int main(int argc, char **argv)
{
    real = third(real) + 1;
    whole = rounded(real) + 1;
    real = parsed(argv[0]) + 1;
    idle(argc);
    return 0;
}
