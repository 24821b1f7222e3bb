/*
 * One thread is borrowed for as long as it takes to map some pages and call pthread_create(). It runs on a
 * signal frame that holds its whole state, so if the command dies at any step, the thread puts itself back.
 * Otherwise the command does that, which also keeps what is left of an interrupted wait's time.
 *
 * The other threads are held meanwhile (hold.c), and get on only if the borrowed one seems to need a lock.
 *
 * Until the process has the runtime, the first of those pages also holds the code that finishes an
 * interrupted call (resume.c). If any thread has been sent there, that page stays for good.
 */
#include "attach/inject.h"

#include "arch/ptrace.h"
#include "attach/bootstrap.h"
#include "attach/helper.h"
#include "attach/hold.h"
#include "attach/resume.h"
#include "attach/safe_point.h"
#include "base/pages.h"
#include "clock/clock.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#define TIMEOUT_NS (5 * NS_PER_S)
/* Only a helper that has died keeps the borrowed thread waiting for this long. */
#define TAKE_BACK_TIMEOUT_NS NS_PER_S
#define RETRY_NS (2 * NS_PER_MS)
/* After this long, pthread_create() is taken to be waiting for a lock of another thread. */
#define UNCONTENDED_NS NS_PER_MS
#define CANDIDATES_PER_STOP 8
#define POLL_NS (30 * NS_PER_US)
#define CONTINUATION_OFFSET (SMALLEST_PAGE_BYTES / 2)
#define MAPPED_BYTES (page_bytes() + BLOCK_BYTES)

struct attempt {
    struct machine_state state;
    const struct target *target;
    struct safe_point_check *check;
    struct bootstrap_block block;
    struct injection *injection;
    struct hold hold;
    struct call_plan *plans; /* for each held thread; `continues` only if that awaits the pages */
    uintptr_t frame;         /* the signal frame that holds `state` */
    uintptr_t pages;
    uintptr_t continuation_code;
    bool keeps_code_page;
    size_t turn; /* counts the threads that have been tried */
    int hold_failure;
    const char *objection; /* the thread has started no other */
    int failure;
};

static void nap(uint64_t ns)
{
    struct timespec pause = timespec_of(ns);
    nanosleep(&pause, NULL);
}

/* Stops at its end. Returns the address or -errno. */
static long follow_mmap(struct tracee *tracee)
{
    uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + TIMEOUT_NS;
    for (bool has_entered = false;;) {
        tracee_resume(tracee, true);
        if (!tracee_await(tracee, deadline))
            return -ETIMEDOUT;
        if (tracee->state != TRACEE_AT_SYSTEM_CALL || machine_system_call(&tracee->registers) != SYS_mmap)
            continue;
        if (has_entered)
            return machine_result(&tracee->registers);
        has_entered = true;
    }
}

static bool await_launch(struct attempt *attempt, struct tracee *tracee)
{
    uint32_t has_launched = 0;
    for (uint64_t start = clock_ns(CLOCK_MONOTONIC); clock_ns(CLOCK_MONOTONIC) - start < TIMEOUT_NS;
         nap(POLL_NS)) {
        if (tracee_await(tracee, 0))
            tracee_resume(tracee, false);
        if (!target_read(attempt->target, attempt->injection->block + BLOCK_HAS_LAUNCHED, sizeof has_launched,
                         &has_launched) ||
            has_launched)
            break;
        if (clock_ns(CLOCK_MONOTONIC) - start > UNCONTENDED_NS)
            hold_advance(&attempt->hold, tracee);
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

static bool restore(const struct attempt *attempt, struct tracee *tracee)
{
    tracee->registers = attempt->state.registers;
    return machine_restore(tracee->tid, &attempt->state) == 0;
}

/* Unless it has given up waiting, and put itself back. */
static void take_back(const struct attempt *attempt, struct tracee *tracee)
{
    if (!stop_again(tracee))
        return;
    bool is_in_bootstrap = machine_program_counter(&tracee->registers) - attempt->pages < CONTINUATION_OFFSET;
    attempt->injection->may_unmap = !is_in_bootstrap || restore(attempt, tracee);
    if (!is_in_bootstrap)
        resume_call(tracee, attempt->continuation_code, &(struct call_plan){0});
}

/* The thread is at the start of mmap(), and is left at the end of its system call. */
static int map_pages(struct attempt *attempt, struct tracee *tracee)
{
    const struct target *target = attempt->target;
    long pages = follow_mmap(tracee);
    if (pages < 0)
        return (int)pages;
    uintptr_t code = (uintptr_t)pages + CONTINUATION_OFFSET;
    if (!target_write(target, (uintptr_t)pages, bootstrap_code, (size_t)(bootstrap_end - bootstrap_code)) ||
        !target_write(target, code, continuation_code, (size_t)(continuation_end - continuation_code)))
        return -EFAULT;
    attempt->pages = (uintptr_t)pages;
    attempt->continuation_code = attempt->continuation_code ? attempt->continuation_code : code;
    return 0;
}

static int launch(struct attempt *attempt, struct tracee *tracee)
{
    struct injection *injection = attempt->injection;
    size_t kept_bytes = attempt->keeps_code_page ? page_bytes() : 0;
    injection->block = attempt->pages + page_bytes();
    injection->request = injection->block + BLOCK_REQUEST;
    attempt->block.request.pages = attempt->pages + kept_bytes;
    attempt->block.request.page_bytes = MAPPED_BYTES - kept_bytes;
    machine_registers call =
        machine_call(&attempt->state, attempt->frame, attempt->pages, (uintptr_t[6]){injection->block});
    if (!target_write(attempt->target, injection->block, &attempt->block, sizeof attempt->block) ||
        !tracee_set_registers(tracee, &call))
        return -EFAULT;
    tracee_resume(tracee, false);
    if (!await_launch(attempt, tracee))
        return -ETIMEDOUT;
    take_back(attempt, tracee);
    return 0;
}

static void resume_others(struct attempt *attempt, const struct tracee *borrowed)
{
    for (size_t i = 0; i < attempt->hold.tracees.count; i++) {
        if (!attempt->plans[i].continues || &attempt->hold.tracees.items[i] == borrowed)
            continue;
        resume_in_code(&attempt->hold.tracees.items[i], attempt->continuation_code, &attempt->plans[i]);
        attempt->keeps_code_page = true;
    }
}

/*
 * `unfinished` is its call if that needs the pages for its continuation, or NULL. mmap() takes no lock in the
 * process, so for that alone any thread will do, whatever the objection.
 */
static int borrow(struct attempt *attempt, struct tracee *tracee, struct call_plan *unfinished)
{
    /* But for libc's own: setuid() waits for every thread to take one, with a lock that pthread_create()
     * needs. */
    uint64_t all_signals = ~(UINT64_C(3) << (__SIGRTMIN - 1));
    const struct target *target = attempt->target;
    uintptr_t stack_top = unfinished ? unfinished->frame_address : machine_stack_pointer(&tracee->registers);
    attempt->frame = machine_save(tracee->tid, &tracee->registers, &attempt->state) == 0
                         ? machine_write_frame(target, &attempt->state, stack_top)
                         : 0;
    machine_registers call = machine_call(
        &attempt->state, attempt->frame, target_symbol(target->libc, "mmap"),
        (uintptr_t[6]){0, MAPPED_BYTES, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, (uintptr_t)-1});
    if (!attempt->frame || !tracee_set_registers(tracee, &call))
        return -EFAULT;
    ptrace(PTRACE_SETSIGMASK, tracee->tid, sizeof all_signals, &all_signals);
    int result = attempt->pages ? 0 : map_pages(attempt, tracee);
    if (result == 0 && unfinished &&
        resume_enter(unfinished, attempt->continuation_code, &attempt->state.registers)) {
        attempt->keeps_code_page = true;
        tracee->has_timeout = unfinished->timeout_ns;
        machine_write_frame(target, &attempt->state, stack_top);
    }
    if (result == 0)
        resume_others(attempt, tracee);
    if (result == 0 && !attempt->objection)
        return launch(attempt, tracee);
    /* The kernel restarts a call only on its way out of a stop of this kind. */
    if (tracee->state == TRACEE_AT_SYSTEM_CALL && stop_again(tracee))
        restore(attempt, tracee);
    return result;
}

/* The leader comes first, since a new thread inherits its creator's rights, priority and CPUs. */
static struct tracee *choose_thread(struct attempt *attempt)
{
    size_t count = attempt->hold.tracees.count;
    for (size_t i = 0; i < min_u64(count, CANDIDATES_PER_STOP); i++) {
        size_t index = count - 1 - attempt->turn++ % count;
        struct tracee *tracee = &attempt->hold.tracees.items[index];
        if (tracee->state == TRACEE_GONE)
            continue;
        attempt->objection = safe_point_objection(attempt->check, tracee, attempt->plans[index].continues);
        if (!attempt->objection)
            return tracee;
    }
    return NULL;
}

static void *try_threads(void *context)
{
    struct attempt *attempt = context;
    struct hold *hold = &attempt->hold;
    attempt->objection = "in a wait that cannot be interrupted";
    attempt->hold_failure = hold_all(hold, 0);
    AUTO_FREE struct call_plan *plans = allocate_zeroed(hold->tracees.count + 1, sizeof *plans);
    attempt->plans = plans;
    struct tracee *unfinished = NULL;
    for (size_t i = 0; i < hold->tracees.count; i++) {
        plans[i].continues = resume_call(&hold->tracees.items[i], attempt->continuation_code, &plans[i]);
        unfinished = plans[i].continues ? &hold->tracees.items[i] : unfinished;
    }
    struct tracee *tracee = attempt->hold_failure ? NULL : choose_thread(attempt);
    tracee = tracee ? tracee : unfinished;
    if (tracee) {
        struct call_plan *plan = &plans[tracee - hold->tracees.items];
        attempt->failure = borrow(attempt, tracee, plan->continues ? plan : NULL);
    }
    hold_settle(hold, attempt->continuation_code);
    hold_update_timeouts(hold, attempt->continuation_code);
    return NULL;
}

static int try_until_done(struct attempt *attempt, struct error *error)
{
    const struct target *target = attempt->target;
    struct sleepers *sleepers = attempt->hold.sleepers;
    uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + TIMEOUT_NS;
    for (; clock_ns(CLOCK_MONOTONIC) < deadline && !interruption_is_pending() &&
           sleepers_await(sleepers, target, deadline);
         nap(RETRY_NS)) {
        int result = tracee_session(target, try_threads, attempt);
        if (result < 0)
            return FAIL(error, -result,
                        "cannot start a thread to attach with: %s; check the limit on processes (ulimit -u)",
                        strerror(-result));
        if (attempt->hold_failure == -EPERM)
            return target_refusal(target, EPERM, error);
        if (!attempt->hold.tracees.count && !target_is_alive(target))
            return target_refusal(target, ESRCH, error);
        if (!attempt->objection && attempt->failure)
            return FAIL(error, -attempt->failure, "cannot start a thread in %s: %s; it runs on, untraced",
                        target->name, strerror(-attempt->failure));
        if (!attempt->objection)
            return 0;
    }
    if (interruption_is_pending())
        return FAIL(error, EINTR, "interrupted; %s runs on, untraced", target->name);
    if (sleepers->fragile)
        return sleepers_refusal(sleepers, target, error);
    return FAIL(error, EBUSY,
                "no thread of %s could safely be borrowed in five seconds, and the last was %s; try again, "
                "or start it with 'ftrail run'",
                target->name, attempt->objection);
}

int inject(const struct target *target, struct sleepers *sleepers, const struct attach_request *request,
           uintptr_t entry, const char *runtime_path, struct injection *injection, struct error *error)
{
    static const char *const functions[] = {
        "__errno_location", "pthread_create", "pthread_detach", "dlopen", "dlsym", "dlerror", "pthread_join"};
    *injection = (struct injection){0};
    struct attempt attempt = {
        .target = target,
        .check = safe_point_check_create(target),
        .block = {.entry = entry,
                  .timeout = timespec_of(TAKE_BACK_TIMEOUT_NS),
                  .thread_name = ATTACH_THREAD_NAME,
                  .entry_name = ATTACH_ENTRY,
                  .request = *request},
        .injection = injection,
        .hold = {.target = target, .sleepers = sleepers},
        .continuation_code = resume_find_code(target),
    };
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        attempt.block.functions[i] = target_symbol(target->libc, functions[i]);
    snprintf(attempt.block.text, sizeof attempt.block.text, "%s", runtime_path);
    int result = try_until_done(&attempt, error);
    safe_point_check_destroy(attempt.check);
    free(attempt.hold.tracees.items);
    return result;
}

int injection_check(const struct target *target, const struct injection *injection, struct error *error)
{
    int32_t failure;
    char text[512] = "";
    if (!target_read(target, injection->block + BLOCK_FAILURE, sizeof failure, &failure))
        return FAIL(error, ESRCH, "%s has ended, or has started another program", target->name);
    if (failure == BLOCK_LOAD_FAILED &&
        target_read(target, injection->block + BLOCK_TEXT, sizeof text - 1, text))
        return FAIL(error, ELIBACC, "%s cannot load the runtime: %s; start it with 'ftrail run'",
                    target->name, text);
    return failure ? FAIL(error, failure, "%s cannot start a thread: %s; raise its limits", target->name,
                          strerror(failure))
                   : 0;
}
