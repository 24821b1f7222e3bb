#include "collect/collector.h"

#include "collect/perf/sched.h"
#include "collect/tracefs/input.h"
#include "collect/tracefs/tracefs.h"
#include "shm/collector.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#define ROUND_NS (10 * NS_PER_MS)
#define TIDY_ROUNDS 25
/* After a round with this many records, the next follows at once. */
#define BUSY_ARRIVALS 2048

struct feed {
    struct intake intake;
    struct feed_state *state;
    struct perf_input *perf;
    struct kernel_input *kernel;
    uint32_t version; /* of the settings that the inputs have */
};

static bool needs_perf(const struct settings *settings)
{
    return settings_want_builtins(settings, BUILTIN_SWITCH, BUILTIN_EXIT);
}

bool settings_need_feed(const struct settings *settings)
{
    return needs_perf(settings) || settings_need_kernel(settings);
}

static void complain(struct feed *feed, const struct error *error, bool has_failed)
{
    if (!LOAD(feed->state->has_failed))
        snprintf(feed->state->problem, sizeof feed->state->problem, "%.500s", error->text);
    STORE(feed->state->has_failed, feed->state->has_failed || has_failed);
}

static void close_inputs(struct feed *feed, bool perf, bool kernel)
{
    if (perf && feed->perf)
        perf_input_destroy(feed->perf);
    if (kernel && feed->kernel)
        kernel_input_destroy(feed->kernel);
    feed->perf = perf ? NULL : feed->perf;
    feed->kernel = kernel ? NULL : feed->kernel;
}

static void apply(struct feed *feed)
{
    const struct live_instance *instance = feed->intake.writer.instance;
    const struct settings *settings = &instance->settings;
    struct error error;
    feed->version = instance->version;
    feed->state->problem[0] = '\0';
    STORE(feed->state->has_failed, false);
    STORE(feed->state->uses_kernel, feed->kernel || settings_need_kernel(settings));
    close_inputs(feed, !needs_perf(settings), !settings_need_kernel(settings));

    if (needs_perf(settings) && !feed->perf && !(feed->perf = perf_input_create(&feed->intake, &error)))
        complain(feed, &error, false);
    if (feed->perf)
        perf_input_apply(feed->perf);
    if (settings_need_kernel(settings) &&
        ((!feed->kernel && !(feed->kernel = kernel_input_create(&feed->intake, &error))) ||
         kernel_input_apply(feed->kernel, &error) < 0))
        complain(feed, &error, true);
}

/* False if the instance is gone. */
static bool take_new_banks(struct feed *feed)
{
    struct feed_writer *writer = &feed->intake.writer;
    struct live_instance *old = writer->instance;
    struct error unused;
    if (LOAD_ACQUIRE(old->head->version) == old->version)
        return true;
    if (live_instance_open(old->live, old->index, &writer->instance, &unused) < 0)
        return false;
    if (memcmp(&old->bank.place.clock, &writer->instance->bank.place.clock, sizeof old->bank.place.clock) !=
        0) {
        close_inputs(feed, true, true);
        writer->last_time = 0;
    }
    live_instance_close(old);
    return true;
}

static void follow(struct feed *feed, uint32_t pid, bool is_newcomer)
{
    if (!pid || (pid & OWNER_IS_FOREIGN))
        return;
    const struct known_task *task = tasks_find(&feed->intake.tasks, pid);
    bool lacks_perf = feed->perf && (!task || !task->is_in_perf || (is_newcomer && task->has_exited));
    bool lacks_kernel = feed->kernel && (!task || !task->is_in_kernel || is_newcomer);
    struct error error;
    if (!(lacks_perf || lacks_kernel) || !owner_is_alive(pid))
        return;
    if (lacks_perf && perf_input_follow(feed->perf, pid, &error) < 0)
        complain(feed, &error, false);
    if (lacks_kernel)
        kernel_input_follow(feed->kernel, pid);
}

static void follow_newcomer(struct feed *feed, size_t place)
{
    uint32_t pid = LOAD_ACQUIRE(feed->state->newcomers[place]) & ~NEWCOMER_WENT_ON;
    if (!pid)
        return;
    follow(feed, pid, true);
    /* Only the exec of one that still waits is sure to be seen. */
    tasks_get(&feed->intake.tasks, pid)->is_launching =
        __atomic_exchange_n(&feed->state->newcomers[place], 0, __ATOMIC_ACQ_REL) == pid;
}

static void follow_processes(struct feed *feed)
{
    for (size_t i = 0; i < FEED_NEWCOMERS; i++)
        follow_newcomer(feed, i);
    const struct live_trail *live = feed->intake.writer.instance->live;
    for (size_t i = 0; i < MEMBER_COUNT; i++)
        follow(feed, LOAD(live->trail.header->members[i].owner), false);
}

/* While the banks are being replaced, the records wait. */
static void drain(struct feed *feed)
{
    const struct live_instance *instance = feed->intake.writer.instance;
    uint64_t now = live_instance_now(instance);
    if (feed->perf)
        perf_input_drain(feed->perf);
    if (feed->kernel)
        kernel_input_drain(feed->kernel, now);
    if (!bank_set_find(&instance->banks, instance_choice(instance->head).serial))
        return;
    intake_deliver(&feed->intake, now);
    STORE(feed->state->fed_until, now);
    STORE_RELEASE(feed->state->fed_at_ns, clock_ns(CLOCK_MONOTONIC));
}

static bool tidy(struct feed *feed)
{
    if (feed->perf)
        perf_input_tidy(feed->perf);
    tasks_forget_ended(&feed->intake.tasks, intake_end_task, &feed->intake);
    return !live_is_orphaned(feed->intake.writer.instance->live);
}

static volatile sig_atomic_t is_terminated;

static void terminate(int number)
{
    is_terminated = number;
}

void feed_source_run(struct live_instance *instance, uint32_t serial)
{
    /* It takes a descriptor for each thread on each CPU. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});

    /* The kernel's instance must not outlive it. */
    signal(SIGTERM, terminate);
    signal(SIGINT, terminate);
    signal(SIGHUP, terminate);

    struct instance_head *head = instance->head;
    struct feed feed = {.intake.writer.instance = instance, .state = &head->feed};
    for (;;) {
        uint32_t asked = LOAD_ACQUIRE(head->feed.asked);
        bool is_last = LOAD(head->sources[SOURCE_FEED].serial) != serial || is_terminated;
        uint64_t arrivals = feed.intake.arrivals;
        if (!take_new_banks(&feed))
            break;
        feed.intake.tasks.round++;
        drain(&feed);
        if (is_last || (feed.intake.tasks.round % TIDY_ROUNDS == 0 && !tidy(&feed)))
            break;
        if (feed.version != feed.intake.writer.instance->version)
            apply(&feed);
        follow_processes(&feed);
        if (__atomic_exchange_n(&head->feed.answered, asked, __ATOMIC_RELEASE) != asked)
            futex_wake_all(&head->feed.answered);
        if (feed.intake.arrivals - arrivals < BUSY_ARRIVALS)
            futex_wait(&head->feed.asked, asked, ROUND_NS);
    }
    STORE(head->feed.fed_at_ns, 0);
    close_inputs(&feed, true, true);
    intake_deinit(&feed.intake);
    live_instance_close(feed.intake.writer.instance);
}
