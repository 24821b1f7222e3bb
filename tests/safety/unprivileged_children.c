/* After no_new_privs: more raw forks than a trail has slots, and a child that shares its memory as it runs.
 */
#include "program.h"

#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define FORKS 1100
#define CALLS 20000

LEAF(leaf)

TRACED int call_leaves(void *unused)
{
    for (int i = 0; i < CALLS; i++)
        leaf();
    return unused != NULL;
}

int main(void)
{
    static char stack[1 << 18];
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    for (int i = 0; i < FORKS; i++) {
        if (syscall(SYS_fork) == 0) {
            leaf();
            _exit(0);
        }
        wait(NULL);
    }
    CHECK(clone(call_leaves, stack + sizeof stack, CLONE_VM | SIGCHLD, NULL) > 0);
    call_leaves(NULL);
    wait(NULL);
    printf("%d\n", FORKS + 2 * CALLS);
    return 0;
}
