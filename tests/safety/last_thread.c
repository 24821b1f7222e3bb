/* What a control thread could spoil: changes of privilege, and exit handlers after the main thread has left.
 */
#include "program.h"

#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

LEAF(leaf)

UNTRACED static void ask_of_privileges(int number)
{
    (void)number;
    // NOLINTNEXTLINE(bugprone-signal-handler): a bare system call
    prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_IS_SET, 0, 0, 0);
}

UNTRACED static void at_the_end(void)
{
    volatile char large[1 << 20];
    for (size_t at = sizeof large; at; at -= 4096)
        large[at - 1] = 1;
    sigset_t blocked;
    sigprocmask(SIG_SETMASK, NULL, &blocked);
    /* Since 2.43, glibc itself leaves every signal blocked if the last thread is the main one. */
    CHECK(gettid() == getpid() || !sigismember(&blocked, SIGTERM));
    puts("at the end");
    leaf();
}

UNTRACED int main(void)
{
    EXPECT_CALLS(leaf, 1);
    signal(SIGALRM, ask_of_privileges);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    for (int i = 0; i < 100; i++)
        prctl(PR_SET_KEEPCAPS, 0, 0, 0, 0);
    signal(SIGALRM, SIG_IGN);
    atexit(at_the_end);
    if (geteuid() == 0 && syscall(SYS_setresuid, 65534, 65534, 65534) == 0)
        CHECK(setuid(0) < 0);
    pthread_exit(NULL);
}
