/* tails REQUESTS: each request makes 1,000 calls. A few make 40 times as many, and a few wait for a lock. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define OWN_CALL __attribute__((noinline))
#define WORK() __asm__ volatile("" : : : "memory")
#define TOKENS 500
#define LARGE_ONE_IN 2000
#define LARGE_TOKENS 20000
#define HOLD_US 2000
#define HOLD_PAUSE_US 50000

struct request {
    long tokens;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static volatile long total;

OWN_CALL void add_token(long token)
{
    total += token;
}

OWN_CALL void next_token(long token)
{
    add_token(token);
    WORK();
}

OWN_CALL void store(void)
{
    pthread_mutex_lock(&lock);
    total++;
    pthread_mutex_unlock(&lock);
    WORK();
}

OWN_CALL void handle(const struct request *request)
{
    for (long i = 0; i < request->tokens; i++)
        next_token(i);
    store();
    WORK();
}

OWN_CALL void evict(void)
{
    pthread_mutex_lock(&lock);
    usleep(HOLD_US);
    pthread_mutex_unlock(&lock);
    WORK();
}

OWN_CALL void *evict_now_and_then(void *unused)
{
    while (usleep(HOLD_PAUSE_US) == 0)
        evict();
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    pthread_create(&thread, NULL, evict_now_and_then, NULL);
    for (long left = argc > 1 ? strtol(argv[1], NULL, 10) : 0; left > 0; left--)
        handle(&(struct request){left % LARGE_ONE_IN ? TOKENS : LARGE_TOKENS});
    return 0;
}
