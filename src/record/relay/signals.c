#include "record/relay/signals.h"

#include <sys/syscall.h>
#include <unistd.h>

bool signal_asks_for_end(int number)
{
    /* A blocked signal arrives even if it is ignored, as this one is under nohup. */
    struct sigaction action;
    if (number == SIGHUP)
        return sigaction(number, NULL, &action) < 0 || action.sa_handler != SIG_IGN;
    return number == SIGINT || number == SIGQUIT || number == SIGTERM;
}

bool signal_asks_for_terminal(int number)
{
    return number == SIGTTIN || number == SIGTTOU;
}

bool signal_stops(int number)
{
    return number == SIGTSTP || signal_asks_for_terminal(number);
}

bool signal_is_from_terminal(const siginfo_t *info)
{
    int number = info->si_signo;
    return info->si_code == SI_KERNEL &&
           (number == SIGINT || number == SIGQUIT || number == SIGWINCH || signal_stops(number));
}

bool signal_is_about_this_process(const siginfo_t *info)
{
    if (info->si_code == SI_KERNEL)
        return info->si_signo == SIGXCPU;
    return info->si_code > 0 || (info->si_code == SI_USER && info->si_pid == getpid());
}

pid_t signal_sender(const siginfo_t *info)
{
    return info->si_code == SI_USER || info->si_code == SI_QUEUE || info->si_code == SI_TKILL ? info->si_pid
                                                                                              : 0;
}

void signal_resend(pid_t pid, const siginfo_t *info)
{
    /* The kernel lets a queued signal keep its sender and its value. */
    if (info->si_code < 0 && info->si_code != SI_TKILL)
        syscall(SYS_rt_sigqueueinfo, pid, info->si_signo, info);
    else
        kill(pid, info->si_signo);
}

void signal_raise_with_default_action(int number)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    signal(number, SIG_DFL);
    raise(number);
    pthread_sigmask(SIG_UNBLOCK, &one, NULL);
    pthread_sigmask(SIG_BLOCK, &one, NULL);
}
