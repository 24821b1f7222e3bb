/* The collector of the tracer hwlat. It records what the detector finds in an instance's rings. */
#pragma once

#include "shm/live_instance.h"

/* In the instance's `tracer_state`: interrupts cannot be told from hardware. */
#define HWLAT_IS_BLIND 1

/* Samples, with the settings that the instance has now, until it is told to end or its trail is gone. */
int hwlat_collector_run(struct live_instance *instance, uint32_t serial, struct error *error);
