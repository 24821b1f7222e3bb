/* What kind of signal this is and where it came from, and how to send or raise one. */
#pragma once

#include "base/base.h"

#include <signal.h>

/* Whether this process would be expected to end for it, as for Ctrl-C. */
bool signal_asks_for_end(int number);
/* SIGTTIN and SIGTTOU, which stop a background process that uses the terminal. */
bool signal_asks_for_terminal(int number);
/* Whether it is one of the stop signals that can be caught. */
bool signal_stops(int number);

bool signal_is_from_terminal(const siginfo_t *info);
/* Whether it reports on this process's own children, broken pipes, limits or leases. */
bool signal_is_about_this_process(const siginfo_t *info);
/* 0 if no process has sent it. */
pid_t signal_sender(const siginfo_t *info);

/* Sends a copy of a signal that this process has received. */
void signal_resend(pid_t pid, const siginfo_t *info);
/* For a signal that is blocked. It is blocked again if the process lives on. */
void signal_raise_with_default_action(int number);
