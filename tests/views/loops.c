/*
 * Threads that serve 2,000 requests each. In each thread, one request stalls, and one check fails. With the
 * argument "signals", every tenth request takes a signal. With "unlike", it makes calls that do not fold.
 */
#include "program.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static int raises;

LEAF(parse)
LEAF(token)

TRACED void on_signal(int number)
{
    (void)number;
    WORK();
}

TRACED void wait_for_disk(void)
{
    usleep(200000);
    WORK();
}

TRACED int check(int number)
{
    return number == 700 ? -EINVAL : 0;
}

TRACED void request(int number)
{
    for (int i = 0; i <= number % 5; i++) {
        token();
        parse();
    }
    if (check(number) == 0 && number == 1500)
        wait_for_disk();
    if (raises && number % 10 == 0)
        raise(SIGUSR1);
    WORK();
}

TRACED void *serve(void *unused)
{
    for (int number = 0; number < 2000; number++)
        request(number);
    return unused;
}

TRACED void right(int depth);

/* No two calls of this tree have the same path. */
TRACED void left(int depth)
{
    if (depth) {
        left(depth - 1);
        right(depth - 1);
    }
    WORK();
}

TRACED void right(int depth)
{
    if (depth) {
        left(depth - 1);
        right(depth - 1);
    }
    WORK();
}

TRACED int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "unlike") == 0) {
        left(17);
        right(12);
        return 0;
    }
    raises = argc > 1;
    signal(SIGUSR1, on_signal);
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        CHECK(pthread_create(&threads[i], NULL, serve, NULL) == 0);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
