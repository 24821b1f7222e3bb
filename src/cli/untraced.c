#include "cli/untraced.h"

#include "base/pages.h"
#include "cli/cli.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <ucontext.h>
#include <unistd.h>

#define STACK_BYTES (2 * MB)
/* A recorder opens the trail, its directory, the output, two pipes, and a few files that it reads on the way.
 */
#define RECORDER_DESCRIPTORS 14
#define LAUNCHER_DESCRIPTORS 4
/* A recorder holds the rings, copies of them, and the compressor's state. */
#define RECORDER_TO_TRAIL 4

static uint64_t soft_limit(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

/* makecontext() cannot pass pointers, so the arguments wait here. */
static struct {
    int (*run)(int argc, char **argv);
    int argc;
    char **argv;
    int status;
} pending;

static void run_pending(void)
{
    pending.status = pending.run(pending.argc, pending.argv);
}

int run_with_stack(int (*run)(int argc, char **argv), int argc, char **argv)
{
    static ucontext_t caller;
    static ucontext_t callee;
    void *stack = soft_limit(RLIMIT_STACK) < STACK_BYTES ? pages_create(STACK_BYTES) : NULL;
    if (!stack)
        return run(argc, argv);
    /* Threads take their size from the same limit. */
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_setattr_default_np(&attributes);
    pthread_attr_destroy(&attributes);

    pending = (__typeof__(pending)){run, argc, argv, STATUS_FAILED};
    getcontext(&callee);
    callee.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    callee.uc_link = &caller;
    makecontext(&callee, run_pending, 0);
    swapcontext(&caller, &callee);
    return pending.status;
}

static _Noreturn void run_untraced(const struct launch *launch, const char *reason)
{
    say("%s runs untraced, and nothing is recorded: %s", launch->arguments[0], reason);
    struct error error;
    _exit(fail_with(status_for_launch(launch_become_untraced(launch, &error)), &error));
}

static bool has_free_descriptors(int count)
{
    uint64_t limit = min_u64(soft_limit(RLIMIT_NOFILE), INT_MAX);
    for (int fd = 0; count && (uint64_t)fd < limit; fd++)
        count -= fcntl(fd, F_GETFD) < 0;
    return !count;
}

void run_untraced_if_limited(const struct launch *launch, bool stays_as_parent)
{
    /* Writing the trail or standard error may exceed the limit on file size. SIGXFSZ then stays pending,
     * where fail_or_run_untraced() finds it. */
    sigset_t file_size;
    sigemptyset(&file_size);
    sigaddset(&file_size, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &file_size, NULL);
    uint64_t memory = TRAIL_CATALOG_OFFSET;
    if (stays_as_parent) {
        struct buffer_shape shape = live_default_shape(TRAIL_STREAMING, live_count_cpus(), UINT64_MAX);
        memory = (memory + buffer_bytes(&shape, buffer_ready_streams(&shape))) * RECORDER_TO_TRAIL;
    }
    if (soft_limit(RLIMIT_AS) < memory)
        run_untraced(launch, untraced_explain(UNTRACED_ADDRESS_SPACE));
    if (soft_limit(RLIMIT_DATA) < memory)
        run_untraced(launch, untraced_explain(UNTRACED_DATA));
    if (!has_free_descriptors(stays_as_parent ? RECORDER_DESCRIPTORS : LAUNCHER_DESCRIPTORS))
        run_untraced(launch, "the limit on open files (ulimit -n) leaves no room for ftrail");
}

void run_untraced_for_lack_of_processes(const struct launch *launch)
{
    run_untraced(launch, "the limit on processes (ulimit -u) leaves no room for ftrail");
}

int fail_or_run_untraced(const struct launch *launch, int failure, const struct error *error)
{
    sigset_t pending_signals;
    sigpending(&pending_signals);
    if (launch && sigismember(&pending_signals, SIGXFSZ))
        run_untraced(launch, "the limit on file size (ulimit -f) leaves no room for ftrail's shared memory");
    say_error(error);
    if (launch && failure == -ENOMEM && soft_limit(RLIMIT_AS) != RLIM_INFINITY)
        run_untraced(launch, "the limit on address space (ulimit -v) may leave no room for ftrail");
    if (launch && failure == -EAGAIN)
        run_untraced(launch, "the limit on processes (ulimit -u) may leave no room for ftrail");
    return STATUS_FAILED;
}
