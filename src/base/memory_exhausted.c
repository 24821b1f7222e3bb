/* This is a file of its own so that libftrail-control can leave it out (library/recovery.c). */
#include "base/memory.h"

#include <stdio.h>

void memory_exhausted(void)
{
    fputs("ftrail: out of memory\n", stderr);
    exit(1);
}
