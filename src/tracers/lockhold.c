/*
 * The tracer that keeps the trace of the longest hold of a lock. runtime/interpose/holds.c times the
 * holds.
 */
#include "tracers/tracer.h"

const struct tracer lockhold_tracer = {
    .name = "lockhold",
    .summary = "the longest hold of a lock, with the calls that were made during it",
    .traits = {.number = 5, .calls = CALLS_WITHIN_HOLDS, .flags = TRAIT_KEEPS_MAX_LATENCY},
    .delay_name = "hold of a lock",
    .selftest = {"the longest hold of a lock", {NULL}, "once", "started at: hold", 1},
};
