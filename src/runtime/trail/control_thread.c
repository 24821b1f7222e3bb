/*
 * The thread sleeps on the trail's generation, with every signal blocked. It wakes for nothing else, except
 * to keep to a budget, and to look now and then whether a recorder has died. Once the main thread may have
 * left, it also looks whether it is the last thread, and if so, ends.
 */
#include "runtime/trail/control_thread.h"

#include "base/pages.h"
#include "base/system_call.h"
#include "runtime/core/confinement.h"
#include "runtime/core/loader.h"
#include "runtime/core/lock.h"
#include "runtime/core/process.h"
#include "runtime/core/thread.h"
#include "runtime/trail/apply.h"
#include "runtime/trail/budget.h"
#include "runtime/trail/leave.h"
#include "runtime/trail/publish.h"
#include "runtime/trail/registration.h"
#include "runtime/trail/state.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>

/* libc takes the program's TLS out of it. */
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
    /* Pairs with the writer's: either it sees this member, or this sees its change. */
    uint32_t generation = __atomic_load_n(&runtime.trail.header->generation, __ATOMIC_SEQ_CST);
    registration_answer(generation, apply_settings());
}

/*
 * A leader that has left is still counted, but has no directory. This opens nothing: the program may have no
 * descriptor to spare, or count on getting the lowest. Without /proc, libc's count misses a raw exit.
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

/* A sanitizer must not hear of the thread: it would number the program's threads differently in its reports.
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

/* libc runs the exit handlers on the last thread. They get a usual stack, and the program's signals. */
static void leave_last(void)
{
    pthread_t heir;
    registration_set_state(0, PROCESS_FROZEN);
    SYSTEM_CALL(SYS_rt_sigprocmask, SIG_SETMASK, (long)&control->program_signals, 0,
                sizeof control->program_signals);
    PAST_SANITIZERS(pthread_create)(&heir, NULL, outlive_control_thread, NULL);
}

static bool must_leave(void)
{
    return registration_must_leave() || runtime_recording_is_over();
}

/* Whoever waits for that hears of it only when the code is as it was. */
static void leave_for_good(void)
{
    size_t jumps_left = leave_stop_tracing();
    registration_leave(jumps_left > 0);
    leave_trail();
}

static void *follow(void *unused)
{
    const uint32_t *generation = &runtime.trail.header->generation;
    SYSTEM_CALL(SYS_prctl, PR_SET_NAME, (long)"ftrail");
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
        uint64_t pause = budget_keep();
        futex_wait(generation, registration_applied(),
                   pause                           ? pause
                   : timeout || runtime.changeable ? timeout
                                                   : LAST_CHECK_MAX_NS);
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
        return ENOMEM;
    return PAST_SANITIZERS(pthread_create)(&control->handle, &attributes, follow, NULL);
}

static bool create_thread(void)
{
    if (control->needs_join)
        join_thread();
    /* But for libc's own two: setuid() waits for every thread to take one of them. */
    uint64_t all_signals = ~(UINT64_C(3) << (__SIGRTMIN - 1));
    SYSTEM_CALL(SYS_rt_sigprocmask, SIG_BLOCK, (long)&all_signals, (long)&control->program_signals,
                sizeof all_signals);
    control->found_setxid_ignored |= signal_is_ignored(SETXID_SIGNAL);
    int failure = EINVAL;
    for (size_t size = STACK_BYTES; failure == EINVAL && size <= STACK_MAX_BYTES; size *= 4)
        failure = create_on_stack(size);
    SYSTEM_CALL(SYS_rt_sigprocmask, SIG_SETMASK, (long)&control->program_signals, 0, sizeof all_signals);
    return !failure;
}

void control_thread_start(void)
{
    int saved_errno = errno;
    control->tid = 0;
    /* The thread of a parent is gone without a join. */
    control->needs_join &= control->birth == process.birth;
    control->birth = process.birth;
    control->is_polling = false;
    STORE_RELEASE(control->state, CONTROL_RUNNING);
    if (LOAD(runtime.confined) || !runtime.joined || !create_thread()) {
        STORE_RELEASE(control->state, CONTROL_ABSENT);
        registration_set_state(0, PROCESS_FROZEN);
    }
    /* Only its id tells writers of an exec, which may come at once. */
    while (LOAD(control->state) == CONTROL_RUNNING && !LOAD_ACQUIRE(control->tid))
        futex_wait(&control->tid, 0, 0);
    COMPARE_EXCHANGE(control->stopper, __builtin_thread_pointer(), NULL);
    errno = saved_errno;
}

/* A raw fork's child, and a guest, see the state of a thread that is not theirs. */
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

/* Without `may_start`, it makes no system call, and the process keeps the settings that it has. */
static void enrol(bool may_start)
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
    /* After a late join by another thread, the leader is out of reach. */
    control->may_be_last = !control->has_leader_key || (uint32_t)SYSTEM_CALL(SYS_gettid) != process.pid ||
                           loader.set_specific(control->leader_key, control) != 0;
    control_thread_start();
}

bool control_thread_is_needed(void)
{
    return runtime.changeable || runtime.is_attached || top_settings()->budget;
}

void control_thread_begin(void)
{
    if (!control_thread_is_needed())
        return;
    control->has_leader_key =
        control->has_leader_key || pthread_key_create(&control->leader_key, notice_leader_leaving) == 0;
    enrol(!LOAD(runtime.confined));
}

void control_thread_after_fork_in_child(void)
{
    int saved_errno = errno;
    if (control_thread_is_needed())
        enrol(!confinement_is_possible());
    errno = saved_errno;
}

/* Nobody else can tell when a process in another pid namespace has ended. */
static __attribute__((destructor)) void leave(void)
{
    if (runtime.foreign && is_ours())
        registration_release_at_exit();
}

bool control_thread_prepare_exec(struct kernel_action *saved)
{
    /* With a thread of its own, the program would have that handler untraced too, and may need it. */
    if (!control->found_setxid_ignored || confinement_is_likely() || !loader.thread_count ||
        LOAD(*loader.thread_count) > 1U + control_thread_runs())
        return false;
    return signal_exchange_action(SETXID_SIGNAL, &(struct kernel_action){.handler = HANDLER_IGNORE}, saved);
}

void control_thread_undo_exec(const struct kernel_action *saved)
{
    signal_exchange_action(SETXID_SIGNAL, saved, NULL);
}
