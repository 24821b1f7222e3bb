#include "shm/registry.h"

#include "base/system_call.h"
#include "clock/clock.h"
#include "shm/shadow_stack.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>

bool owner_is_alive(uint32_t owner)
{
    return (owner & OWNER_IS_FOREIGN) || SYSTEM_CALL(SYS_kill, owner, 0) != -ESRCH;
}

bool registered_process_is_alive(const struct registered_process *registered)
{
    uint32_t owner = LOAD(registered->owner);
    uint32_t thread = LOAD(registered->thread);
    if (LOAD(registered->state) == PROCESS_HAS_LEFT)
        return false;
    if (!owner || !thread || (owner & OWNER_IS_FOREIGN))
        return owner && owner_is_alive(owner);
    /* A control thread that ends while its process goes on clears `thread` first. */
    return SYSTEM_CALL(SYS_tgkill, owner, thread, 0) != -ESRCH || LOAD(registered->thread) != thread;
}

void futex_wait(const uint32_t *word, uint32_t seen, uint64_t ns)
{
    struct timespec limit = timespec_of(ns);
    SYSTEM_CALL(SYS_futex, (long)word, FUTEX_WAIT, seen, ns ? (long)&limit : 0);
}

void futex_wake_all(const uint32_t *word)
{
    SYSTEM_CALL(SYS_futex, (long)word, FUTEX_WAKE, INT_MAX);
}

void futex_wait_as(const uint32_t *word, uint32_t seen, uint64_t ns, uint32_t bit)
{
    struct timespec deadline = timespec_of(ns ? clock_read(NULL, CLOCK_MONOTONIC) + ns : 0);
    SYSTEM_CALL(SYS_futex, (long)word, FUTEX_WAIT_BITSET, seen, ns ? (long)&deadline : 0, 0, bit);
}

void futex_wake_some(const uint32_t *word, uint32_t bits)
{
    SYSTEM_CALL(SYS_futex, (long)word, FUTEX_WAKE_BITSET, INT_MAX, 0, 0, bits);
}
