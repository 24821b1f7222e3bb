/* funcgraph-retval records only a register. This adds each function's result type to the catalog, from debug
 * information, so that readers can interpret the register. */
#pragma once

#include "shm/live_instance.h"

/* Adds the types of the modules that lack them, if the instance has that option. Call it before records are
 * read or saved. */
void result_types_publish(const struct live_instance *instance);
