/*
 * Makes many calls whose values follow from each other, so that any line of their trace can be checked by
 * itself.
 *
 * Usage: steady REQUESTS [PLUGIN]   0 requests go on until it is killed
 */
#include "program.h"

#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

#define SLOW_REQUEST 700

TRACED long step(long n, long twice, int same)
{
    if (n == SLOW_REQUEST)
        usleep(20000);
    return n + twice + same - 7;
}

TRACED long label(long n, const char *text)
{
    return step(n, 2 * n, 7) + (long)strlen(text) * 0 + strtol(text, NULL, 10) - n;
}

TRACED long request(long n)
{
    char text[32];
    snprintf(text, sizeof text, "%ld", n);
    return label(n, text) + step(n, 2 * n, 7) - 3 * n;
}

TRACED long serve(long n)
{
    for (long i = 0; i < n || !n; i++) {
        CHECK(request(i) == 3 * i);
        if (!n)
            usleep(1000);
    }
    return 3 * n;
}

int main(int argc, char **argv)
{
    printf("ready %d\n", getpid());
    fflush(stdout);
    serve(strtol(argv[1], NULL, 10));
    if (argc > 2) {
        long (*plugged)(long, const char *) = dlsym(dlopen(argv[2], RTLD_NOW), "plugged");
        CHECK(plugged && plugged(5, "5") == 15);
    }
    return 0;
}
