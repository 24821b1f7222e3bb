#include "record/relay/signal_queue.h"

#include "base/proc/stat.h"
#include "clock/clock.h"
#include "record/relay/signals.h"

#include <poll.h>

/* A sender has this long to reach the other processes, and up to the second limit while it is runnable. */
#define SENDER_MIN_NS (50 * NS_PER_MS)
#define SENDER_MAX_NS (500 * NS_PER_MS)
/* One kill() of a group reaches its processes a moment apart. */
#define SAME_KILL_NS (2 * NS_PER_MS)
#define ANSWER_TIMEOUT_NS (2 * NS_PER_S)
#define ANSWER_POLL_MS 1
#define QUEUE_LIMIT 4096

void signal_queue_deinit(struct signal_queue *queue)
{
    for (enum monitor_place place = 0; place < MONITOR_PLACES; place++)
        signal_monitor_stop(&queue->monitors[place]);
    free(queue->signals.items);
    free(queue->reports.items);
}

bool signal_queue_has_room(const struct signal_queue *queue)
{
    return queue->signals.count < QUEUE_LIMIT;
}

bool signal_queue_holds(const struct signal_queue *queue, int number)
{
    for (size_t i = 0; i < queue->signals.count; i++)
        if (queue->signals.items[i].info.si_signo == number)
            return true;
    return false;
}

void signal_queue_cancel_opposites(struct signal_queue *queue, int number)
{
    if (number != SIGCONT && !signal_stops(number))
        return;
    size_t kept = 0;
    for (size_t i = 0; i < queue->signals.count; i++) {
        int queued = queue->signals.items[i].info.si_signo;
        bool is_opposite = number == SIGCONT ? signal_stops(queued) : queued == SIGCONT;
        if (!is_opposite)
            queue->signals.items[kept++] = queue->signals.items[i];
    }
    queue->signals.count = kept;
}

bool signal_sender_is_done(pid_t sender, uint64_t since)
{
    uint64_t age = clock_ns(CLOCK_MONOTONIC) - since;
    if (age < SENDER_MIN_NS || age >= SENDER_MAX_NS || !sender)
        return age >= SENDER_MIN_NS;
    char state = proc_stat_of(sender).state;
    return state != 'R' && state != 'D';
}

static void take_reports(struct signal_queue *queue)
{
    for (enum monitor_place place = 0; place < MONITOR_PLACES; place++)
        for (struct signal_report report; signal_monitor_read(&queue->monitors[place], &report);)
            ARRAY_PUSH(queue->reports, (struct queued_report){report, place, clock_ns(CLOCK_MONOTONIC), 0});
}

/* A report covers one real-time signal. Copies of any other may merge, so it covers all that are queued. */
static void match(struct signal_queue *queue, struct queued_report *seen)
{
    bool is_counted = seen->report.number >= SIGRTMIN;
    for (size_t i = 0; i < queue->signals.count && seen->report.number; i++) {
        struct queued_signal *queued = &queue->signals.items[i];
        if (queued->info.si_signo != seen->report.number ||
            (is_counted && (queued->seen_by[seen->place] || queued->info.si_code != seen->report.code)))
            continue;
        queued->seen_by[seen->place] = true;
        if (!seen->matched_at)
            seen->matched_at = clock_ns(CLOCK_MONOTONIC);
        if (is_counted)
            seen->report.number = 0;
    }
}

static bool is_stale(const struct queued_report *seen)
{
    return seen->matched_at ? clock_ns(CLOCK_MONOTONIC) - seen->matched_at > SAME_KILL_NS
                            : signal_sender_is_done(seen->report.sender, seen->time);
}

void signal_queue_update(struct signal_queue *queue, void (*take_signals)(void *context), void *context)
{
    /* Stale reports are found before the signals are read, so that none goes while its signal is pending. */
    size_t stale = 0;
    while (signal_queue_has_room(queue) && stale < queue->reports.count &&
           is_stale(&queue->reports.items[stale]))
        stale++;
    take_reports(queue);
    take_signals(context);
    size_t kept = 0;
    for (size_t i = 0; i < queue->reports.count; i++) {
        struct queued_report *seen = &queue->reports.items[i];
        match(queue, seen);
        if (i >= stale && seen->report.number)
            queue->reports.items[kept++] = *seen;
    }
    queue->reports.count = kept;
}

void signal_queue_wait(const struct signal_queue *queue, int fd, int ms)
{
    struct pollfd inputs[MONITOR_PLACES + 1] = {[MONITOR_PLACES] = {fd, POLLIN, 0}};
    for (enum monitor_place place = 0; place < MONITOR_PLACES; place++)
        inputs[place] =
            (struct pollfd){queue->monitors[place].pid ? queue->monitors[place].socket : -1, POLLIN, 0};
    poll(inputs, COUNT_OF(inputs), ms);
}

void signal_queue_await_monitors(struct signal_queue *queue)
{
    uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + ANSWER_TIMEOUT_NS;
    for (enum monitor_place place = 0; place < MONITOR_PLACES; place++) {
        struct signal_monitor *monitor = &queue->monitors[place];
        signal_monitor_ask(monitor);
        while (monitor->answered != monitor->asked && clock_ns(CLOCK_MONOTONIC) < deadline) {
            signal_queue_wait(queue, -1, ANSWER_POLL_MS);
            take_reports(queue);
        }
    }
}
