/* A function whose argument and result are in vector registers, for probes at both of its ends. */
#include "program.h"

TRACED double scale(const char *name, double value, int n)
{
    return *name ? value * n : 0;
}

int main(int count, char **arguments)
{
    (void)arguments;
    printf("%g\n", scale("twice", 3.5 * count, 2));
    return 0;
}
