/* Preloaded, this gives a program a second thread, and runs the command in $BEFORE_MAIN. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static void *idle(void *unused)
{
    pause();
    return unused;
}

static __attribute__((constructor)) void begin(void)
{
    pthread_t thread;
    unsetenv("LD_PRELOAD");
    if (pthread_create(&thread, NULL, idle, NULL) != 0 || system(getenv("BEFORE_MAIN")) != 0)
        abort();
}
