/* Spends as many milliseconds of CPU time as it is told: in itself, and then in its library. */
#include "program.h"

#include <time.h>

void engine_spin(void);

TRACED void own_spin(void)
{
    for (int i = 0; i < 1000000; i++)
        WORK();
}

TRACED void spend(void (*spin)(void), const char *ms)
{
    for (clock_t end = clock() + strtol(ms, NULL, 10) * CLOCKS_PER_SEC / 1000; clock() < end;)
        spin();
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    spend(own_spin, argv[1]);
    spend(engine_spin, argv[2]);
    return 0;
}
