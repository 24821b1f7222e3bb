/*
 * One thread is borrowed for as long as it takes to map some pages and call pthread_create(). It runs on a
 * signal frame that holds its whole state, so if the command dies at any step, the thread puts itself back.
 * Otherwise the command does that, which also keeps what is left of an interrupted wait's time.
 */
#include "attach/inject.h"

#include "attach/safe_point.h"
#include "attach/x86_64/bootstrap.h"
#include "attach/x86_64/machine.h"
#include "trail/clock.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#define PATIENCE_NS (5 * NS_PER_S)
#define STOP_PATIENCE_NS (100 * NS_PER_MS)
#define RETRY_NS (500 * NS_PER_US)
#define POLL_NS (30 * NS_PER_US)
#define MAPPED_BYTES (PAGE_BYTES + BLOCK_BYTES)

struct attempt {
    const struct target *target;
    struct judge *judge;
    struct bootstrap_block block;
    struct injection *injection;
    struct machine_state state;
    pid_t tid;
    const char *objection; /* the thread was not touched */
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
    uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS;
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

static bool await_launch(const struct attempt *attempt, struct tracee *tracee)
{
    uint32_t has_launched = 0;
    for (uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS; clock_ns(CLOCK_MONOTONIC) < deadline;
         nap(POLL_NS)) {
        if (tracee_await(tracee, 0))
            tracee_resume(tracee, false);
        if (!target_read(attempt->target, attempt->injection->block + BLOCK_HAS_LAUNCHED, sizeof has_launched,
                         &has_launched) ||
            has_launched)
            break;
    }
    return has_launched;
}

/* Unless it has given up waiting, and put itself back. */
static void take_back(const struct attempt *attempt, struct tracee *tracee)
{
    uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS;
    tracee_interrupt(tracee);
    while (tracee_await(tracee, deadline) && tracee->state != TRACEE_STOPPED)
        tracee_resume(tracee, false);
    if (tracee->state != TRACEE_STOPPED)
        return;
    bool is_in_bootstrap =
        machine_place(&tracee->registers) - (attempt->injection->block - PAGE_BYTES) < PAGE_BYTES;
    attempt->injection->may_unmap = !is_in_bootstrap || machine_restore(tracee, &attempt->state);
}

static int borrow(struct attempt *attempt, struct tracee *tracee)
{
    /* But for libc's own: setuid() waits for every thread to take one, with a lock that pthread_create()
     * needs. */
    uint64_t all_signals = ~(UINT64_C(3) << (__SIGRTMIN - 1));
    const struct target *target = attempt->target;
    uintptr_t frame =
        machine_save(tracee, &attempt->state) ? machine_write_frame(target, &attempt->state) : 0;
    struct user_regs_struct call = machine_call(
        &attempt->state, frame, target_symbol(target->libc, "mmap"),
        (uintptr_t[6]){0, MAPPED_BYTES, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, (uintptr_t)-1});
    if (!frame || !tracee_set_registers(tracee, &call))
        return -EFAULT;
    ptrace(PTRACE_SETSIGMASK, tracee->tid, sizeof all_signals, &all_signals);
    long pages = follow_mmap(tracee);
    if (pages < 0)
        return (int)pages;

    struct injection *injection = attempt->injection;
    injection->block = (uintptr_t)pages + PAGE_BYTES;
    injection->request = injection->block + BLOCK_REQUEST;
    attempt->block.request.pages = (uintptr_t)pages;
    attempt->block.request.page_bytes = MAPPED_BYTES;
    call = machine_call(&attempt->state, frame, (uintptr_t)pages, (uintptr_t[6]){injection->block});
    if (!target_write(target, (uintptr_t)pages, bootstrap_code, (size_t)(bootstrap_end - bootstrap_code)) ||
        !target_write(target, injection->block, &attempt->block, sizeof attempt->block) ||
        !tracee_set_registers(tracee, &call))
        return -EFAULT;
    tracee_resume(tracee, false);
    if (!await_launch(attempt, tracee))
        return -ETIMEDOUT;
    take_back(attempt, tracee);
    return 0;
}

static void *try_thread(void *context)
{
    struct attempt *attempt = context;
    struct tracee tracee;
    attempt->failure = tracee_seize(&tracee, attempt->tid);
    tracee_interrupt(&tracee);
    if (!tracee_await(&tracee, clock_ns(CLOCK_MONOTONIC) + STOP_PATIENCE_NS))
        attempt->objection = "in a wait that cannot be interrupted";
    else if (!(attempt->objection = judge_objection(attempt->judge, &tracee)))
        attempt->failure = borrow(attempt, &tracee);
    tracee_release(&tracee);
    return NULL;
}

static int try_until_done(struct attempt *attempt, struct error *error)
{
    const struct target *target = attempt->target;
    uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS;
    for (size_t turn = 0; clock_ns(CLOCK_MONOTONIC) < deadline && !interruption_is_pending();
         turn++, nap(RETRY_NS)) {
        struct thread_ids ids = target_threads(target);
        attempt->tid = ids.count ? ids.items[turn % ids.count] : 0;
        free(ids.items);
        if (!attempt->tid)
            return target_refusal(target, ESRCH, error);
        tracee_session(target, try_thread, attempt);
        /* A thread that is ending refuses too. */
        if (attempt->objection && attempt->failure == -EPERM &&
            (attempt->tid == target->pid || turn >= ids.count))
            return target_refusal(target, EPERM, error);
        if (!attempt->objection && attempt->failure)
            return FAIL(error, -attempt->failure, "cannot start a thread in %s: %s; it runs on, untraced",
                        target->name, strerror(-attempt->failure));
        if (!attempt->objection)
            return 0;
    }
    if (interruption_is_pending())
        return FAIL(error, EINTR, "interrupted; %s runs on, untraced", target->name);
    return FAIL(error, EBUSY,
                "no thread of %s could safely be borrowed in five seconds, and the last was %s; try again, "
                "or start it with 'ftrail run'",
                target->name, attempt->objection);
}

int inject(const struct target *target, const struct attach_request *request, uintptr_t entry,
           const char *runtime_path, struct injection *injection, struct error *error)
{
    static const char *const functions[] = {
        "__errno_location", "pthread_create", "pthread_detach", "dlopen", "dlsym", "dlerror", "pthread_join"};
    *injection = (struct injection){0};
    struct attempt attempt = {
        .target = target,
        .judge = judge_create(target),
        .block = {.entry = entry,
                  .patience = timespec_of(STOP_PATIENCE_NS),
                  .thread_name = ATTACH_THREAD_NAME,
                  .entry_name = ATTACH_ENTRY,
                  .request = *request},
        .injection = injection,
    };
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        attempt.block.functions[i] = target_symbol(target->libc, functions[i]);
    snprintf(attempt.block.text, sizeof attempt.block.text, "%s", runtime_path);
    int result = try_until_done(&attempt, error);
    judge_destroy(attempt.judge);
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
