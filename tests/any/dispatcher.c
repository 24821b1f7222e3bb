/* An interpreter's dispatcher is hot, and yet its outermost call stays open. A rare function tail-calls a hot
 * one. */
#include "program.h"

#include <time.h>

LEAF(hot)

TRACED void rare(void)
{
    clock();
    hot();
}

static long rounds;

TRACED void dispatch(int is_outermost)
{
    for (; is_outermost && clock() < CLOCKS_PER_SEC / 3; rounds++) {
        for (int i = 0; i < 200000; i++) {
            dispatch(0);
            hot();
        }
        rare();
    }
    WORK();
}

int main(void)
{
    dispatch(1);
    printf("%ld\n", rounds);
    return 0;
}
