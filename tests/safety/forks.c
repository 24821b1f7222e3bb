/* Every way to fork, from a program with a busy thread. The children return through their parent's calls. */
#include "program.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define ROUNDS 12

static volatile int stop;

LEAF(in_child)
LEAF(in_raw_child)
LEAF(in_grandchild)
LEAF(in_thread)
LEAF(in_parent)

TRACED void *thread_work(void *calls)
{
    for (; !stop && *(long *)calls < 60000; ++*(long *)calls)
        in_thread();
    return NULL;
}

TRACED pid_t split(int how)
{
    pid_t pid = how == 0 ? fork() : how == 1 ? _Fork() : (pid_t)syscall(SYS_fork);
    WORK();
    return pid;
}

int main(void)
{
    pthread_t thread;
    long calls = 0;
    pthread_create(&thread, NULL, thread_work, &calls);
    for (int round = 0; round < 3 * ROUNDS; round++) {
        pid_t pid = split(round % 3);
        for (int i = 0; i < 100; i++)
            (pid ? in_parent : round % 3 ? in_raw_child : in_child)();
        /* libc's idea of a raw fork's grandchild is two generations old. */
        if (pid == 0 && round == 2 && syscall(SYS_fork) == 0)
            in_grandchild();
        if (pid == 0) {
            wait(NULL);
            _exit(round);
        }
        int status;
        waitpid(pid, &status, 0);
        printf("%d\n", WEXITSTATUS(status));
    }
    stop = 1;
    pthread_join(thread, NULL);
    EXPECT_CALLS(split, 3 * ROUNDS);
    EXPECT_CALLS(main, 1);
    EXPECT_CALLS(in_grandchild, 1);
    EXPECT_CALLS(in_parent, 300 * ROUNDS);
    EXPECT_CALLS(in_child, 100 * ROUNDS);
    EXPECT_CALLS(in_raw_child, 200 * ROUNDS);
    EXPECT_CALLS(in_thread, calls);
    EXPECT_DEPTH(in_parent, 1);
    EXPECT_DEPTH(in_child, 1);
    return 0;
}
