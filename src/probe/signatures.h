/* The collector that puts signatures (shm/signature.h) in the catalog, whenever a process asks for them. */
#pragma once

#include "base/error.h"
#include "shm/live_instance.h"

/* Runs until the collector's serial differs from `serial`, or the trail is gone. */
int signatures_serve(struct live_instance *instance, uint32_t serial, struct error *error);
