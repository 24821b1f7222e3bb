/* Threads that allocate, contend, sleep and take signals. Each line of input prints who calls pvalloc. */
#include "program.h"

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static __thread volatile sig_atomic_t handled;
static long shared;

TRACED void on_signal(int number)
{
    handled += number == SIGUSR1;
}

TRACED void one_turn(void)
{
    char *volatile block = malloc(100);
    CHECK(block && pthread_mutex_lock(&mutex) == 0);
    long before = shared++;
    usleep(200);
    CHECK(shared == before + 1 && pthread_mutex_unlock(&mutex) == 0);
    free(block);
    handled = 0;
    CHECK(signal(SIGUSR1, on_signal) != SIG_ERR && raise(SIGUSR1) == 0 && handled == 1);
}

UNTRACED static void *work(void *unused)
{
    for (;; usleep(100))
        one_turn();
    return unused;
}

UNTRACED int main(void)
{
    /* With its address taken, calls and comparisons share one import. */
    void *(*volatile at_first)(size_t) = pvalloc;
    pthread_t thread;
    for (int i = 0; i < 3; i++)
        CHECK(pthread_create(&thread, NULL, work, NULL) == 0);
    for (char line[64]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        Dl_info where;
        void *(*volatile now)(size_t) = pvalloc;
        CHECK(now == at_first && dladdr(pvalloc(1), &where));
        puts(strrchr(where.dli_fname, '/') + 1);
    }
    return 0;
}
