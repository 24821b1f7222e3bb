/*
 * Overflows the kernel's buffer, and with it the records of its own exec and of its thread's birth.
 * With arguments, it runs them so that the collector gets the CPU only while the program sleeps.
 */
#include "program.h"

#include <pthread.h>
#include <sched.h>
#include <sys/socket.h>
#include <unistd.h>

static void make_records(int count)
{
    for (int i = 0; i < count; i++)
        send(100, "", 0, 0);
}

static void *nap_and_seek(void *unused)
{
    for (int i = 0; i < 5; i++) {
        usleep(20000);
        lseek(100, 0, SEEK_SET);
    }
    return unused;
}

int main(int argc, char **argv)
{
    if (argc > 1) {
        CHECK(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){10}) == 0);
        return execvp(argv[1], argv + 1);
    }
    /* The kernel never overwrites the page that is being read. */
    make_records(1000);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, nap_and_seek, NULL) == 0);
    make_records(80000);
    CHECK(sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0}) == 0);
    pthread_join(thread, NULL);
    lseek(100, 0, SEEK_SET);
    return 0;
}
