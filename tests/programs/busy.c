/* busy THREADS CALLS [HOW]: named threads call a leaf. Then it may crash, kill itself, or wait for a file
 * "go". */
#include "program.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static long calls;

LEAF(leaf)

TRACED void work(void)
{
    for (long i = 0; i < calls; i++)
        leaf();
}

UNTRACED static void *worker(void *number)
{
    char name[16];
    snprintf(name, sizeof name, "worker%d", (int)(long)number);
    pthread_setname_np(pthread_self(), name);
    work();
    return NULL;
}

UNTRACED static void wait_for_go(void)
{
    dprintf(1, "waiting %d\n", getpid());
    for (int tries = 0; tries < 6000 && access("go", F_OK) != 0; tries++)
        usleep(10000);
}

TRACED void *bystander(void *barrier)
{
    pthread_barrier_wait(barrier);
    pause();
    return NULL;
}

TRACED void finish(const char *how)
{
    if (strcmp(how, "wait") == 0) {
        wait_for_go();
        work();
        return;
    }
    pthread_t thread;
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_create(&thread, NULL, bystander, &barrier);
    pthread_barrier_wait(&barrier);
    raise(strcmp(how, "kill") == 0 ? SIGKILL : SIGSEGV);
    WORK();
}

int main(int argc, char **argv)
{
    long count = strtol(argv[1], NULL, 10);
    calls = strtol(argv[2], NULL, 10);
    static pthread_t threads[256];
    for (long i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, worker, (void *)i);
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    if (!count)
        work();
    if (argc > 3)
        finish(argv[3]);
    puts("done");
    return 0;
}
