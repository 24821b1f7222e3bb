/*
 * Prints its limits on memory, takes some megabytes, and ends with 3; or with 1 if it cannot have them.
 *
 * Usage: hungry MB [LIMIT_MB], where the second is a limit on address space that it sets itself.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#define MB (1L << 20)

__attribute__((noinline)) static void *take(long megabytes)
{
    static void *volatile taken;
    return taken = malloc((size_t)(megabytes * MB));
}

static void show(int resource)
{
    struct rlimit limit;
    getrlimit(resource, &limit);
    printf("%lld %lld\n", (long long)limit.rlim_cur, (long long)limit.rlim_max);
}

int main(int argc, char **argv)
{
    if (argc > 2) {
        rlim_t bytes = (rlim_t)(strtol(argv[2], NULL, 10) * MB);
        printf("%d\n", setrlimit(RLIMIT_AS, &(struct rlimit){bytes, bytes}));
        printf("%d\n", setrlimit(RLIMIT_AS, &(struct rlimit){bytes + 1, bytes}));
        /* Only a privileged process may. */
        printf("%d\n", setrlimit(RLIMIT_AS, &(struct rlimit){bytes, bytes + MB}));
    }
    show(RLIMIT_AS);
    show(RLIMIT_DATA);
    return take(strtol(argv[1], NULL, 10)) ? 3 : 1;
}
