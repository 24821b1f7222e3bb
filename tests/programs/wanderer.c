/* Moves back and forth between two CPUs, and makes calls and a marker on each. It prints their numbers. */
#include "program.h"

#include <ftrail.h>
#include <sched.h>

#define MOVES 20

LEAF(on_first)
LEAF(on_second)

UNTRACED int main(void)
{
    cpu_set_t allowed;
    CHECK(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    int cpus[2];
    for (int i = 0, cpu = 0; i < 2; cpus[i++] = cpu++)
        while (!CPU_ISSET(cpu % CPU_SETSIZE, &allowed))
            cpu++;
    for (int move = 0; move < MOVES; move++) {
        cpu_set_t one;
        CPU_ZERO(&one);
        CPU_SET(cpus[move % 2], &one);
        CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
        /* Each kind of record gets to be the first after a move. */
        if (move % 4 < 2)
            trace_mark(moved, "%s", move % 2 ? "on_second" : "on_first");
        for (int i = 0; i < 3; i++)
            (move % 2 ? on_second : on_first)();
    }
    printf("%d %d\n", cpus[0], cpus[1]);
    return 0;
}
