/* hot PHASES: calls one function all the time and another seldom; in a second phase, another turns hot. */
#include "program.h"

#include <time.h>

LEAF(hot)
LEAF(also_hot)
LEAF(late)

TRACED void seldom(void)
{
    clock();
    WORK();
}

int main(int argc, char **argv)
{
    long rounds = 0;
    for (long phase = 1; phase <= (argc > 1 ? strtol(argv[1], NULL, 10) : 1); phase++) {
        for (; clock() < phase * CLOCKS_PER_SEC / 2; rounds++) {
            for (int i = 0; i < 200000; i++) {
                hot();
                (phase == 1 ? also_hot : late)();
            }
            seldom();
        }
    }
    printf("%ld\n", rounds);
    return 0;
}
