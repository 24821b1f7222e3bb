/* Children in a new pid namespace, where pids mean something else than to the recorder. */
#include "program.h"

#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

LEAF(inside)

int main(void)
{
    SKIP_UNLESS(unshare(CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS) == 0);
    for (int generation = 0; generation < 2 && fork() == 0; generation++) {
        dprintf(1, "first: %d\n", getpid() == 1);
        for (int i = 0; i < 3; i++, usleep(20000))
            inside();
    }
    wait(NULL);
    EXPECT_CALLS(inside, 6);
    EXPECT_DEPTH(inside, 1);
    return 0;
}
