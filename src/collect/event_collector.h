/*
 * The event collector: the process that brings the scheduler's and the kernel's events into an instance.
 * shm/collector.h says how other processes talk to it.
 *
 * It works in rounds. In each, it moves its inputs' new records through the pipeline into a ring, applies any
 * new settings, and starts to follow any new processes. Its inputs are perf and a private tracefs instance.
 */
#pragma once

#include "shm/live_instance.h"

bool settings_need_event_collector(const struct settings *settings);

/*
 * Runs until the collector's serial differs from `serial`, a signal ends it, or its trail is gone. It closes
 * `instance`.
 */
void event_collector_run(struct live_instance *instance, uint32_t serial);
