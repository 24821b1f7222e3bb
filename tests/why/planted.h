/* What the programs of plant.py share: work, requests, and helper threads that hold the main one up. */
#pragma once

#include "program.h"

#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define INLINE static inline __attribute__((always_inline, unused))

struct request {
    int id;
    int color; /* it means nothing */
    int size;  /* it is 1000 or more if the request has the first cause */
    int hits[2];
};

/* Another thread, which is told what to do before or during a request. */
struct helper {
    pthread_t thread;
    sem_t told;
    sem_t answered;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    atomic_int is_done;
    int pipe[2];
    int event;
    long us;
};

static _Thread_local unsigned long long random_state = 1;

INLINE long random_below(long limit)
{
    random_state = random_state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (long)(random_state >> 33) % limit;
}

/* Give or take a third. */
INLINE long about(long amount)
{
    return amount * (67 + random_below(67)) / 100;
}

INLINE long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

INLINE void spin(long us)
{
    for (long start = now_ns(); now_ns() - start < us * 1000;)
        continue;
}

INLINE void touch_new_pages(long us)
{
    size_t size = 4096 * (size_t)us * 2;
    char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, size, MADV_NOHUGEPAGE);
    long start = now_ns();
    for (size_t at = 0; at < size && now_ns() - start < us * 1000; at += 4096)
        *(volatile char *)&pages[at] = 1;
}

INLINE void await(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0)
        continue;
}

INLINE void pin_to(int cpu)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    sched_setaffinity(0, sizeof set, &set);
}

INLINE void helper_init(struct helper *helper)
{
    sem_init(&helper->told, 0, 0);
    sem_init(&helper->answered, 0, 0);
    pthread_mutex_init(&helper->lock, NULL);
    pthread_cond_init(&helper->changed, NULL);
    helper->event = eventfd(0, 0);
    CHECK(pipe(helper->pipe) == 0);
}

INLINE void tell(struct helper *helper, long us)
{
    helper->us = us;
    helper->is_done = 0;
    sem_post(&helper->told);
}
