/* The collector's process (see shm/collector.h). It follows changes of the settings. */
#pragma once

#include "shm/live_instance.h"

bool settings_need_collector(const struct settings *settings);

/* Takes over `instance`, and runs until it is told to end or its trail is gone. */
void collector_run(struct live_instance *instance, uint32_t serial);
