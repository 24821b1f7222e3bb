/*
 * One of the program's threads is borrowed for as long as it takes to map some pages and call
 * pthread_create(). It runs on top of a signal frame that holds its whole state, so if the helper dies at any
 * step, the thread restores itself. Normally the helper restores it, which also preserves the remaining time
 * of an interrupted wait.
 *
 * The other threads are held meanwhile (hold.c), and run only if the borrowed one seems to need a lock.
 *
 * The first of the mapped pages holds the bootstrap code. Until the process has the runtime, that page also
 * holds the code that finishes interrupted calls (resume.c). If any thread has been sent there, the page is
 * never unmapped.
 */
#include "attach/inject.h"

#include "arch/ptrace.h"
#include "attach/bootstrap.h"
#include "attach/helper.h"
#include "attach/hold.h"
#include "attach/locked_memory.h"
#include "attach/resume.h"
#include "attach/safe_point.h"
#include "base/pages.h"
#include "base/proc/status.h"
#include "clock/clock.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#define TIMEOUT_NS (5 * NS_PER_S)
/* The borrowed thread restores itself after this long, which happens only if the helper has died. */
#define GIVE_BACK_TIMEOUT_NS NS_PER_S
#define RETRY_NS (2 * NS_PER_MS)
/* After this long, pthread_create() is taken to be waiting for a lock of another thread. */
#define UNCONTENDED_NS NS_PER_MS
#define CANDIDATES_PER_STOP 8
#define POLL_NS (30 * NS_PER_US)
#define CONTINUATION_OFFSET (SMALLEST_PAGE_BYTES / 2)
#define MAPPED_BYTES (page_bytes() + BLOCK_BYTES)

struct injector {
    struct machine_state state;
    const struct target *target;
    struct safe_point_check *check;
    struct bootstrap_block block;
    struct injection *injection;
    struct hold hold;
    /*
     * One for each held thread; `continues` stays set only if the continuation is waiting for its code to be
     * mapped.
     */
    struct call_plan *plans;
    uintptr_t frame; /* the signal frame that holds `state` */
    uintptr_t pages;
    uintptr_t continuation_code;
    bool keeps_code_page;
    bool lacks_lockable_memory;
    size_t threads_tried; /* so that each stop goes on with the next candidates */
    int hold_failure;
    const char *hazard; /* why no thread could call pthread_create(); NULL once one could */
    int failure;
};

/* Runs the thread to the end of its system call `number`. Returns the result, or a negative errno. */
static long follow_call(struct tracee *tracee, long number)
{
    uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + TIMEOUT_NS;
    for (bool has_entered = false;;) {
        tracee_resume(tracee, true);
        if (!tracee_await(tracee, deadline))
            return -ETIMEDOUT;
        if (tracee->state != TRACEE_AT_SYSTEM_CALL || machine_system_call(&tracee->registers) != number)
            continue;
        if (has_entered)
            return machine_result(&tracee->registers);
        has_entered = true;
    }
}

/* Waits until the borrowed thread has returned from pthread_create(), and returns whether it has. */
static bool await_launch(struct injector *injector, struct tracee *tracee)
{
    uint32_t has_launched = 0;
    for (uint64_t start = clock_ns(CLOCK_MONOTONIC); clock_ns(CLOCK_MONOTONIC) - start < TIMEOUT_NS;
         pause_for(POLL_NS)) {
        if (tracee_await(tracee, 0))
            tracee_resume(tracee, false);
        if (target_read(injector->target, injector->injection->block + BLOCK_HAS_LAUNCHED,
                        sizeof has_launched, &has_launched) < 0 ||
            has_launched)
            break;
        if (clock_ns(CLOCK_MONOTONIC) - start > UNCONTENDED_NS)
            hold_advance(&injector->hold, tracee);
    }
    return has_launched;
}

static bool stop_again(struct tracee *tracee)
{
    uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + TIMEOUT_NS;
    tracee_interrupt(tracee, NULL);
    if (tracee->state != TRACEE_RUNNING)
        tracee_resume(tracee, false);
    while (tracee_await(tracee, deadline) && tracee->state != TRACEE_STOPPED)
        tracee_resume(tracee, false);
    return tracee->state == TRACEE_STOPPED;
}

static bool restore(const struct injector *injector, struct tracee *tracee)
{
    tracee->registers = injector->state.registers;
    return machine_restore(tracee->tid, &injector->state) == 0;
}

/* Restores the borrowed thread, unless it has timed out and restored itself already. */
static void give_back(const struct injector *injector, struct tracee *tracee)
{
    if (!stop_again(tracee))
        return;
    bool is_in_bootstrap =
        machine_program_counter(&tracee->registers) - injector->pages < CONTINUATION_OFFSET;
    injector->injection->may_unmap = !is_in_bootstrap || restore(injector, tracee);
    if (!is_in_bootstrap)
        resume_call(tracee, injector->continuation_code, &(struct call_plan){0});
}

static void unlock_pages(const struct injector *injector, struct tracee *tracee, uintptr_t pages)
{
    machine_registers call =
        machine_call(&injector->state, injector->frame, target_symbol(injector->target->libc, "munlock"),
                     (uintptr_t[6]){pages, MAPPED_BYTES});
    if (tracee_set_registers(tracee, &call) == 0)
        follow_call(tracee, SYS_munlock);
}

/* The thread must be about to run mmap(). It is left stopped at the end of a system call. */
static int map_pages(struct injector *injector, struct tracee *tracee)
{
    const struct target *target = injector->target;
    uint64_t locked_kb = proc_status_of(tracee->tid).locked_kb;
    long pages = follow_call(tracee, SYS_mmap);
    /* Nothing else shows that the process has called mlockall(MCL_FUTURE). */
    injector->lacks_lockable_memory =
        (pages == -EAGAIN || proc_status_of(tracee->tid).locked_kb > locked_kb) &&
        locked_memory_is_scarce(target);
    if (pages < 0)
        return (int)pages;
    if (injector->lacks_lockable_memory)
        unlock_pages(injector, tracee, (uintptr_t)pages);
    uintptr_t code = (uintptr_t)pages + CONTINUATION_OFFSET;
    if (target_write(target, (uintptr_t)pages, bootstrap_code, (size_t)(bootstrap_end - bootstrap_code)) <
            0 ||
        target_write(target, code, continuation_code, (size_t)(continuation_end - continuation_code)) < 0)
        return -EFAULT;
    injector->pages = (uintptr_t)pages;
    injector->continuation_code = injector->continuation_code ? injector->continuation_code : code;
    return 0;
}

static int launch(struct injector *injector, struct tracee *tracee)
{
    struct injection *injection = injector->injection;
    size_t kept_bytes = injector->keeps_code_page ? page_bytes() : 0;
    injection->block = injector->pages + page_bytes();
    injection->request = injection->block + BLOCK_REQUEST;
    injector->block.request.pages = injector->pages + kept_bytes;
    injector->block.request.page_bytes = MAPPED_BYTES - kept_bytes;
    machine_registers call =
        machine_call(&injector->state, injector->frame, injector->pages, (uintptr_t[6]){injection->block});
    if (target_write(injector->target, injection->block, &injector->block, sizeof injector->block) < 0 ||
        tracee_set_registers(tracee, &call) < 0)
        return -EFAULT;
    tracee_resume(tracee, false);
    if (!await_launch(injector, tracee))
        return -ETIMEDOUT;
    give_back(injector, tracee);
    return 0;
}

static void resume_others(struct injector *injector, const struct tracee *borrowed)
{
    for (size_t i = 0; i < injector->hold.tracees.count; i++) {
        if (!injector->plans[i].continues || &injector->hold.tracees.items[i] == borrowed)
            continue;
        resume_in_code(&injector->hold.tracees.items[i], injector->continuation_code, &injector->plans[i]);
        injector->keeps_code_page = true;
    }
}

/*
 * Makes the thread map the pages, and then start the new thread if it is at a safe point. `unfinished` is the
 * plan of its own interrupted call, if that needs the pages for a continuation, or else NULL. mmap() takes no
 * lock in the process, so even a thread that is not at a safe point can map the pages.
 */
static int borrow(struct injector *injector, struct tracee *tracee, struct call_plan *unfinished)
{
    /*
     * All signals are blocked except libc's two internal ones. setuid() waits for every thread to take one of
     * those, while it holds a lock that pthread_create() needs.
     */
    uint64_t all_signals = ~(UINT64_C(3) << (__SIGRTMIN - 1));
    const struct target *target = injector->target;
    uintptr_t stack_top = unfinished ? unfinished->frame_address : machine_stack_pointer(&tracee->registers);
    injector->frame = machine_save(tracee->tid, &tracee->registers, &injector->state) == 0
                          ? machine_write_frame(target, &injector->state, stack_top)
                          : 0;
    machine_registers call = machine_call(
        &injector->state, injector->frame, target_symbol(target->libc, "mmap"),
        (uintptr_t[6]){0, MAPPED_BYTES, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, (uintptr_t)-1});
    if (!injector->frame || tracee_set_registers(tracee, &call) < 0)
        return -EFAULT;
    ptrace(PTRACE_SETSIGMASK, tracee->tid, sizeof all_signals, &all_signals);
    int result = injector->pages ? 0 : map_pages(injector, tracee);
    if (result == 0 && unfinished &&
        resume_enter(unfinished, injector->continuation_code, &injector->state.registers) == 0) {
        injector->keeps_code_page = true;
        tracee->has_timeout = unfinished->timeout_ns;
        machine_write_frame(target, &injector->state, stack_top);
    }
    if (result == 0)
        resume_others(injector, tracee);
    if (result == 0 && !injector->hazard && !injector->lacks_lockable_memory)
        return launch(injector, tracee);
    /*
     * The kernel restarts a system call on the way out of an interrupt's stop, but not out of a system call
     * stop.
     */
    if (tracee->state == TRACEE_AT_SYSTEM_CALL && stop_again(tracee))
        restore(injector, tracee);
    return result;
}

/*
 * The leader is tried first, because a new thread inherits its creator's credentials, priority and CPU
 * affinity.
 */
static struct tracee *choose_thread(struct injector *injector)
{
    size_t count = injector->hold.tracees.count;
    size_t leader = 0;
    while (leader + 1 < count && injector->hold.tracees.items[leader].tid != injector->target->pid)
        leader++;
    for (size_t i = 0; i < min_u64(count, CANDIDATES_PER_STOP); i++) {
        size_t index = (leader + count - injector->threads_tried++ % count) % count;
        struct tracee *tracee = &injector->hold.tracees.items[index];
        if (tracee->state == TRACEE_GONE)
            continue;
        injector->hazard = safe_point_hazard(injector->check, tracee, injector->plans[index].continues);
        if (!injector->hazard)
            return tracee;
    }
    return NULL;
}

static void *try_threads(void *context)
{
    struct injector *injector = context;
    struct hold *hold = &injector->hold;
    injector->hazard = "in a wait that cannot be interrupted";
    injector->hold_failure = hold_all(hold, 0);
    AUTO_FREE struct call_plan *plans = allocate_zeroed(hold->tracees.count + 1, sizeof *plans);
    injector->plans = plans;
    struct tracee *unfinished = NULL;
    for (size_t i = 0; i < hold->tracees.count; i++) {
        plans[i].continues = resume_call(&hold->tracees.items[i], injector->continuation_code, &plans[i]);
        unfinished = plans[i].continues ? &hold->tracees.items[i] : unfinished;
    }
    struct tracee *tracee = injector->hold_failure ? NULL : choose_thread(injector);
    tracee = tracee ? tracee : unfinished;
    if (tracee) {
        struct call_plan *plan = &plans[tracee - hold->tracees.items];
        injector->failure = borrow(injector, tracee, plan->continues ? plan : NULL);
    }
    hold_settle(hold, injector->continuation_code);
    hold_update_timeouts(hold, injector->continuation_code);
    return NULL;
}

static int try_until_done(struct injector *injector, struct error *error)
{
    const struct target *target = injector->target;
    struct blocked_threads *blocked = injector->hold.blocked;
    uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + TIMEOUT_NS;
    for (; clock_ns(CLOCK_MONOTONIC) < deadline && !interruption_is_pending() &&
           blocked_threads_await_stoppable(blocked, target, deadline);
         pause_for(RETRY_NS)) {
        int result = tracee_session(target, try_threads, injector);
        if (result < 0)
            return FAIL(error, -result,
                        "cannot start a thread to attach with: %s; check the limit on processes (ulimit -u)",
                        strerror(-result));
        if (injector->hold_failure == -EPERM)
            return target_explain_failure(target, EPERM, error);
        if (!injector->hold.tracees.count && !target_is_alive(target))
            return target_explain_failure(target, ESRCH, error);
        if (injector->lacks_lockable_memory)
            return locked_memory_explain_future(target, error);
        if (!injector->hazard && injector->failure)
            return FAIL(error, -injector->failure, "cannot start a thread in %s: %s; it runs on, untraced",
                        target->name, strerror(-injector->failure));
        if (!injector->hazard)
            return 0;
    }
    if (interruption_is_pending())
        return interruption_explain(target->name, error);
    if (blocked->unstoppable)
        return blocked_threads_explain(blocked, target, error);
    return FAIL(error, EBUSY,
                "no thread of %s could safely be borrowed in five seconds, and the last was %s; try again, "
                "or start it with 'ftrail run'",
                target->name, injector->hazard);
}

int inject(const struct target *target, struct blocked_threads *blocked, const struct attach_request *request,
           uintptr_t entry, const char *runtime_path, struct injection *injection, struct error *error)
{
    static const char *const functions[] = {
        "__errno_location", "pthread_create", "pthread_detach", "dlopen", "dlsym", "dlerror", "pthread_join"};
    *injection = (struct injection){0};
    struct injector injector = {
        .target = target,
        .check = safe_point_check_create(target),
        .block = {.entry = entry,
                  .timeout = timespec_of(GIVE_BACK_TIMEOUT_NS),
                  .thread_name = ATTACH_THREAD_NAME,
                  .entry_name = ATTACH_ENTRY,
                  .request = *request},
        .injection = injection,
        .hold = {.target = target, .blocked = blocked},
        .continuation_code = resume_find_code(target),
    };
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        injector.block.functions[i] = target_symbol(target->libc, functions[i]);
    snprintf(injector.block.text, sizeof injector.block.text, "%s", runtime_path);
    int result = try_until_done(&injector, error);
    safe_point_check_destroy(injector.check);
    free(injector.hold.tracees.items);
    return result;
}

int injection_check(const struct target *target, const struct injection *injection, struct error *error)
{
    int32_t failure;
    char text[512] = "";
    if (target_read(target, injection->block + BLOCK_FAILURE, sizeof failure, &failure) < 0)
        return FAIL(error, ESRCH, "%s has ended, or has started another program", target->name);
    if (failure == BLOCK_LOAD_FAILED &&
        target_read(target, injection->block + BLOCK_TEXT, sizeof text - 1, text) == 0)
        return FAIL(error, ELIBACC, "%s cannot load the runtime: %s; start it with 'ftrail run'",
                    target->name, text);
    return failure ? FAIL(error, failure, "%s cannot start a thread: %s; raise its limits", target->name,
                          strerror(failure))
                   : 0;
}
