/* A library whose function is named by -DNAME, and which also calls it from a constructor. */
#include "program.h"

LEAF(NAME)

TRACED void enter(void)
{
    NAME();
    WORK();
}

#ifndef NO_CONSTRUCTOR
__attribute__((constructor)) static void construct(void)
{
    NAME();
    WORK();
}
#endif
