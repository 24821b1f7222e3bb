#include "runtime/process.h"

#include "runtime/budget.h"
#include "runtime/control_thread.h"
#include "runtime/lock.h"
#include "runtime/modules.h"
#include "runtime/prefault.h"
#include "runtime/probes.h"
#include "runtime/turn.h"
#include "runtime/writer.h"
#include "runtime/x86_64/arch.h"

#include <pthread.h>
#include <sys/mman.h>

struct process process;

/* Outside the wiped page, so that a child never repeats a stamp that its threads remember. */
static uint32_t last_stamp;

static uint32_t next_stamp(void)
{
    return FETCH_ADD(last_stamp, 1) + 1;
}

static void be_born(uint32_t pid)
{
    STORE(process.pid, pid);
    REPLACE_IF(process.birth, 0, next_stamp());
    REPLACE_IF(process.stamp, 0, next_stamp());
}

/* The first process of a new pid namespace cannot see its parent. */
static void notice_new_namespace(void)
{
    if (!LOAD(runtime.confined) && SYSTEM_CALL(SYS_getppid) == 0)
        STORE(runtime.foreign, true);
}

void process_renew(void)
{
    notice_new_namespace();
    be_born(LOAD(runtime.confined) ? thread_libc_tid() : (uint32_t)SYSTEM_CALL(SYS_getpid));
}

void process_restamp(void)
{
    /* A zero stamp has to stay until the process is renewed. */
    if (LOAD_ACQUIRE(process.stamp))
        STORE_RELEASE(process.stamp, next_stamp());
}

uint32_t process_owner_mark(void)
{
    return LOAD(process.pid) | (LOAD(runtime.foreign) ? OWNER_IS_FOREIGN : 0);
}

/* A trail that can change has no recorder to do this. Until slots run short, the dead keep their stacks. */
static void free_slots_of_the_dead(void)
{
    uint32_t *owners = runtime.trail.header->slot_owners;
    if (!runtime.changeable || LOAD(runtime.foreign) || LOAD(runtime.confined) ||
        !LOAD(owners[SLOT_COUNT / 2]))
        return;
    for (uint32_t i = 0, alive = 0; i < SLOT_COUNT; i++) {
        uint32_t owner = LOAD(owners[i]);
        if (owner && owner != alive && owner_is_alive(owner))
            alive = owner;
        else if (owner && owner != alive)
            REPLACE_IF(owners[i], owner, 0);
    }
}

static void after_fork_in_child(void)
{
    runtime_lock_reset();
    probes_after_fork_in_child();
    turn_reset();
    if (!runtime.joined)
        return;
    /* Emulators accept MADV_WIPEONFORK and ignore it. */
    if (process.pid != thread_libc_tid()) {
        process.stamp = 0;
        process.birth = 0;
        notice_new_namespace();
        be_born(thread_libc_tid());
    }
    prefault_runtime();
    free_slots_of_the_dead();
    thread_after_fork_in_child();
    control_thread_after_fork_in_child();
}

static void mark_own_slots_as_exiting(void)
{
    for (uint32_t i = 0; i < SLOT_COUNT; i++)
        if (LOAD(runtime.trail.header->slot_owners[i]) == process_owner_mark())
            STORE(runtime.trail.slots[i].head.exiting, 1);
}

/* Slots with this pid are those of the program that exec replaced. */
static void free_slots_of_earlier_program(void)
{
    for (uint32_t i = 0; i < SLOT_COUNT && !runtime.foreign; i++)
        if (LOAD(runtime.trail.header->slot_owners[i]) == process.pid)
            REPLACE_IF(runtime.trail.header->slot_owners[i], process.pid, 0);
}

static void before_fork(void)
{
    turn_take();
    runtime_lock();
    thread_before_fork();
}

static void after_fork_in_parent(void)
{
    thread_after_fork_in_parent();
    budget_after_fork_in_parent();
    runtime_unlock();
    turn_end();
}

bool process_watch_forks(void)
{
    return pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child) == 0;
}

void process_init(void)
{
    /* Every kernel with rseq has this; older ones rely on the fork handler. */
    madvise(&process, sizeof process, MADV_WIPEONFORK);
    be_born((uint32_t)SYSTEM_CALL(SYS_getpid));
    process_restamp();
    free_slots_of_earlier_program();
    free_slots_of_the_dead();
    threads_init();
}

void process_leave(void)
{
    free_slots_of_earlier_program();
}

__attribute__((destructor)) void process_end(void)
{
    /* A vfork child ends on its parent's memory. */
    if (!runtime.joined || !LOAD(process.pid) || this_thread.guests)
        return;
    mark_own_slots_as_exiting();
    if (this_thread.slot && this_thread.birth == process.birth &&
        this_thread.membership == runtime.membership)
        writer_end_thread(&this_thread);
}
