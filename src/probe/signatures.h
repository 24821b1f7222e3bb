/* The collector that puts signatures (shm/signature.h) in the catalog, whenever a process asks for them. */
#pragma once

#include "base/error.h"
#include "shm/live_instance.h"

/* Runs until the collector's serial differs from `serial`, or the trail is gone. */
int signatures_serve(struct live_instance *instance, uint32_t serial, struct error *error);

struct given_signature {
    const char *function;
    const char *arguments; /* either may be NULL */
    const char *result;
};

/*
 * Stands in for the collector, with signatures that need no debug information. It answers the requests so
 * far, and returns whether there were any. The last signature has no function.
 */
bool signatures_answer_with(struct live_instance *instance, const struct given_signature *given);
