/* Does wrong in the way that its argument names, a few calls deep. */
#include "program.h"

#include <pthread.h>
#include <string.h>

static char *volatile block;
static volatile int shared = 1 << 30;

TRACED void make(void)
{
    block = malloc(8);
    WORK();
}

TRACED void allocating_path(void)
{
    make();
    WORK();
}

TRACED void drop(void)
{
    free(block);
    WORK();
}

TRACED void *use(void *unused)
{
    block[0] = 1; // NOLINT(clang-analyzer-unix.Malloc): for the sanitizer to find
    return unused;
}

TRACED void overflow(void)
{
    shared *= 4;
}

/* Leaves no stale pointer on the stack to hide a leak. */
TRACED void wipe_stack(void)
{
    char bytes[32768];
    explicit_bzero(bytes, sizeof bytes);
}

int main(int count, char **arguments)
{
    CHECK(count == 2);
    allocating_path();
    if (strcmp(arguments[1], "leak") == 0) {
        block = NULL;
        wipe_stack();
        return 0;
    }
    drop();
    if (strcmp(arguments[1], "overflow") == 0) {
        overflow();
        return 0;
    }
    pthread_t thread;
    pthread_create(&thread, NULL, use, NULL);
    return pthread_join(thread, NULL);
}
