/*
 * The thread sleeps on the trail's generation, with every signal blocked. It also wakes for the governor,
 * and now and then to check whether the recorder has died. Once the main thread may have left, it also checks
 * whether it is the process's last thread, and if so, it ends.
 */
#include "runtime/trail/control_thread.h"

#include "base/pages.h"
#include "base/system_call.h"
#include "runtime/core/confinement.h"
#include "runtime/core/loader.h"
#include "runtime/core/lock.h"
#include "runtime/core/process.h"
#include "runtime/core/thread.h"
#include "runtime/levels/governor.h"
#include "runtime/trail/apply.h"
#include "runtime/trail/join.h"
#include "runtime/trail/leave.h"
#include "runtime/trail/publish.h"
#include "runtime/trail/registration.h"
#include "runtime/trail/state.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/single_threaded.h>
#include <sys/stat.h>

/* libc takes the program's TLS out of the stack, so a larger one is tried if this is too small. */
#define STACK_BYTES (512 * KB)
#define STACK_MAX_BYTES (512 * MB)
#define LAST_CHECK_NS (10 * NS_PER_MS)
#define LAST_CHECK_MAX_NS (200 * NS_PER_MS)
#define STOP_NAP_NS (20 * NS_PER_US)
/* glibc sends it to each thread for setuid(). */
#define SETXID_SIGNAL (__SIGRTMIN + 1)

static struct control_thread *const control = &trail_state.control;

static void catch_up(void)
{
    /*
     * A tool raises `generation` and then reads the registry, while this process has registered and now reads
     * `generation`. So either the tool waits for this process, or this load sees the tool's change.
     */
    uint32_t generation = __atomic_load_n(&runtime.trail.header->generation, __ATOMIC_SEQ_CST);
    registration_answer(generation, apply_settings());
}

/*
 * /proc/self/task still counts a main thread that has left, but that has no working directory. This opens
 * nothing, because the program may have no descriptor to spare, or count on getting the lowest. Without /proc
 * it uses libc's count of threads, which misses a thread that ended by a plain system call.
 */
static bool is_last_thread(void)
{
    enum {
        LINKS_WITH_TWO_THREADS = 4
    };
    struct stat threads;
    if (stat("/proc/self/task", &threads) < 0)
        return LOAD(control->has_seen_exit) || !loader.thread_count || LOAD(*loader.thread_count) == 1;
    return threads.st_nlink == LINKS_WITH_TWO_THREADS &&
           SYSTEM_CALL(SYS_readlinkat, AT_FDCWD, (long)"/proc/self/cwd", (long)&(char){0}, 1) == -ENOENT;
}

/*
 * A sanitizer must not see the thread, or it would number the program's threads differently in its reports.
 */
#define PAST_SANITIZERS(function)                                                                            \
    (loader_libc(#function) ? (__typeof__(function) *)loader_libc(#function) : (function))

static void join_thread(void)
{
    int cancelling;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
    PAST_SANITIZERS(pthread_join)(control->handle, NULL);
    pthread_setcancelstate(cancelling, NULL);
    control->needs_join = false;
}

static void *outlive_control_thread(void *unused)
{
    join_thread();
    return unused;
}

/*
 * libc runs the exit handlers on the last thread. So the control thread starts another one to outlive it,
 * which has a usual stack and the program's signal mask.
 */
static void leave_last(void)
{
    pthread_t successor;
    registration_set_state(0, PROCESS_FROZEN);
    SYSTEM_CALL(SYS_rt_sigprocmask, SIG_SETMASK, (long)&control->program_signals, 0,
                sizeof control->program_signals);
    PAST_SANITIZERS(pthread_create)(&successor, NULL, outlive_control_thread, NULL);
}

static bool must_leave(void)
{
    return registration_must_leave() || runtime_recording_is_over();
}

/* The tool that waits for the process to leave is told only after the code has been restored. */
static void leave_for_good(void)
{
    size_t jumps_left = leave_stop_tracing();
    registration_leave(jumps_left > 0);
    leave_trail();
}

/* Each argument is 0 if that job needs no timeout. The result is 0 for a sleep without one. */
static uint64_t time_to_sleep(uint64_t until_round, uint64_t until_last_check)
{
    if (until_round)
        return until_round;
    if (until_last_check)
        return until_last_check;
    /* Nothing wakes the thread when a recorder dies. */
    return runtime.changeable ? 0 : LAST_CHECK_MAX_NS;
}

static void *follow(void *unused)
{
    const uint32_t *generation = &runtime.trail.header->generation;
    SYSTEM_CALL(SYS_prctl, PR_SET_NAME, (long)CONTROL_THREAD_NAME);
    uint32_t tid = (uint32_t)SYSTEM_CALL(SYS_gettid);
    registration_set_state(tid, PROCESS_FOLLOWS);
    STORE_RELEASE(control->tid, tid);
    futex_wake_all(&control->tid);
    for (uint64_t timeout = 0; LOAD_ACQUIRE(control->state) == CONTROL_RUNNING;) {
        if (LOAD(*generation) != registration_applied())
            catch_up();
        if (must_leave()) {
            leave_for_good();
            STORE(control->needs_join, true);
            COMPARE_EXCHANGE(control->state, CONTROL_RUNNING, CONTROL_ABSENT);
            break;
        }
        if (LOAD(control->may_be_last)) {
            STORE(control->is_polling, true);
            timeout = timeout ? min_u64(2 * timeout, LAST_CHECK_MAX_NS) : LAST_CHECK_NS;
            if (is_last_thread() && COMPARE_EXCHANGE(control->state, CONTROL_RUNNING, CONTROL_ABSENT)) {
                leave_last();
                break;
            }
        }
        futex_wait_as(generation, registration_applied(), time_to_sleep(governor_round(), timeout),
                      governor_wake_bit());
    }
    return unused;
}

static int create_on_stack(size_t size)
{
    if (control->stack_bytes < size) {
        pages_destroy(control->stack, control->stack_bytes);
        control->stack = pages_create(size);
        control->stack_bytes = control->stack ? size : 0;
    }
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (!control->stack || pthread_attr_setstack(&attributes, control->stack, control->stack_bytes) != 0)
        return -ENOMEM;
    return -PAST_SANITIZERS(pthread_create)(&control->handle, &attributes, follow, NULL);
}

static int create_thread(void)
{
    if (control->needs_join)
        join_thread();
    /* libc's own two signals stay unblocked, since setuid() waits for every thread to handle one of them. */
    uint64_t all_signals = ~(UINT64_C(3) << (__SIGRTMIN - 1));
    SYSTEM_CALL(SYS_rt_sigprocmask, SIG_BLOCK, (long)&all_signals, (long)&control->program_signals,
                sizeof all_signals);
    control->found_setxid_ignored |= signal_is_ignored(SETXID_SIGNAL);
    int result = -EINVAL;
    for (size_t size = STACK_BYTES; result == -EINVAL && size <= STACK_MAX_BYTES; size *= 4)
        result = create_on_stack(size);
    SYSTEM_CALL(SYS_rt_sigprocmask, SIG_SETMASK, (long)&control->program_signals, 0, sizeof all_signals);
    return result;
}

void control_thread_start(void)
{
    int saved_errno = errno;
    control->tid = 0;
    /* In the child of a fork, the parent's control thread does not exist, and must not be joined. */
    control->needs_join &= control->birth == process.birth;
    control->birth = process.birth;
    control->is_polling = false;
    STORE_RELEASE(control->state, CONTROL_RUNNING);
    struct control_start *start =
        runtime.joined ? control_starts_add(&runtime.trail.header->control_starts, thread_libc_tid()) : NULL;
    if (LOAD(runtime.confined) || !start || create_thread() < 0) {
        STORE_RELEASE(control->state, CONTROL_ABSENT);
        registration_set_state(0, PROCESS_FROZEN);
    }
    /*
     * The tools notice an exec only by the thread's id going away, and the program may exec at once. So wait
     * until the id is in the registry.
     */
    while (LOAD(control->state) == CONTROL_RUNNING && !LOAD_ACQUIRE(control->tid))
        futex_wait(&control->tid, 0, 0);
    if (start)
        STORE(start->tid, LOAD(control->tid) ? LOAD(control->tid) : UINT32_MAX);
    COMPARE_EXCHANGE(control->stopper, __builtin_thread_pointer(), NULL);
    errno = saved_errno;
}

/*
 * The child of a fork past libc, and a borrower (see tls.h), see the state of a control thread that is not
 * theirs.
 */
static bool is_ours(void)
{
    return control->birth && control->birth == LOAD(process.birth) &&
           (!tls.borrowers || (uint32_t)SYSTEM_CALL(SYS_getpid) == process.pid);
}

bool control_thread_stop(void)
{
    /* A signal handler may have interrupted this very thread's stop. */
    const void *self = __builtin_thread_pointer();
    if (LOAD(control->state) == CONTROL_ABSENT || !is_ours() || LOAD(control->stopper) == self)
        return false;
    while (!COMPARE_EXCHANGE(control->stopper, NULL, self))
        runtime_nap(STOP_NAP_NS);
    if (!COMPARE_EXCHANGE(control->state, CONTROL_RUNNING, CONTROL_STOPPING)) {
        STORE_RELEASE(control->stopper, NULL);
        return false;
    }
    int saved_errno = errno;
    while (!LOAD_ACQUIRE(control->tid))
        runtime_nap(STOP_NAP_NS);
    registration_set_state(0, PROCESS_FOLLOWS);
    while (SYSTEM_CALL(SYS_tgkill, process.pid, control->tid, 0) == 0) {
        futex_wake_all(&runtime.trail.header->generation);
        runtime_nap(STOP_NAP_NS);
    }
    join_thread();
    errno = saved_errno;
    return true;
}

void control_thread_leave(void)
{
    bool was_stopped = control_thread_stop();
    if (runtime.joined)
        leave_for_good();
    if (was_stopped)
        control_thread_start();
}

bool control_thread_await_leaving(void)
{
    if (control_thread_stop())
        control_thread_start();
    return !runtime.joined;
}

bool control_thread_runs(void)
{
    return LOAD(control->state) == CONTROL_RUNNING && LOAD(control->tid) && is_ours();
}

void control_thread_may_be_last(void)
{
    STORE(control->has_seen_exit, true);
    STORE(control->may_be_last, true);
    while (control_thread_runs() && !LOAD(control->is_polling)) {
        futex_wake_all(&runtime.trail.header->generation);
        runtime_nap(STOP_NAP_NS);
    }
}

/* libc calls this when the main thread leaves by pthread_exit() or is cancelled, and not at exit(). */
static void notice_leader_leaving(void *unused)
{
    (void)unused;
    control_thread_may_be_last();
}

/*
 * Registers the process, and starts its control thread. Without `may_start`, this makes no system call, and
 * the process keeps the settings that it has.
 */
static void register_and_start(bool may_start)
{
    control->state = CONTROL_ABSENT;
    control->stopper = NULL;
    control->has_seen_exit = false;
    bool is_registered = registration_take(may_start) == 0;
    registration_set_state(0, may_start ? PROCESS_FOLLOWS : PROCESS_FROZEN);
    if (!may_start)
        return;
    if (!is_registered) {
        runtime_lock();
        publish_note("more than %d processes joined; writers do not wait for the later ones", REGISTRY_SIZE);
        runtime_unlock();
    }
    catch_up();
    /*
     * If a thread other than the main one is joining, the main thread's key cannot be set, so the control
     * thread has to poll from the start.
     */
    control->may_be_last = !control->has_leader_key || (uint32_t)SYSTEM_CALL(SYS_gettid) != process.pid ||
                           loader.set_specific(control->leader_key, control) != 0;
    control_thread_start();
}

bool control_thread_is_needed(void)
{
    return runtime.changeable || runtime.is_attached || governor_is_needed();
}

void control_thread_begin(void)
{
    if (!control_thread_is_needed())
        return;
    control->has_leader_key =
        control->has_leader_key || pthread_key_create(&control->leader_key, notice_leader_leaving) == 0;
    register_and_start(!LOAD(runtime.confined));
}

void control_thread_after_fork_in_child(void)
{
    int saved_errno = errno;
    if (control_thread_is_needed())
        register_and_start(!confinement_is_possible());
    errno = saved_errno;
}

/* No tool can tell when a process in another pid namespace has ended, so it frees its own entry. */
static __attribute__((destructor)) void leave(void)
{
    if (runtime.foreign && is_ours())
        registration_release_at_exit();
}

bool control_thread_prepare_exec(struct kernel_action *saved)
{
    /* A program that has started threads itself would have glibc's handler even untraced, and may need it. */
    if (!control->found_setxid_ignored || confinement_is_likely() || !loader.thread_count ||
        LOAD(*loader.thread_count) > 1U + control_thread_runs())
        return false;
    return signal_exchange_action(SETXID_SIGNAL, &(struct kernel_action){.handler = HANDLER_IGNORE}, saved) ==
           0;
}

void control_thread_undo_exec(const struct kernel_action *saved)
{
    signal_exchange_action(SETXID_SIGNAL, saved, NULL);
}

bool program_has_one_thread(void)
{
    return __libc_single_threaded ||
           (loader.thread_count && LOAD(*loader.thread_count) == 2 && control_thread_runs());
}
