/*
 * Finds out whom else a signal was sent to. The kernel does not say, but a signal that was sent to the
 * process group, or to every process of a service, also reaches a signal monitor, and one to this pid alone
 * does not.
 *
 * The copies do not arrive at once: a supervisor signals processes one by one, and timeout(1) signals its
 * child and then its group. So each signal waits here until its sender has had time to finish, and the
 * monitors' reports wait likewise for the signals that they match.
 */
#pragma once

#include "base/memory.h"
#include "record/relay/signal_monitor.h"

#include <signal.h>

enum monitor_place {
    MONITOR_IN_GROUP,
    MONITOR_OUTSIDE,
    MONITOR_PLACES,
};

/* A signal that this process has received, and has neither passed on nor dropped. */
struct queued_signal {
    siginfo_t info;
    uint64_t time;
    bool came_early; /* before the program existed */
    bool is_from_program;
    bool seen_by[MONITOR_PLACES];
};

struct queued_report {
    struct signal_report report; /* its number is 0 once it can match no further signal */
    enum monitor_place place;
    uint64_t time;
    uint64_t matched_at; /* 0 until a signal has matched it */
};

/* A zeroed struct is empty, and has no monitors. Both arrays are in the order of arrival. */
struct signal_queue {
    struct signal_monitor monitors[MONITOR_PLACES];
    ARRAY(struct queued_signal) signals;
    ARRAY(struct queued_report) reports;
};

/* Also stops the monitors. */
void signal_queue_deinit(struct signal_queue *queue);

/* If not, further signals have to wait in the kernel, within its limits. */
bool signal_queue_has_room(const struct signal_queue *queue);
bool signal_queue_holds(const struct signal_queue *queue, int number);
/* As in the kernel, SIGCONT cancels the stop signals that are pending, and each of them cancels SIGCONT. */
void signal_queue_cancel_opposites(struct signal_queue *queue, int number);

/* Reads the monitors' reports, calls `take_signals` to queue what is pending, and sets each `seen_by`. */
void signal_queue_update(struct signal_queue *queue, void (*take_signals)(void *context), void *context);

/* Waits until a monitor has a message, or `fd` is readable if it is not -1, or the time is over. */
void signal_queue_wait(const struct signal_queue *queue, int fd, int ms);
/* Waits until the monitors have reported all that they got before this call. They may have lacked a CPU. */
void signal_queue_await_monitors(struct signal_queue *queue);

/* Whether a process that sent a signal at that time has had its chance to send the other copies. */
bool signal_sender_is_done(pid_t sender, uint64_t since);
