/*
 * requests THREADS FILLER MILLISECONDS...: each thread makes FILLER quick requests before each slow one, and
 * after the last. All threads are slow at once. With STOP_RECORDER set, the recorder is stopped meanwhile.
 */
#include "program.h"

#include <ftrail.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

static char **words;
static pthread_barrier_t barrier;

LEAF(quick_step)
LEAF(finish)

TRACED void slow_step(long milliseconds)
{
    trace_printk("slow for %ld", milliseconds);
    usleep(milliseconds * 1000);
    WORK();
}

/* It ends in a tail call. */
TRACED void request(long milliseconds)
{
    milliseconds ? slow_step(milliseconds) : quick_step();
    finish();
}

TRACED void *serve(void *unused)
{
    for (char **word = words + 3;; word++) {
        for (long left = strtol(words[2], NULL, 10); left; left--)
            request(0);
        if (!*word)
            return unused;
        pthread_barrier_wait(&barrier);
        request(strtol(*word, NULL, 10));
    }
}

int main(int argc, char **argv)
{
    CHECK(argc >= 3);
    words = argv;
    pthread_t threads[16];
    long count = strtol(argv[1], NULL, 10);
    pthread_barrier_init(&barrier, NULL, count);
    CHECK(!getenv("STOP_RECORDER") || kill(getppid(), SIGSTOP) == 0);
    for (long i = 0; i < count; i++)
        CHECK(pthread_create(&threads[i], NULL, serve, NULL) == 0);
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    CHECK(!getenv("STOP_RECORDER") || kill(getppid(), SIGCONT) == 0);
    return 0;
}
