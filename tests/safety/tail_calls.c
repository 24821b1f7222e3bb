/* Tail calls in bounded space: as many as argv[1] says, on a stack that could not hold them. */
#include "program.h"

#include <pthread.h>

#ifdef __OPTIMIZE__
#define CALLS 100000
#else
#define CALLS 300
#endif

LEAF(at_the_end)
TRACED long pong(long left, long sum);

TRACED long ping(long left, long sum)
{
    return left ? pong(left - 1, sum + 1) : sum;
}

TRACED long pong(long left, long sum)
{
    return left ? ping(left - 1, sum + 2) : sum;
}

TRACED void *run(void *calls)
{
    printf("%ld\n", ping(*(long *)calls - 1, 0));
    at_the_end();
    return NULL;
}

int main(int argc, char **argv)
{
    long calls = argc > 1 ? strtol(argv[1], NULL, 10) : CALLS;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 65536);
    pthread_t thread;
    pthread_create(&thread, &attributes, run, &calls);
    pthread_join(thread, NULL);
    EXPECT_CALLS(ping, calls / 2);
    EXPECT_CALLS(pong, calls / 2);
    EXPECT_ONCE_AT(at_the_end, 1);
    return 0;
}
