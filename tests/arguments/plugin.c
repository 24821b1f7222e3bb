/* A library that steady.c loads when it has done all else. */
#include <stdlib.h>

long plugged(long n, const char *text)
{
    return 2 * n + strtol(text, NULL, 10);
}
