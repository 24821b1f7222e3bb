/* Built without unwind tables. A deep recursion returns unseen, and a function that is left untraced then
 * reuses its stack. */
#include "program.h"

TRACED void recurse(int depth)
{
    if (depth)
        recurse(depth - 1);
    WORK();
}

TRACED void leaf(void)
{
    WORK();
}

TRACED void go_deeper(void)
{
    volatile char bytes[8192];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = 1;
    leaf();
    WORK();
}

int main(void)
{
    recurse(40);
    go_deeper();
    return 0;
}
