/* callers THREADS CALLS: threads that do nothing but call. It prints how often each function was called. */
#include "program.h"

#include <pthread.h>

#define CALLS_PER_ROUND 100

static long rounds;

LEAF(left)
LEAF(right)
LEAF(once)

TRACED void one_round(void)
{
    for (int i = 0; i < CALLS_PER_ROUND / 2; i++) {
        left();
        right();
    }
    WORK();
}

TRACED void *worker(void *unused)
{
    for (long i = 0; i < rounds; i++) {
        one_round();
        if (i == rounds / 2)
            once();
    }
    return unused;
}

int main(int argc, char **argv)
{
    static pthread_t threads[256];
    long count = argc == 3 ? strtol(argv[1], NULL, 10) : 0;
    if (count < 1 || count > (long)(sizeof threads / sizeof *threads))
        return 2;
    rounds = strtol(argv[2], NULL, 10) / CALLS_PER_ROUND;
    for (long i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, worker, NULL);
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    long each = count * rounds * CALLS_PER_ROUND / 2;
    printf("left,%ld right,%ld one_round,%ld once,%ld worker,%ld\n", each, each, count * rounds, count,
           count);
    return 0;
}
