#include "attach/helper.h"

#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define SIGNAL_CHECK_MS 10

/* Shared by the command and the helper. */
struct exchange {
    bool is_interrupted;
    bool is_done;
    int result;
    struct error error;
};

/* These two are set in the helper alone. */
static const struct exchange *own_exchange;
static pid_t command;

bool interruption_is_pending(void)
{
    sigset_t pending;
    sigpending(&pending);
    return sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) || sigismember(&pending, SIGHUP) ||
           (own_exchange && (LOAD(own_exchange->is_interrupted) || getppid() != command));
}

static int fork_and_wait(int (*work)(void *, struct error *), void *context, struct exchange *exchange)
{
    /* The helper's end closes the pipe, whatever the caller does with SIGCHLD. */
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    pid_t parent = getpid();
    pid_t child = fork();
    if (child == 0) {
        own_exchange = exchange;
        command = parent;
        setsid();
        prctl(PR_SET_NAME, "ftrail-ptrace");
        /* If that is ignored, a tracee's stop does not raise it. */
        signal(SIGCHLD, SIG_DFL);
        exchange->result = work(context, &exchange->error);
        STORE_RELEASE(exchange->is_done, true);
        _exit(0);
    }
    int result = child < 0 ? -errno : 0;
    close(ends[1]);
    while (child > 0 && poll(&(struct pollfd){.fd = ends[0]}, 1, SIGNAL_CHECK_MS) <= 0)
        STORE(exchange->is_interrupted, interruption_is_pending());
    close(ends[0]);
    if (child > 0)
        waitpid(child, NULL, 0);
    return result;
}

int helper_run(int (*work)(void *context, struct error *error), void *context, struct error *error)
{
    struct exchange *exchange =
        mmap(NULL, sizeof *exchange, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (exchange == MAP_FAILED)
        return FAIL(error, errno, "cannot map memory for attaching: %s", strerror(errno));
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    int result = fork_and_wait(work, context, exchange);
    if (result < 0)
        error_format(error, "cannot start the process that attaches: %s; check the limits (ulimit -u, -n)",
                     strerror(-result));
    else if (!LOAD_ACQUIRE(exchange->is_done))
        result = FAIL(error, EINTR, "the process that attaches was killed; try again");
    else if ((result = exchange->result) < 0)
        *error = exchange->error;
    munmap(exchange, sizeof *exchange);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return result;
}
