/* steps REQUESTS: each request calls two tiny functions many times, and then one that sleeps. */
#include "program.h"

#include <unistd.h>

#define ITEMS 100

LEAF(token)

TRACED void parse(void)
{
    token();
    token();
    WORK();
}

TRACED void nap(void)
{
    usleep(100);
    WORK();
}

TRACED void serve(void)
{
    for (int i = 0; i < ITEMS; i++)
        parse();
    nap();
    WORK();
}

int main(int argc, char **argv)
{
    long requests = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
    for (long i = 0; i < requests; i++)
        serve();
    EXPECT_CALLS(serve, requests);
    EXPECT_CALLS(token, 2 * ITEMS * requests);
    EXPECT_DEPTH(token, 3);
    return 0;
}
