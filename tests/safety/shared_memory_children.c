/* Children that share their parent's memory and TLS make traced calls, while other threads write too. */
#include "program.h"

#include <pthread.h>
#include <sched.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#define ROUNDS 10
#define CHILD_CALLS 500

static volatile int stop;

LEAF(in_child)
LEAF(in_thread)
LEAF(in_parent)

TRACED int child_work(void *unused)
{
    (void)unused;
    for (int i = 0; i < CHILD_CALLS; i++)
        in_child();
    return 0;
}

TRACED void *thread_work(void *calls)
{
    for (; !stop && *(long *)calls < 20000; ++*(long *)calls)
        in_thread();
    return NULL;
}

UNTRACED static void reap(pid_t pid)
{
    int status;
    CHECK(pid > 0 && waitpid(pid, &status, 0) == pid && status == 0);
}

TRACED void with_vfork(int then_exec)
{
    pid_t pid = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (pid == 0) {
        child_work(NULL); // NOLINT(clang-analyzer-unix.Vfork)
        if (then_exec)
            execl("/bin/true", "true", NULL);
        _exit(0);
    }
    reap(pid);
}

TRACED void with_clone(int flags)
{
    static _Alignas(16) char stack[65536];
    pid_t pid = clone(child_work, stack + sizeof stack, flags | SIGCHLD, NULL);
    for (int i = 0; i < CHILD_CALLS; i++)
        in_parent();
    reap(pid);
}

int main(void)
{
    pthread_t threads[2];
    long calls[2] = {0};
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, thread_work, &calls[i]);
    for (int round = 0; round < ROUNDS; round++) {
        with_vfork(round % 2);
        with_clone(CLONE_VM | CLONE_VFORK);
        pid_t pid = 0;
        posix_spawn(&pid, "/bin/true", NULL, NULL, (char *[]){"true", NULL}, environ);
        reap(pid);
    }
    for (int round = 0; round < ROUNDS; round++)
        with_clone(CLONE_VM);
    stop = 1;
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    EXPECT_CALLS(in_child, 3 * ROUNDS * CHILD_CALLS);
    EXPECT_CALLS(in_parent, 2 * ROUNDS * CHILD_CALLS);
    EXPECT_CALLS(in_thread, calls[0] + calls[1]);
    EXPECT_DEPTH(in_parent, 2);
    EXPECT_DEPTH(in_child, 1);
    return 0;
}
