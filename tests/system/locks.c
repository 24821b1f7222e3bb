/* locks contend | locks hold | locks corners: each kind of waiting; holds of many lengths; and failing calls.
 */
#include "program.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#ifdef OLD_CONDITIONS
__asm__(".symver pthread_cond_signal, pthread_cond_signal@GLIBC_2.2.5");
__asm__(".symver pthread_cond_timedwait, pthread_cond_timedwait@GLIBC_2.2.5");
#endif

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t other = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static volatile int has_started;

LEAF(outside)
LEAF(first_step)
LEAF(last_step)

UNTRACED static struct timespec in_ms(clockid_t clock, long ms)
{
    struct timespec time;
    clock_gettime(clock, &time);
    time.tv_nsec += ms * 1000000;
    return (struct timespec){time.tv_sec + time.tv_nsec / 1000000000, time.tv_nsec % 1000000000};
}

TRACED void *times_out(void *unused)
{
    struct timespec deadline = in_ms(CLOCK_REALTIME, 10);
    CHECK(pthread_mutex_trylock(&mutex) == EBUSY);
    CHECK(pthread_mutex_timedlock(&mutex, &deadline) == ETIMEDOUT);
    deadline = in_ms(CLOCK_MONOTONIC, 10);
    CHECK(pthread_rwlock_clockrdlock(&rwlock, CLOCK_MONOTONIC, &deadline) == ETIMEDOUT);
    has_started = 1;
    CHECK(pthread_rwlock_wrlock(&rwlock) == 0 && pthread_rwlock_unlock(&rwlock) == 0);
    return unused;
}

UNTRACED static void contend(void)
{
    pthread_t thread;
    CHECK(pthread_mutex_lock(&mutex) == 0 && pthread_rwlock_wrlock(&rwlock) == 0);
    CHECK(pthread_create(&thread, NULL, times_out, NULL) == 0);
    while (!has_started)
        usleep(1000);
    usleep(200000);
    CHECK(pthread_rwlock_unlock(&rwlock) == 0 && pthread_join(thread, NULL) == 0);
}

TRACED void holds_longest(void)
{
    CHECK(pthread_mutex_lock(&mutex) == 0);
    first_step();
    has_started = 1;
    usleep(300000);
    last_step();
    CHECK(pthread_mutex_unlock(&mutex) == 0);
}

/* Each of its holds is the longest so far, and ends within the longest of all. */
TRACED void *holds_briefly(void *unused)
{
    while (!has_started)
        usleep(1000);
    for (int ms = 5; ms <= 15; ms += 5) {
        CHECK(pthread_rwlock_rdlock(&rwlock) == 0);
        outside();
        usleep(ms * 1000);
        CHECK(pthread_rwlock_unlock(&rwlock) == 0);
    }
    return unused;
}

UNTRACED static void hold(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, holds_briefly, NULL) == 0);
    outside();
    holds_longest();
    outside();
    /* Waiting for a condition is not holding. */
    struct timespec deadline = in_ms(CLOCK_REALTIME, 600);
    CHECK(pthread_mutex_lock(&other) == 0 &&
          pthread_cond_timedwait(&condition, &other, &deadline) == ETIMEDOUT);
    CHECK(pthread_mutex_unlock(&other) == 0 && pthread_join(thread, NULL) == 0);
}

UNTRACED static void *die_holding(void *lock)
{
    CHECK(pthread_mutex_lock(lock) == 0);
    return NULL;
}

UNTRACED static void make(pthread_mutex_t *lock, int type, int robustness)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, type);
    pthread_mutexattr_setrobust(&attributes, robustness);
    CHECK(pthread_mutex_init(lock, &attributes) == 0);
}

UNTRACED static void corners(void)
{
    make(&mutex, PTHREAD_MUTEX_ERRORCHECK, PTHREAD_MUTEX_STALLED);
    CHECK(pthread_mutex_lock(&mutex) == 0);
    CHECK(pthread_mutex_lock(&mutex) == EDEADLK);
    CHECK(pthread_mutex_unlock(&mutex) == 0);
    CHECK(pthread_mutex_unlock(&mutex) == EPERM);

    make(&mutex, PTHREAD_MUTEX_RECURSIVE, PTHREAD_MUTEX_STALLED);
    for (int depth = 0; depth < 20; depth++)
        CHECK(pthread_mutex_lock(&mutex) == 0);
    for (int depth = 0; depth < 20; depth++)
        CHECK(pthread_mutex_unlock(&mutex) == 0);

    pthread_t thread;
    make(&mutex, PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_ROBUST);
    CHECK(pthread_create(&thread, NULL, die_holding, &mutex) == 0 && pthread_join(thread, NULL) == 0);
    CHECK(pthread_mutex_lock(&mutex) == EOWNERDEAD && pthread_mutex_unlock(&mutex) == 0);
    CHECK(pthread_mutex_lock(&mutex) == ENOTRECOVERABLE);
    CHECK(pthread_mutex_lock(&mutex) == ENOTRECOVERABLE);

    CHECK(pthread_mutex_lock(&other) == 0 &&
          pthread_cond_timedwait(&condition, &other, &(struct timespec){1, 0}) == ETIMEDOUT);
    CHECK(pthread_cond_signal(&condition) == 0 && pthread_mutex_unlock(&other) == 0);

    CHECK(pthread_rwlock_timedwrlock(&rwlock, &(struct timespec){0, -1}) == EINVAL);
    CHECK(pthread_mutex_clocklock(&other, CLOCK_PROCESS_CPUTIME_ID, &(struct timespec){0}) == EINVAL);
}

UNTRACED int main(int argc, char **argv)
{
    CHECK(argc == 2);
    (strcmp(argv[1], "contend") == 0 ? contend : strcmp(argv[1], "hold") == 0 ? hold : corners)();
    return 0;
}
