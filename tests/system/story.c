/* Each function suffers one thing: it sleeps, is preempted, takes a signal, contends for a lock, or
 * allocates. */
#include "program.h"

#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static volatile int is_held;
static void *volatile block;

LEAF(in_handler)

TRACED void sleeps(void)
{
    usleep(30000);
    WORK();
}

UNTRACED static long preemptions(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nivcsw;
}

/* A rival spins on the same CPU. */
TRACED void is_preempted(void)
{
    for (long before = preemptions(); preemptions() < before + 4;)
        WORK();
}

TRACED void handler(int number)
{
    (void)number;
    in_handler();
    WORK();
}

TRACED void takes_signal(void)
{
    raise(SIGUSR1);
    WORK();
}

UNTRACED static void *hold(void *unused)
{
    pthread_mutex_lock(&mutex);
    is_held = 1;
    /* Until the main thread waits for it. */
    while (__atomic_load_n(&mutex.__data.__lock, __ATOMIC_RELAXED) != 2)
        usleep(1000);
    usleep(20000);
    pthread_mutex_unlock(&mutex);
    return unused;
}

TRACED void contends(void)
{
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
    WORK();
}

TRACED void allocates(void)
{
    block = malloc(4242);
    free(block);
    WORK();
}

UNTRACED int main(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
    sleeps();

    pid_t parent = getpid();
    pid_t rival = fork();
    while (!rival)
        CHECK(getppid() == parent);
    is_preempted();
    CHECK(kill(rival, SIGKILL) == 0 && waitpid(rival, NULL, 0) == rival);

    CHECK(signal(SIGUSR1, handler) == SIG_DFL);
    takes_signal();
    CHECK(signal(SIGUSR1, SIG_DFL) == handler);

    pthread_t holder;
    CHECK(pthread_create(&holder, NULL, hold, NULL) == 0);
    while (!is_held)
        usleep(1000);
    contends();
    CHECK(pthread_join(holder, NULL) == 0);
    allocates();
    return 0;
}
