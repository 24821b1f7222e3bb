#include "runtime/trail/registration.h"

#include "base/system_call.h"
#include "runtime/core/process.h"
#include "runtime/core/runtime.h"
#include "runtime/trail/state.h"

static struct registration *const registration = &trail_state.registration;

/* Takes the entry of the program that an exec replaced, a free one, or that of a dead process. */
static struct registered_process *claim_entry(bool may_call_kernel)
{
    struct registered_process *registry = runtime.trail.header->registry;
    uint32_t mark = process_owner_mark();
    for (uint32_t i = 0; i < REGISTRY_SIZE && !runtime.foreign; i++)
        if (LOAD(registry[i].owner) == mark)
            return &registry[i];
    bool can_tell_dead = !runtime.foreign && may_call_kernel;
    for (uint32_t tries = 0; tries < REGISTRY_SIZE; tries++) {
        struct registered_process *entry = &registry[(mark + tries) % REGISTRY_SIZE];
        uint32_t owner = LOAD(entry->owner);
        if ((!owner || (can_tell_dead && !owner_is_alive(owner))) &&
            COMPARE_EXCHANGE(entry->owner, owner, mark))
            return entry;
    }
    return NULL;
}

int registration_take(bool may_call_kernel)
{
    registration->entry = claim_entry(may_call_kernel);
    if (!registration->entry)
        return -ENOSPC;
    STORE(registration->entry->must_leave, false);
    STORE(registration->entry->is_attached, runtime.is_attached);
    return 0;
}

static void wake_tools(void)
{
    FETCH_ADD(runtime.trail.header->answers, 1);
    futex_wake_all(&runtime.trail.header->answers);
}

void registration_leave(bool has_jumps)
{
    registration_set_state(0, PROCESS_HAS_LEFT);
    if (registration->entry && !has_jumps)
        STORE_RELEASE(registration->entry->owner, 0);
    registration->entry = NULL;
    wake_tools();
}

void registration_release_at_exit(void)
{
    if (registration->entry)
        COMPARE_EXCHANGE(registration->entry->owner, process_owner_mark(), 0);
}

void registration_set_state(uint32_t thread, enum process_state state)
{
    if (registration->entry) {
        STORE(registration->entry->thread, thread);
        STORE_RELEASE(registration->entry->state, state);
    }
}

void registration_answer(uint32_t generation, enum apply_status status)
{
    registration->applied = generation;
    if (!registration->entry)
        return;
    STORE(registration->entry->status, status);
    STORE(registration->entry->is_late, false);
    /* A tool reads `status` after its acquire of `applied`. */
    STORE_RELEASE(registration->entry->applied, generation);
    wake_tools();
}

uint32_t registration_applied(void)
{
    return registration->applied;
}

bool registration_must_leave(void)
{
    return registration->entry && LOAD(registration->entry->must_leave);
}
