#include "attach/helper.h"

#include "base/io.h"
#include "clock/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define SIGNAL_CHECK_MS 10

/*
 * This lies in memory that the command and the helper share. The helper's release store of `is_done`
 * publishes `result` and `error`, and pairs with the acquire load in helper_run().
 */
struct helper_state {
    bool is_interrupted;
    bool is_done;
    int result;
    struct error error;
};

/* These two are set only in the helper process. */
static const struct helper_state *own_state;
static pid_t command;

bool interruption_is_pending(void)
{
    sigset_t pending;
    sigpending(&pending);
    return sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) || sigismember(&pending, SIGHUP) ||
           (own_state && (LOAD(own_state->is_interrupted) || getppid() != command));
}

int interruption_explain(const char *name, struct error *error)
{
    return FAIL(error, EINTR, "interrupted; %s runs on, untraced", name);
}

void pause_for(uint64_t ns)
{
    struct timespec pause = timespec_of(ns);
    nanosleep(&pause, NULL);
}

static int fork_and_wait(int (*work)(void *, struct error *), void *context, struct helper_state *state)
{
    /*
     * The pipe closes when the helper exits. That can be waited for, whatever the caller does with SIGCHLD.
     */
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    pid_t parent = getpid();
    pid_t child = fork();
    if (child == 0) {
        own_state = state;
        command = parent;
        setsid();
        prctl(PR_SET_NAME, "ftrail-ptrace");
        /* tracee_await() waits for SIGCHLD, which the kernel does not send for a stop if it is ignored. */
        signal(SIGCHLD, SIG_DFL);
        state->result = work(context, &state->error);
        STORE_RELEASE(state->is_done, true);
        _exit(0);
    }
    int result = child < 0 ? -errno : 0;
    close(ends[1]);
    while (child > 0 && poll(&(struct pollfd){.fd = ends[0]}, 1, SIGNAL_CHECK_MS) <= 0)
        STORE(state->is_interrupted, interruption_is_pending());
    close(ends[0]);
    if (child > 0)
        waitpid(child, NULL, 0);
    return result;
}

int helper_run(int (*work)(void *context, struct error *error), void *context, struct error *error)
{
    struct helper_state *state =
        mmap(NULL, sizeof *state, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (state == MAP_FAILED)
        return FAIL(error, errno, "cannot map memory for attaching: %s", strerror(errno));
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    int result = fork_and_wait(work, context, state);
    if (result < 0)
        error_format(error, "cannot start the process that attaches: %s; check the limits (ulimit -u, -n)",
                     strerror(-result));
    else if (!LOAD_ACQUIRE(state->is_done))
        result = FAIL(error, EINTR, "the process that attaches was killed; try again");
    else if ((result = state->result) < 0)
        *error = state->error;
    munmap(state, sizeof *state);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return result;
}
