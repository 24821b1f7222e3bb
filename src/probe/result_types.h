/* funcgraph-retval records a register. What that holds, by debug information, is added to the catalog. */
#pragma once

#include "shm/live_instance.h"

/* For the modules that lack it, if the instance has that option. Call it before records are read or saved. */
void result_types_publish(const struct live_instance *instance);
