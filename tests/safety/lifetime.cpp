// Calls before main, after exit, and in every kind of thread-exit destructor.
#include "program.h"

#include <pthread.h>

extern "C" {
LEAF(before_main)
LEAF(after_exit)
LEAF(at_thread_exit)
}

struct noisy {
    void (*call)();
    ~noisy()
    {
        call();
        puts("destroyed");
    }
};

static noisy global{after_exit};
static thread_local noisy local{at_thread_exit};
static pthread_key_t key;

__attribute__((constructor)) static void construct()
{
    before_main();
}

__attribute__((destructor)) static void destruct()
{
    after_exit();
}

// Asks for all four rounds, so the last ones come after the runtime's own destructor.
TRACED void destroy_value(void *value)
{
    at_thread_exit();
    pthread_setspecific(key, value);
}

TRACED void *worker(void *)
{
    pthread_setspecific(key, &local);
    return nullptr;
}

TRACED void leave()
{
    exit(3);
}

int main()
{
    pthread_key_create(&key, destroy_value);
    atexit(after_exit);
    // More threads than there are slots, so each must give its own back.
    for (int i = 0; i < 1100; i++) {
        pthread_t thread;
        pthread_create(&thread, nullptr, worker, nullptr);
        pthread_join(thread, nullptr);
    }
    EXPECT_CALLS(before_main, 1);
    EXPECT_CALLS(after_exit, 3);
    EXPECT_CALLS(at_thread_exit, 1100 * 5);
    leave();
}
