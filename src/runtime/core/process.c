#include "runtime/core/process.h"

#include "arch/hooks.h"
#include "base/pages.h"
#include "base/system_call.h"
#include "runtime/core/confinement.h"
#include "runtime/core/fork_lock.h"
#include "runtime/core/lineage.h"
#include "runtime/core/lock.h"
#include "runtime/core/state.h"
#include "runtime/events/tracepoint_probes.h"
#include "runtime/hooks/hook_stack.h"
#include "runtime/hooks/stubs.h"
#include "runtime/hooks/writer.h"
#include "runtime/levels/governor.h"
#include "runtime/patch/modules.h"
#include "runtime/trail/control_thread.h"
#include "runtime/trail/prefault.h"
#include "runtime/waits/thread_calls.h"

#include <pthread.h>
#include <sys/mman.h>

#define PROCESS_CANARY UINT64_C(0x21737365636f7270)

static uint32_t next_generation(void)
{
    return FETCH_ADD(core_state.last_generation, 1) + 1;
}

static void set_identity(uint32_t pid)
{
    STORE(process.canary, PROCESS_CANARY);
    SIGNAL_FENCE();
    STORE(process.is_born, true);
    STORE(process.pid, pid);
    COMPARE_EXCHANGE(process.birth, 0, next_generation());
    COMPARE_EXCHANGE(process.generation, 0, next_generation());
}

/*
 * A child learns its identity without a system call, since the program may have installed a seccomp filter
 * past libc. It asks the kernel only if the program has changed its namespaces, or has forked past libc.
 */
static void set_child_identity(uint32_t pid)
{
    /* getppid() gives 0 if the parent is in another pid namespace. */
    if (pid == 1 ||
        (LOAD(runtime.has_changed_namespaces) && !confinement_is_possible() && SYSTEM_CALL(SYS_getppid) == 0))
        STORE(runtime.foreign, true);
    set_identity(pid);
}

bool process_renew(void)
{
    uint64_t canary = LOAD(process.canary);
    if (canary != PROCESS_CANARY && (canary || LOAD(process.is_born)))
        return false;
    if (LOAD_ACQUIRE(process.generation))
        return true;
    /* libc knows the new id after _Fork(), but not after a system call of the program's own. */
    uint32_t tid = thread_libc_tid();
    if (tls.thread && tls.thread->libc_tid != tid) {
        set_child_identity(tid);
    } else if (confinement_is_possible()) {
        /* The process cannot learn its pid. Marking it as foreign keeps the tools from taking it for dead. */
        STORE(runtime.foreign, true);
        set_identity(0);
    } else {
        set_child_identity((uint32_t)SYSTEM_CALL(SYS_getpid));
    }
    return true;
}

void process_new_generation(void)
{
    /* A generation of 0 tells of a fork, so it has to stay until process_renew() has run. */
    if (LOAD_ACQUIRE(process.generation))
        STORE_RELEASE(process.generation, next_generation());
}

uint32_t process_owner_mark(void)
{
    return LOAD(process.pid) | (LOAD(runtime.foreign) ? OWNER_IS_FOREIGN : 0);
}

/*
 * A trail whose settings can change has no recorder to do this. Dead processes keep their shadow stacks,
 * which a user may want to read, until half of all are in use.
 */
static void free_shadow_stacks_of_the_dead(void)
{
    uint32_t *owners = runtime.trail.header->shadow_stack_owners;
    if (!runtime.changeable || LOAD(runtime.foreign) || LOAD(runtime.confined) ||
        !LOAD(owners[SHADOW_STACK_COUNT / 2]))
        return;
    for (uint32_t i = 0, alive = 0; i < SHADOW_STACK_COUNT; i++) {
        uint32_t owner = LOAD(owners[i]);
        if (owner && owner != alive && owner_is_alive(owner))
            alive = owner;
        else if (owner && owner != alive)
            COMPARE_EXCHANGE(owners[i], owner, 0);
    }
}

static void after_fork_in_child(void)
{
    runtime_lock_reset();
    probes_after_fork_in_child();
    hook_stacks_after_fork_in_child();
    fork_lock_reset();
    tls.is_forking = false;
    /* Emulators accept MADV_WIPEONFORK and ignore it. */
    if (runtime.joined && process.pid != thread_libc_tid()) {
        process.generation = 0;
        process.birth = 0;
        set_child_identity(thread_libc_tid());
    }
    if (runtime.joined && !confinement_is_possible()) {
        prefault_runtime();
        free_shadow_stacks_of_the_dead();
    }
    if (runtime.joined)
        lineage_inherit(core_state.lists_of_child);
    thread_after_fork_in_child();
    if (runtime.joined)
        control_thread_after_fork_in_child();
}

static void mark_own_shadow_stacks_as_exiting(void)
{
    for (uint32_t i = 0; i < SHADOW_STACK_COUNT && LOAD(process.pid); i++)
        if (LOAD(runtime.trail.header->shadow_stack_owners[i]) == process_owner_mark())
            STORE(runtime.trail.shadow_stacks[i].head.exiting, 1);
}

/* At a join, any shadow stacks with this pid belong to the program that an exec has replaced. */
static void free_shadow_stacks_of_own_pid(void)
{
    for (uint32_t i = 0; i < SHADOW_STACK_COUNT && !runtime.foreign; i++)
        if (LOAD(runtime.trail.header->shadow_stack_owners[i]) == process.pid)
            COMPARE_EXCHANGE(runtime.trail.header->shadow_stack_owners[i], process.pid, 0);
}

static void before_fork(void)
{
    tls.is_forking = true;
    fork_lock_acquire();
    runtime_lock();
    core_state.lists_of_child = runtime.joined ? lineage_passed_on(thread_libc_tid()) : 0;
    thread_before_fork();
}

static void after_fork_in_parent(void)
{
    thread_after_fork_in_parent();
    governor_after_fork_in_parent();
    runtime_unlock();
    fork_lock_release();
    tls.is_forking = false;
}

int process_follow_forks(void)
{
    return -pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

int process_reserve(void)
{
    _Static_assert(HOOK_STACK_COUNT * HOOK_STACK_BYTES + SHADOW_STACK_COUNT * sizeof(struct thread) + MB <=
                       PROCESS_RESERVE_BYTES,
                   "the reserve holds it all");
    pages_use_device();
    stubs_reserve();
    return threads_reserve() == 0 ? hook_stacks_reserve() : -ENOMEM;
}

void process_init(void)
{
    /* Every kernel with rseq has this; older ones rely on the fork handler. */
    madvise(&process, page_bytes(), MADV_WIPEONFORK);
    madvise(&process.is_born, page_bytes(), MADV_WIPEONFORK);
    set_identity((uint32_t)SYSTEM_CALL(SYS_getpid));
    process_new_generation();
    free_shadow_stacks_of_own_pid();
    free_shadow_stacks_of_the_dead();
    arch_learn_jump_buffers();
    runtime.has_cpu_tags = !runtime.has_rseq && arch_learn_cpu_tags();
    threads_init();
}

void process_leave(void)
{
    free_shadow_stacks_of_own_pid();
}

static void end_last_thread(void *thread)
{
    writer_end_thread(thread);
}

__attribute__((destructor)) void process_end(void)
{
    /* A vfork child ends on its parent's memory. */
    if (!runtime.joined || LOAD(process.canary) != PROCESS_CANARY || tls.borrowers)
        return;
    waits_note_process_end();
    mark_own_shadow_stacks_as_exiting();
    struct thread *thread = thread_if_any();
    if (thread && thread->shadow && thread->birth == process.birth &&
        thread->join_count == runtime.join_count)
        hook_call_with_room(end_last_thread, thread);
}
