#include "collect/event_collector.h"

#include "collect/perf/sched.h"
#include "collect/tracefs/input.h"
#include "collect/tracefs/tracefs.h"
#include "shm/collector.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#define ROUND_NS (10 * NS_PER_MS)
#define PRUNE_ROUNDS 25
/* After a round with this many records, the next follows at once. */
#define BUSY_RECORDS 2048

struct event_collector {
    struct pipeline pipeline;
    struct event_collector_state *state;
    struct perf_input *perf;
    struct kernel_input *kernel;
    uint32_t version; /* of the settings that the inputs have */
};

static bool needs_perf(const struct settings *settings)
{
    return settings_want_builtins(settings, BUILTIN_SWITCH, BUILTIN_PAGE_FAULT) ||
           settings_omit_sleep(settings);
}

bool settings_need_event_collector(const struct settings *settings)
{
    return needs_perf(settings) || settings_need_kernel(settings);
}

static void note_problem(struct event_collector *collector, const struct error *error, bool has_failed)
{
    if (!LOAD(collector->state->has_failed))
        snprintf(collector->state->problem, sizeof collector->state->problem, "%.500s", error->text);
    STORE(collector->state->has_failed, collector->state->has_failed || has_failed);
}

static void close_inputs(struct event_collector *collector, bool perf, bool kernel)
{
    if (perf && collector->perf)
        perf_input_destroy(collector->perf);
    if (kernel && collector->kernel)
        kernel_input_destroy(collector->kernel);
    collector->perf = perf ? NULL : collector->perf;
    collector->kernel = kernel ? NULL : collector->kernel;
}

static void apply(struct event_collector *collector)
{
    const struct live_instance *instance = collector->pipeline.writer.instance;
    const struct settings *settings = &instance->settings;
    struct error error;
    collector->version = instance->version;
    collector->state->problem[0] = '\0';
    STORE(collector->state->has_failed, false);
    STORE(collector->state->uses_kernel, collector->kernel || settings_need_kernel(settings));
    close_inputs(collector,
                 !needs_perf(settings) || (collector->perf && perf_input_is_outdated(collector->perf)),
                 !settings_need_kernel(settings));

    if (needs_perf(settings) && !collector->perf &&
        !(collector->perf = perf_input_create(&collector->pipeline, &error)))
        note_problem(collector, &error, false);
    if (collector->perf)
        perf_input_apply(collector->perf);
    if (settings_need_kernel(settings) &&
        ((!collector->kernel && !(collector->kernel = kernel_input_create(&collector->pipeline, &error))) ||
         kernel_input_apply(collector->kernel, &error) < 0))
        note_problem(collector, &error, true);
}

/* Opens the instance again if its settings have changed. Returns whether the instance still exists. */
static bool refresh_instance(struct event_collector *collector)
{
    struct collector_writer *writer = &collector->pipeline.writer;
    struct live_instance *old = writer->instance;
    struct error unused;
    if (LOAD_ACQUIRE(old->head->version) == old->version)
        return true;
    if (live_instance_open(old->live, old->index, &writer->instance, &unused) < 0)
        return false;
    if (memcmp(&old->buffer.place.clock, &writer->instance->buffer.place.clock,
               sizeof old->buffer.place.clock) != 0) {
        close_inputs(collector, true, true);
        writer->last_time = 0;
    }
    live_instance_close(old);
    return true;
}

static void follow(struct event_collector *collector, uint32_t pid, bool is_new)
{
    if (!pid || (pid & OWNER_IS_FOREIGN))
        return;
    const struct known_task *task = tasks_find(&collector->pipeline.tasks, pid);
    bool lacks_perf = collector->perf && (!task || !task->is_in_perf || (is_new && task->has_exited));
    bool lacks_kernel = collector->kernel && (!task || !task->is_in_kernel || is_new);
    struct error error;
    if (!(lacks_perf || lacks_kernel) || !owner_is_alive(pid))
        return;
    if (lacks_perf && perf_input_follow(collector->perf, pid, &error) < 0)
        note_problem(collector, &error, false);
    if (lacks_kernel)
        kernel_input_follow(collector->kernel, pid);
}

static void follow_waiting_pid(struct event_collector *collector, size_t place)
{
    uint32_t pid = LOAD_ACQUIRE(collector->state->waiting_pids[place]) & ~PID_STOPPED_WAITING;
    if (!pid)
        return;
    follow(collector, pid, true);
    /*
     * A process's events are held back until its exec, but only if it is still waiting. Otherwise the exec
     * may already have been missed. This pairs with the compare-exchanges of collector_introduce().
     */
    tasks_get(&collector->pipeline.tasks, pid)->is_launching =
        __atomic_exchange_n(&collector->state->waiting_pids[place], 0, __ATOMIC_ACQ_REL) == pid;
}

static void follow_processes(struct event_collector *collector)
{
    for (size_t i = 0; i < WAITING_PID_LIMIT; i++)
        follow_waiting_pid(collector, i);
    const struct live_trail *live = collector->pipeline.writer.instance->live;
    for (size_t i = 0; i < REGISTRY_SIZE; i++)
        follow(collector, LOAD(live->trail.header->registry[i].owner), false);
}

/*
 * Reads the inputs, and writes their records. While the trace buffers are being replaced, the records stay
 * queued.
 */
static void drain(struct event_collector *collector)
{
    const struct live_instance *instance = collector->pipeline.writer.instance;
    uint64_t now = live_instance_now(instance);
    if (collector->perf)
        perf_input_drain(collector->perf);
    if (collector->kernel)
        kernel_input_drain(collector->kernel, now);
    if (!buffer_set_find(&instance->buffers, instance_choice(instance->head).serial))
        return;
    pipeline_deliver(&collector->pipeline, now);
    STORE(collector->state->written_until, now);
    /* Pairs with the acquiring load of `written_at_ns` in shm/collector.c, and publishes `written_until`. */
    STORE_RELEASE(collector->state->written_at_ns, clock_ns(CLOCK_MONOTONIC));
}

/* Forgets the threads that have ended. Returns whether the trail still exists. */
static bool prune(struct event_collector *collector)
{
    if (collector->perf)
        perf_input_prune(collector->perf);
    tasks_forget_ended(&collector->pipeline.tasks, pipeline_end_task, &collector->pipeline);
    return !live_is_orphaned(collector->pipeline.writer.instance->live);
}

static volatile sig_atomic_t is_terminated;

static void terminate(int number)
{
    is_terminated = number;
}

void event_collector_run(struct live_instance *instance, uint32_t serial)
{
    /* perf needs a descriptor for each thread on each CPU. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});

    /* These signals only end the loop, so that the collector still removes its tracefs instance. */
    signal(SIGTERM, terminate);
    signal(SIGINT, terminate);
    signal(SIGHUP, terminate);

    struct instance_head *head = instance->head;
    struct event_collector collector = {.pipeline.writer.instance = instance, .state = &head->collector};
    for (;;) {
        uint32_t asked = LOAD_ACQUIRE(head->collector.asked);
        bool is_last = LOAD(head->collectors[COLLECTOR_OF_EVENTS].serial) != serial || is_terminated;
        uint64_t records_queued = collector.pipeline.records_queued;
        if (!refresh_instance(&collector))
            break;
        collector.pipeline.tasks.round++;
        drain(&collector);
        if (is_last || (collector.pipeline.tasks.round % PRUNE_ROUNDS == 0 && !prune(&collector)))
            break;
        if (collector.version != collector.pipeline.writer.instance->version)
            apply(&collector);
        follow_processes(&collector);
        /* Pairs with the acquiring load of `answered` in collector_await(). */
        if (__atomic_exchange_n(&head->collector.answered, asked, __ATOMIC_RELEASE) != asked)
            futex_wake_all(&head->collector.answered);
        if (collector.pipeline.records_queued - records_queued < BUSY_RECORDS)
            futex_wait(&head->collector.asked, asked, ROUND_NS);
    }
    STORE(head->collector.written_at_ns, 0);
    close_inputs(&collector, true, true);
    pipeline_deinit(&collector.pipeline);
    live_instance_close(collector.pipeline.writer.instance);
}
