#include "record/relay/process_state.h"

#include "base/proc/lists.h"
#include "base/proc/stat.h"

#include <signal.h>
#include <sys/wait.h>

pid_t process_wait(pid_t wanted, int *status, bool *main_thread_took_signal)
{
    siginfo_t info = {0};
    waitid(wanted < 0 ? P_ALL : P_PID, (id_t)wanted, &info,
           WEXITED | WSTOPPED | WCONTINUED | WNOHANG | WNOWAIT);
    if (!info.si_pid)
        return 0;
    bool was_killed = info.si_code == CLD_KILLED || info.si_code == CLD_DUMPED;
    *main_thread_took_signal = was_killed && proc_stat_of(info.si_pid).began_core_dump;
    return waitpid(info.si_pid, status, WNOHANG | WUNTRACED | WCONTINUED);
}

bool process_is_stopped(pid_t pid)
{
    AUTO_PROC_CLOSE struct proc_file threads = PROC_OPEN("%d/task", pid);
    for (pid_t tid; proc_next_id(&threads, &tid);) {
        char state = proc_stat_of_thread(pid, tid).state;
        if (state && state != 'Z')
            return state == 'T' || state == 't';
    }
    return false;
}

bool process_waits_for_terminal(pid_t pid, pid_t group)
{
    struct proc_stat stat = proc_stat_of(pid);
    if (stat.group != group)
        return false;
    if (stat.stop_signal == SIGTTIN || stat.stop_signal == SIGTTOU)
        return true;
    AUTO_PROC_CLOSE struct proc_file children = PROC_FILE(proc_open("%d/task/%d/children", pid, pid), KB);
    for (pid_t child; proc_next_child(&children, &child);)
        if (process_waits_for_terminal(child, group))
            return true;
    return false;
}

bool process_descends_from(pid_t pid, pid_t ancestor)
{
    while (pid > 1 && pid != ancestor)
        pid = proc_stat_of(pid).parent;
    return ancestor && pid == ancestor;
}
