#include "runtime/core/fork_lock.h"

#include "runtime/core/lock.h"
#include "runtime/core/runtime.h"

#define MOST_NAPS 2000
#define NAP_NS 100000

static void *holder;     /* its thread pointer */
static uint32_t nesting; /* only the holder touches it */
static bool has_loader_lock;

void fork_lock_acquire(void)
{
    void *self = __builtin_thread_pointer();
    if (LOAD(holder) == self) {
        nesting++;
        return;
    }
    /* The exchange of `holder` pairs with the store in fork_lock_release(). */
    for (int nap = 0; !COMPARE_EXCHANGE(holder, NULL, self) && nap < MOST_NAPS && !LOAD(runtime.confined);
         nap += !LOAD(has_loader_lock))
        runtime_nap(NAP_NS);
}

void fork_lock_release(void)
{
    if (LOAD(holder) != __builtin_thread_pointer())
        return;
    if (nesting)
        nesting--;
    else
        STORE_RELEASE(holder, NULL);
}

void fork_lock_reset(void)
{
    holder = NULL;
    nesting = 0;
    has_loader_lock = false;
}

void fork_lock_note_loader_lock(bool is_held)
{
    STORE(has_loader_lock, is_held);
}
