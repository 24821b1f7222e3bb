// pthread_cancel and pthread_exit unwind through traced frames, and then main itself ends in pthread_exit.
#include "program.h"

#include <pthread.h>
#include <unistd.h>

extern "C" {
LEAF(cleaned_up)
LEAF(outlives_main)
}

struct guard {
    UNTRACED ~guard()
    {
        cleaned_up();
        puts("cleaned up");
    }
};

TRACED void stop_here(bool by_itself)
{
    if (by_itself)
        pthread_exit(nullptr);
    for (;;)
        pause();
}

TRACED void middle(bool by_itself)
{
    stop_here(by_itself);
    WORK();
}

TRACED void *worker(void *by_itself)
{
    guard held;
    middle(by_itself != nullptr);
    return nullptr;
}

static pthread_t main_thread;

TRACED void *survivor(void *)
{
    pthread_join(main_thread, nullptr);
    outlives_main();
    puts("survived");
    return nullptr;
}

int main()
{
    pthread_t thread;
    void *result;
    pthread_create(&thread, nullptr, worker, nullptr);
    pthread_cancel(thread);
    pthread_join(thread, &result);
    CHECK(result == PTHREAD_CANCELED);
    pthread_create(&thread, nullptr, worker, &result);
    pthread_join(thread, nullptr);

    EXPECT_CALLS(cleaned_up, 2);
    EXPECT_DEPTH(cleaned_up, 1);
    EXPECT_ONCE_AT(outlives_main, 1);
    main_thread = pthread_self();
    pthread_create(&thread, nullptr, survivor, nullptr);
    pthread_exit(nullptr);
}
