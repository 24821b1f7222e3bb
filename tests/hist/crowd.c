/*
 * crowd THREADS KEYS ROUNDS: each thread hits each key in each round, with the value 3, while a timer's
 * handler hits the key -1. The threads start together, so they race to add the same keys. With 0 rounds they
 * never stop. It prints how often the handler ran.
 */
#include "program.h"

#define TRACE_SYSTEM crowd
#include <ftrail.h>

#include <pthread.h>
#include <signal.h>
#include <sys/time.h>

// clang-format off
TRACE_EVENT(hit, TP_PROTO(int key, int value), TP_ARGS(key, value),
    TP_STRUCT__entry(__field(int, key) __field(int, value) __field(long, serial) __array(char, text, 64)),
    TP_fast_assign(static long serial; __entry->key = key; __entry->value = value;
                   __entry->serial = __atomic_add_fetch(&serial, 1, __ATOMIC_RELAXED);
                   memset(__entry->text, 'a' + __entry->serial % 26, 63);),
    TP_printk("key=%d", __entry->key));
// clang-format on

static int keys;
static int rounds;
static int handled;
static pthread_barrier_t start;

static void handle(int number)
{
    (void)number;
    trace_hit(-1, 3);
    __atomic_add_fetch(&handled, 1, __ATOMIC_RELAXED);
}

static void *work(void *unused)
{
    pthread_barrier_wait(&start);
    for (int round = 0; !rounds || round < rounds; round++)
        for (int key = 0; key < keys; key++)
            trace_hit(key, 3);
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t threads[16];
    CHECK(argc == 4);
    int count = (int)strtol(argv[1], NULL, 10);
    keys = (int)strtol(argv[2], NULL, 10);
    rounds = (int)strtol(argv[3], NULL, 10);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handle, .sa_flags = SA_RESTART}, NULL);
    raise(SIGALRM);
    sigset_t alarms;
    sigemptyset(&alarms);
    sigaddset(&alarms, SIGALRM);
    pthread_barrier_init(&start, NULL, count);
    for (int i = 0; i < count; i++)
        CHECK(pthread_create(&threads[i], NULL, work, NULL) == 0);
    pthread_sigmask(SIG_BLOCK, &alarms, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    printf("%d\n", handled);
    return 0;
}
