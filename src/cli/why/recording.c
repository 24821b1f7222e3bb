/* "ftrail record" ends as its program did, and so runs in a child. */
#include "cli/why/recording.h"

#include "cli/commands/commands.h"
#include "cli/why/subject.h"
#include "collect/perf/sched.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

/* A program that was started for the purpose can bear more than one that is serving others. */
#define BUDGET_FOR_COMMAND "100"
#define BUDGET_FOR_PROCESS "10"

struct record_arguments {
    ARRAY(char *) all;
};

static void add(struct record_arguments *arguments, const char *flag, const char *value)
{
    ARRAY_PUSH(arguments->all, string_copy(flag));
    if (value)
        ARRAY_PUSH(arguments->all, string_copy(value));
}

/* A command inherits this process's seccomp filter, which the runtime cannot see. So a child tries the call.
 */
static bool command_survives_fetching(void)
{
    if (prctl(PR_GET_SECCOMP) <= 0)
        return true;
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        process_vm_readv(getpid(), NULL, 0, NULL, 0, 0);
        _exit(0);
    }
    int status;
    return child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status);
}

static void add_subject(struct record_arguments *arguments, const struct why_recording *recording,
                        bool may_fetch)
{
    struct subject_plan plan;
    subject_plan_init(&plan, recording);
    AUTO_FREE char *module = plan.library ? string_format(":mod:%s", plan.library) : NULL;
    AUTO_FREE char *function = string_format("%s%s", recording->function,
                                             module && !strstr(recording->function, module) ? module : "");
    if (may_fetch)
        add(arguments, "--args", function);
    else
        say("no arguments are recorded, since a seccomp filter would kill the program for reading them");
    if (recording->has_filter) {
        add(arguments, "-l", function);
    } else if (module) {
        add(arguments, "-l", "*");
        add(arguments, "-l", module);
    }
    if (plan.is_in_libc)
        add(arguments, "--libcalls", NULL);
    if (plan.is_python)
        add(arguments, "--python", NULL);
    if (plan.probe && may_fetch)
        add(arguments, "--probe", plan.probe);
    subject_plan_deinit(&plan);
}

static _Noreturn void run_recorder(const struct why_recording *recording, bool may_fetch)
{
    struct record_arguments arguments = {0};
    add(&arguments, "record", NULL);
    add(&arguments, "-p", "function_graph");
    add(&arguments, "-o", recording->path);
    bool has_perf = perf_check(&(struct error){0}) == 0;
    add(&arguments, "-e", has_perf ? "wait,sched:sched_switch,page_fault_user" : "wait");
    AUTO_FREE char *usage =
        !has_perf && recording->function ? string_format("%s:usage", recording->function) : NULL;
    if (usage)
        add(&arguments, "-l", usage);
    if (!recording->has_budget)
        add(&arguments, "--budget", recording->command ? BUDGET_FOR_COMMAND : BUDGET_FOR_PROCESS);
    if (recording->function)
        add_subject(&arguments, recording, may_fetch);
    ARRAY_APPEND(arguments.all, recording->flags.items, recording->flags.count);
    if (recording->command)
        add(&arguments, "--", NULL);
    for (char **word = recording->command; word && *word; word++)
        ARRAY_PUSH(arguments.all, *word);
    ARRAY_PUSH(arguments.all, NULL);
    if (recording->keeps_output_clear)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    optind = 0;
    _exit(record_command.run((int)arguments.all.count - 1, arguments.all.items));
}

/* The terminal sends its signals to the child as well. Those that were sent to this process alone are passed
 * on. */
static int await_recorder(pid_t child, const sigset_t *signals)
{
    int status = 0;
    for (siginfo_t info; waitpid(child, &status, WNOHANG) == 0;)
        if (sigwaitinfo(signals, &info) > 0 && info.si_signo != SIGCHLD && info.si_code != SI_KERNEL)
            kill(child, info.si_signo);
    return status;
}

int why_record(const struct why_recording *recording)
{
    struct stat before = {0};
    struct stat after = {0};
    if (stat(recording->path, &before) == 0 && !S_ISREG(before.st_mode)) {
        say("%s is not a regular file, and the trail has to be read back; give -o another", recording->path);
        return STATUS_USAGE;
    }
    sigset_t signals;
    sigset_t earlier;
    sigemptyset(&signals);
    static const int numbers[] = {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        sigaddset(&signals, numbers[i]);
    sigprocmask(SIG_BLOCK, &signals, &earlier);
    sighandler_t on_child = signal(SIGCHLD, SIG_DFL);
    bool may_fetch = !recording->command || command_survives_fetching();
    pid_t child = fork();
    if (child == 0) {
        signal(SIGCHLD, on_child);
        sigprocmask(SIG_SETMASK, &earlier, NULL);
        run_recorder(recording, may_fetch);
    }
    int status = child > 0 ? await_recorder(child, &signals) : 0;
    if (child < 0)
        say("cannot start the recorder: %s", strerror(errno));
    while (sigtimedwait(&signals, NULL, &(struct timespec){0}) > 0)
        continue;
    sigprocmask(SIG_SETMASK, &earlier, NULL);
    if (stat(recording->path, &after) == 0 &&
        memcmp(&after.st_mtim, &before.st_mtim, sizeof after.st_mtim) != 0)
        return 0;
    return WIFEXITED(status) && WEXITSTATUS(status) ? WEXITSTATUS(status) : STATUS_FAILED;
}

void why_recording_deinit(struct why_recording *recording)
{
    for (size_t i = 0; i < recording->flags.count; i++)
        free(recording->flags.items[i]);
    free(recording->flags.items);
}
