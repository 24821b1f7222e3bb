#include "runtime/turn.h"

#include "runtime/lock.h"
#include "runtime/runtime.h"

#define MOST_NAPS 2000
#define NAP_NS 100000

static uint32_t is_taken;
static bool has_loader_lock;

void turn_take(void)
{
    for (int nap = 0; nap < MOST_NAPS && !LOAD(runtime.confined); nap += !LOAD(has_loader_lock)) {
        if (REPLACE_IF(is_taken, false, true))
            return;
        runtime_nap(NAP_NS);
    }
}

void turn_end(void)
{
    STORE_RELEASE(is_taken, false);
}

void turn_note_loader_lock(bool is_held)
{
    STORE(has_loader_lock, is_held);
}
