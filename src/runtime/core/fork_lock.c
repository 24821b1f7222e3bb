#include "runtime/core/fork_lock.h"

#include "runtime/core/lock.h"
#include "runtime/core/runtime.h"
#include "runtime/core/state.h"

#define MOST_NAPS 2000
#define NAP_NS 100000

static struct fork_lock *const lock = &core_state.fork_lock;

void fork_lock_acquire(void)
{
    void *self = __builtin_thread_pointer();
    if (LOAD(lock->holder) == self) {
        lock->nesting++;
        return;
    }
    for (int nap = 0;
         !COMPARE_EXCHANGE(lock->holder, NULL, self) && nap < MOST_NAPS && !LOAD(runtime.confined);
         nap += !LOAD(lock->has_loader_lock))
        runtime_nap(NAP_NS);
}

void fork_lock_release(void)
{
    if (LOAD(lock->holder) != __builtin_thread_pointer())
        return;
    if (lock->nesting)
        lock->nesting--;
    else
        STORE_RELEASE(lock->holder, NULL);
}

void fork_lock_reset(void)
{
    lock->holder = NULL;
    lock->nesting = 0;
    lock->has_loader_lock = false;
}

void fork_lock_note_loader_lock(bool is_held)
{
    STORE(lock->has_loader_lock, is_held);
}
