/* Usage: napping THREADS ROUNDS CALLS. In each round, each thread makes that many calls, and some rounds nap.
 */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define MOST_THREADS 16
#define TRACED __attribute__((noinline, used))

static long rounds;
static long calls;
static __thread volatile long sum;

TRACED void leaf(long value)
{
    sum += value;
}

TRACED void descend(long depth) // NOLINT(misc-no-recursion)
{
    if (depth)
        descend(depth - 1);
    leaf(depth);
}

TRACED void nap(long round)
{
    usleep(round % 16 == 7 ? 25000 : 500);
    sum++;
}

TRACED void serve(long round)
{
    for (long i = 0; i < calls / 8; i++)
        descend(3);
    if (round % 4 == 3)
        nap(round);
    sum++;
}

TRACED void *work(void *unused)
{
    for (long round = 0; round < rounds; round++)
        serve(round);
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t threads[MOST_THREADS];
    long count = argc == 4 ? strtol(argv[1], NULL, 10) : 0;
    if (count < 1 || count > MOST_THREADS)
        return 2;
    rounds = strtol(argv[2], NULL, 10);
    calls = strtol(argv[3], NULL, 10);
    for (long i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
