#include "base/process_status.h"

#include "base/io.h"

#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

/* As proc_pid_stat(5) numbers them. */
enum field {
    FIELD_PARENT = 4,
    FIELD_GROUP = 5,
    FIELD_FLAGS = 9,
    FIELD_THREADS = 20,
    FIELD_START = 22,
    FIELD_ENVIRONMENT_END = 51,
    FIELD_EXIT_CODE = 52,
};

#define FLAG_DUMPS_CORE 0x200
#define FLAG_KERNEL_THREAD 0x200000

struct process_status process_status_of(pid_t pid)
{
    char path[32] = "/proc/self/stat";
    if (pid)
        snprintf(path, sizeof path, "/proc/%d/stat", pid);
    char text[2048];
    char *at = read_short_file(path, sizeof text, text) == 0 ? strrchr(text, ')') : NULL;
    if (!at || strlen(at) < strlen(") S"))
        return (struct process_status){.has_ended = true};
    char state = at[2];
    at += strlen(") S");
    uint64_t fields[FIELD_EXIT_CODE + 1];
    for (size_t field = FIELD_PARENT; field < COUNT_OF(fields); field++)
        fields[field] = strtoull(at, &at, 10);
    return (struct process_status){
        .state = state,
        .parent = (pid_t)fields[FIELD_PARENT],
        .group = (pid_t)fields[FIELD_GROUP],
        .is_kernel_thread = fields[FIELD_FLAGS] & FLAG_KERNEL_THREAD,
        .began_core_dump = fields[FIELD_FLAGS] & FLAG_DUMPS_CORE,
        .has_ended = (state == 'Z' || state == 'X') && fields[FIELD_THREADS] <= 1,
        .start_ticks = fields[FIELD_START],
        .stop_signal = state == 'T' ? (int)fields[FIELD_EXIT_CODE] : 0,
        .has_environment = fields[FIELD_ENVIRONMENT_END] != 0,
    };
}

pid_t process_wait(pid_t wanted, int *status, bool *main_thread_took_signal)
{
    siginfo_t info = {0};
    waitid(wanted < 0 ? P_ALL : P_PID, (id_t)wanted, &info,
           WEXITED | WSTOPPED | WCONTINUED | WNOHANG | WNOWAIT);
    if (!info.si_pid)
        return 0;
    bool was_killed = info.si_code == CLD_KILLED || info.si_code == CLD_DUMPED;
    *main_thread_took_signal = was_killed && process_status_of(info.si_pid).began_core_dump;
    return waitpid(info.si_pid, status, WNOHANG | WUNTRACED | WCONTINUED);
}

bool process_is_stopped(pid_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *threads = opendir(path);
    if (!threads)
        return false;
    char state = 0;
    for (const struct dirent *entry; (!state || state == 'Z') && (entry = readdir(threads));)
        if (entry->d_name[0] != '.')
            state = process_status_of((pid_t)strtol(entry->d_name, NULL, 10)).state;
    closedir(threads);
    return state == 'T' || state == 't';
}

bool process_waits_for_terminal(pid_t pid, pid_t group)
{
    struct process_status status = process_status_of(pid);
    if (status.group != group || status.stop_signal == SIGTTIN || status.stop_signal == SIGTTOU)
        return status.group == group;
    char path[64];
    char children[1024];
    snprintf(path, sizeof path, "/proc/%d/task/%d/children", pid, pid);
    read_short_file(path, sizeof children, children);
    char *rest = children;
    for (pid_t child; (child = (pid_t)strtol(rest, &rest, 10));)
        if (process_waits_for_terminal(child, group))
            return true;
    return false;
}
