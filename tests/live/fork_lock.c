/* Runs the runtime's fork lock with naps that are counted rather than slept. */
#include "runtime/core/fork_lock.h"
#include "program.h"
#include "runtime/core/lock.h"
#include "runtime/core/runtime.h"
#include "runtime/core/state.h"

#include <pthread.h>

struct runtime runtime;
struct core_state core_state;
static unsigned naps;

void runtime_nap(uint64_t ns)
{
    (void)ns;
    naps++;
}

static void *take_and_end(void *unused)
{
    fork_lock_acquire();
    fork_lock_release();
    return unused;
}

static bool another_thread_waits(void)
{
    pthread_t thread;
    naps = 0;
    CHECK(pthread_create(&thread, NULL, take_and_end, NULL) == 0 && pthread_join(thread, NULL) == 0);
    return naps;
}

int main(void)
{
    fork_lock_acquire();
    /* The first gives up, and must leave the lock held for the second. */
    CHECK(another_thread_waits() && another_thread_waits());
    runtime.confined = true;
    CHECK(!another_thread_waits());
    runtime.confined = false;
    take_and_end(NULL);
    CHECK(!naps && another_thread_waits());
    fork_lock_release();
    CHECK(!another_thread_waits());
    fork_lock_acquire();
    fork_lock_reset();
    CHECK(!another_thread_waits());
    return 0;
}
