/* The tracers wakeup and wakeup_rt: the time from a traced thread's sched_wakeup to the sched_switch that
 * runs it. */
#pragma once

#include "collect/tracefs/raw.h"

/* `id` is the event id of BUILTIN_WAKEUP. */
void wakeup_take_wakeup(struct pipeline *pipeline, uint16_t id, const struct kernel_record *record);
void wakeup_take_switch(struct pipeline *pipeline, uint16_t id, const struct kernel_record *record);
