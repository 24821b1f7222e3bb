/* Spends its time in short calls, for a debugger or a profiler to look at. Its argument is how many it makes.
 */
#include "program.h"

static volatile long total;

TRACED void inner(long number)
{
    total += number;
}

TRACED void middle(long number)
{
    inner(number);
    total += 1;
}

TRACED void outer(long count)
{
    for (long number = 0; number < count; number++)
        middle(number);
}

int main(int argc, char **argv)
{
    /* Some of its time goes to libc. */
    for (long i = 0; argc > 1 && i < atol(argv[1]); i++)
        total += rand();
    outer(argc > 1 ? atol(argv[1]) : 3);
    return 0;
}
