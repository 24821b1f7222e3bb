/*
 * suspended KIND [confined]: is suspended twice, within a call and between two. KIND says what the TSC does:
 * "runs-on" or "resets". With "wall", the wall clock is set back by an hour instead, and with "none" nothing
 * happens. For each call it prints the name, the least and the most nanoseconds that it can have taken, and
 * the same for the wall clock at its start.
 *
 * suspended idle: is suspended once, and does nothing else.
 */
#include "program.h"

#include "suspend_mock.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define SUSPEND_NS 200000000
#define HOUR_NS 3600000000000
#define NAP_US 10000

static const char *kind;
static int64_t inner_ns;
static int64_t inner_wall_ns;

UNTRACED static int64_t now(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

UNTRACED static void suspend(void)
{
    if (strcmp(kind, "wall") == 0) {
        mock_step_wall_clock(-HOUR_NS);
        /* A step is noticed within some milliseconds. */
        usleep(10 * NAP_US);
    } else if (strcmp(kind, "none") != 0) {
        mock_suspend(SUSPEND_NS);
    }
    if (strcmp(kind, "resets") == 0)
        mock_reset_tsc();
}

LEAF(quick)

UNTRACED static void work(int suspends)
{
    int64_t start = now(CLOCK_MONOTONIC);
    inner_wall_ns = now(CLOCK_REALTIME);
    quick();
    usleep(NAP_US);
    if (suspends)
        suspend();
    usleep(NAP_US);
    inner_ns = now(CLOCK_MONOTONIC) - start;
}

TRACED void before(void)
{
    work(0);
}

TRACED void across(void)
{
    work(1);
}

TRACED void after(void)
{
    work(0);
}

TRACED void later(void)
{
    work(0);
}

UNTRACED static void measure(const char *name, void (*function)(void))
{
    int64_t wall_ns = now(CLOCK_REALTIME);
    int64_t start = now(CLOCK_MONOTONIC);
    function();
    int64_t outer_ns = now(CLOCK_MONOTONIC) - start;
    printf("%s %ld %ld %ld %ld\n", name, inner_ns, outer_ns, wall_ns, inner_wall_ns);
}

/* The runtime must not open a file now. */
UNTRACED static void confine(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code}) == 0);
}

int main(int argc, char **argv)
{
    kind = argv[1];
    if (strcmp(kind, "idle") == 0) {
        suspend();
        return 0;
    }
    if (argc > 2)
        confine();
    measure("before", before);
    measure("across", across);
    measure("after", after);
    suspend();
    measure("later", later);
    return 0;
}
