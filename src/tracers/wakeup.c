/*
 * The tracers that keep the trace of the longest time from a thread's wakeup until it runs.
 * collect/tracefs/wakeup.c times the wakeups, from the kernel's events.
 */
#include "tracers/tracer.h"

#define WAKEUP_FLAGS (TRAIT_KEEPS_MAX_LATENCY | TRAIT_LATENCY_SHOWS_ALL_THREADS | TRAIT_TIMES_WAKEUPS)

const struct tracer wakeup_tracer = {
    .name = "wakeup",
    .summary = "the longest time that a woken thread waited for a CPU",
    .traits = {.number = 6, .flags = WAKEUP_FLAGS},
    .delay_name = "wakeup",
    .selftest = {"the longest wakeup", {NULL}, "once", " ==> ", 0},
};

const struct tracer wakeup_rt_tracer = {
    .name = "wakeup_rt",
    .summary = "the longest time that a woken real-time thread waited for a CPU",
    .traits = {.number = 7, .flags = WAKEUP_FLAGS | TRAIT_REAL_TIME_ONLY},
    .variant_of = &wakeup_tracer,
    .delay_name = "wakeup",
    .no_delay_hint = "wakeup_rt counts real-time threads alone",
    .selftest = {"that of a real-time thread", {NULL}, "real-time", " ==> ", 0},
};
