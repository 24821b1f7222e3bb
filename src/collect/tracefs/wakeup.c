#include "collect/tracefs/wakeup.h"

#include <string.h>

#define FIRST_ORDINARY_PRIORITY 100

/* The kernel's prev_state has a bit for each of these. */
static uint32_t letter_of(int64_t state)
{
    static const char letters[] = "SDTtXZPI";
    return (uint8_t)state ? (uint32_t)letters[__builtin_ctz((uint8_t)state)] : 'R';
}

void wakeup_take_wakeup(struct pipeline *pipeline, uint16_t id, const struct kernel_record *record)
{
    const struct live_instance *instance = pipeline->writer.instance;
    struct wakeup_record line = {
        .tid = (int32_t)record->task->tid,
        .priority = record->task->priority,
        .state = 'R',
        .cpu = (uint32_t)kernel_record_number(record, "target_cpu"),
        .woken = {.tid = (int32_t)kernel_record_number(record, "pid"),
                  .priority = (int32_t)kernel_record_number(record, "prio")},
    };
    struct known_task *woken = tasks_find(&pipeline->tasks, (uint32_t)line.woken.tid);
    if (!woken || !woken->is_in_kernel || woken->is_launching || woken == record->task ||
        !origin_is_open(&record->origin, instance) ||
        !live_instance_admits(instance, PIDS_FOR_FUNCTIONS, woken->tid) ||
        (tracer_has(instance->settings.tracer, TRAIT_REAL_TIME_ONLY) &&
         line.woken.priority >= FIRST_ORDINARY_PRIORITY))
        return;
    kernel_record_name(record, "comm", line.woken.name);
    if (woken->tid != woken->pid && strcmp(line.woken.name, "ftrail") == 0)
        return;
    collector_write_event(&pipeline->writer, &record->origin, id,
                          (struct event_record){line.common, sizeof line});
    woken->woken_at = pipeline->writer.last_time;
}

void wakeup_take_switch(struct pipeline *pipeline, uint16_t id, const struct kernel_record *record)
{
    const struct live_instance *instance = pipeline->writer.instance;
    struct wakeup_record line = {
        .tid = (int32_t)record->task->tid,
        .priority = (int32_t)kernel_record_number(record, "prev_prio"),
        .state = letter_of(kernel_record_number(record, "prev_state")),
        .is_switch = true,
        .cpu = record->origin.cpu,
        .woken = {.tid = (int32_t)kernel_record_number(record, "next_pid"),
                  .priority = (int32_t)kernel_record_number(record, "next_prio")},
    };
    /* If the thread that stops here was woken while it was still running, it never waited for a CPU. */
    record->task->woken_at = 0;
    struct known_task *woken = tasks_find(&pipeline->tasks, (uint32_t)line.woken.tid);
    if (!woken || !woken->woken_at)
        return;
    struct max_latency note = {
        .tid = woken->tid, .start = woken->woken_at, .uid = woken->uid, .cpu = record->origin.cpu};
    woken->woken_at = 0;
    if (!origin_is_open(&record->origin, instance))
        return;
    kernel_record_name(record, "next_comm", line.woken.name);
    collector_write_event(&pipeline->writer, &record->origin, id,
                          (struct event_record){line.common, sizeof line});

    note.end = pipeline->writer.last_time;
    note.ns = ticks_to_ns(instance->settings.rate, note.end - note.start);
    struct trigger_context context = live_instance_trigger_context(instance);
    if (!max_latency_is_new(&context, note.ns))
        return;
    memcpy(note.name, line.woken.name, sizeof note.name);
    /* If the thread has ended since, its nice value is worked out from the priority in the record. */
    if (max_latency_describe_thread(&note) < 0 && line.woken.priority >= FIRST_ORDINARY_PRIORITY)
        note.nice = (int16_t)(line.woken.priority - 120);
    else if (line.woken.priority >= 0 && line.woken.priority < FIRST_ORDINARY_PRIORITY)
        note.rt_priority = (uint16_t)(FIRST_ORDINARY_PRIORITY - 1 - line.woken.priority);
    max_latency_keep(&context, &note);
}
