/* Threads that are unwound through cleanup handlers, one of which takes a backtrace. It works as C and as
 * C++. */
#include "program.h"

#include <execinfo.h>
#include <pthread.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#endif
LEAF(after_backtrace)
LEAF(at_thread_end)

TRACED void cleanup(void *unused)
{
    void *frames[16];
    CHECK(!unused && backtrace(frames, 16) > 3);
    after_backtrace();
    WORK();
}

TRACED void stop(void *by_itself, int depth)
{
    if (depth)
        stop(by_itself, depth - 1);
    else if (by_itself)
        pthread_exit(NULL);
    else
        pause();
    WORK();
}

TRACED void guarded(void *by_itself)
{
    pthread_cleanup_push(cleanup, NULL);
    stop(by_itself, 3);
    pthread_cleanup_pop(0);
}

static pthread_key_t key;

TRACED void *worker(void *by_itself)
{
    pthread_setspecific(key, &key);
    guarded(by_itself);
    return NULL;
}
#ifdef __cplusplus
}
#endif

int main(void)
{
    pthread_key_create(&key, (void (*)(void *))at_thread_end);
    for (long by_itself = 0; by_itself < 2; by_itself++) {
        pthread_t thread;
        pthread_create(&thread, NULL, worker, (void *)by_itself);
        if (!by_itself)
            pthread_cancel(thread);
        pthread_join(thread, NULL);
    }
    EXPECT_CALLS(stop, 8);
    EXPECT_DEPTH(cleanup, 2);
    EXPECT_DEPTH(after_backtrace, 3);
    EXPECT_DEPTH(at_thread_end, 0);
    return 0;
}
