/* Works out which thread ended a process, and where, and puts that in the trail's catalog. */
#pragma once

#include "collect/perf/sampler.h"
#include "shm/mapping.h"

struct crash_monitor;

/* `pid` is the process that was started, as a child, or attached to. */
struct crash_monitor *crash_monitor_create(struct trail *trail, uint32_t pid, bool is_child);
void crash_monitor_destroy(struct crash_monitor *monitor);

/* Takes the signals that processes have sent to themselves, before later ones overwrite them. */
void crash_monitor_poll(struct crash_monitor *monitor);
/* For the sampler's `on_end`. It may be called twice for the first process. */
void crash_monitor_notice_end(struct crash_monitor *monitor, struct sampler *sampler, uint32_t pid);
/* For the first process, if it is a child of this one. `status` is as wait() gives it. */
void crash_monitor_explain(struct crash_monitor *monitor, struct sampler *sampler, int status,
                           bool main_thread_took_signal);
/* Adds what is left: the aborts of processes whose end was not seen. */
void crash_monitor_finish(struct crash_monitor *monitor);
