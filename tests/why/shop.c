/*
 * shop CAUSE [REQUESTS]: one request in 25 has the cause, and a length of 65536 or more. Without REQUESTS, it
 * says "serving PID", and goes on until it is killed.
 */
#include "planted.h"

#include <string.h>
#include <sys/prctl.h>

#define SLOW_US 50000

struct order {
    int length;
    int color;
};

static const char *cause;
static struct helper evictor, flusher;

INLINE int has(const struct order *order, const char *name)
{
    return order->length >= 65536 && strcmp(cause, name) == 0;
}

TRACED void write_back(void)
{
    usleep(SLOW_US);
    WORK();
}

TRACED void *flush(void *unused)
{
    pthread_setname_np(pthread_self(), "flusher");
    for (;;) {
        await(&flusher.told);
        write_back();
        sem_post(&flusher.answered);
    }
    return unused;
}

TRACED void evict_all(void)
{
    sem_post(&evictor.answered);
    tell(&flusher, 0);
    await(&flusher.answered);
    WORK();
}

TRACED void *evict(void *unused)
{
    pthread_setname_np(pthread_self(), "evictor");
    for (;;) {
        await(&evictor.told);
        pthread_mutex_lock(&evictor.lock);
        evict_all();
        pthread_mutex_unlock(&evictor.lock);
    }
    return unused;
}

TRACED void cache_put(void)
{
    pthread_mutex_lock(&evictor.lock);
    pthread_mutex_unlock(&evictor.lock);
    WORK();
}

/* No function of libc knows of this sleep. */
TRACED void nap(void)
{
    FILE *child = popen("sleep 0.02", "r"); // NOLINT(cert-env33-c)
    CHECK(child && getc(child) == EOF && pclose(child) == 0);
}

TRACED void handle(const struct order *order, int length)
{
    spin(20 + length % 3);
    cache_put();
    if (has(order, "nap"))
        nap();
    /* The kernel may add a thread's slack to each of its sleeps. */
    if (has(order, "oversleep") && prctl(PR_SET_TIMERSLACK, SLOW_US * 1000) == 0)
        usleep(1);
    if (has(order, "sleep"))
        write_back();
    WORK();
}

int main(int argc, char **argv)
{
    cause = argv[1];
    helper_init(&evictor);
    helper_init(&flusher);
    pthread_create(&evictor.thread, NULL, evict, NULL);
    pthread_create(&flusher.thread, NULL, flush, NULL);
    dprintf(1, "serving %d\n", getpid());
    for (long id = 1; argc < 3 || id <= strtol(argv[2], NULL, 10); id++) {
        struct order order = {(int)(id % 25 ? random_below(60000) : 65536 + id - 25), (int)random_below(9)};
        if (has(&order, "lock")) {
            tell(&evictor, 0);
            await(&evictor.answered);
        }
        handle(&order, order.length);
    }
    return 3;
}
