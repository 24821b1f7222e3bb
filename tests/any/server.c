/*
 * server THREADS REQUESTS [kill]: each request does some work of its own, and makes many small calls. With
 * "kill", the process kills itself at the end.
 */
#include "program.h"

#include <pthread.h>
#include <signal.h>
#include <time.h>

#define ITEMS 100
#define WORK_NS 150000
#define MOST_THREADS 8

static long requests;

static inline __attribute__((always_inline)) long cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

LEAF(hash)

TRACED void lookup(void)
{
    hash();
    WORK();
}

TRACED void handle(void)
{
    for (int i = 0; i < ITEMS; i++)
        lookup();
    for (long start = cpu_ns(); cpu_ns() - start < WORK_NS;)
        continue;
}

TRACED void poll_once(void)
{
    handle();
    WORK();
}

TRACED void *serve(void *unused)
{
    for (long i = 0; i < requests; i++)
        poll_once();
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t threads[MOST_THREADS];
    CHECK(argc > 2);
    long count = strtol(argv[1], NULL, 10);
    requests = strtol(argv[2], NULL, 10);
    CHECK(count <= MOST_THREADS);
    for (long i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, serve, NULL);
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    if (argc > 3)
        raise(SIGKILL);
    return 0;
}
