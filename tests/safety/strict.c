/* Seccomp's strict mode allows four system calls, and makes reading the cycle counter fatal. */
#include "program.h"

#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

LEAF(leaf)

TRACED int confine(void)
{
    int result = prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT);
    WORK();
    return result;
}

int main(void)
{
    SKIP_UNLESS(prctl(PR_GET_SECCOMP) == 0);
    EXPECT_CALLS(leaf, 200000);
    EXPECT_DEPTH(leaf, 1);
    CHECK(confine() == 0);
    for (int i = 0; i < 200000; i++)
        leaf();
    syscall(SYS_exit, write(1, "done\n", 5) != 5);
}
