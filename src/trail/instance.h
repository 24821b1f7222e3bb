/* An instance is a bank of rings with settings of its own. The first is the trail's top directory. */
#pragma once

#include "trail/settings.h"

#define INSTANCE_LIMIT 8
#define TOP_INSTANCE 0

#define ERROR_LOG_ENTRIES 8
#define ERROR_LOG_ENTRY_BYTES 1024

struct instance_head { // NOLINT(clang-analyzer-optin.performance.Padding): cache lines are kept apart
    /* Slow paths read this line, so nothing that changes often may share it. */
    _Alignas(64) uint32_t on; /* tracing_on */
    uint32_t bank;            /* the serial of the bank to write to; 0 while it is being replaced */
    uint32_t version;         /* of its settings, which lie in copy version % 2; 0 if there are none */
    uint32_t excludes_cpus;
    uint64_t excluded_cpus[BANK_MAX_CPUS / 64]; /* the complement of tracing_cpumask */

    _Alignas(64) uint64_t counter_clock;
    uint64_t dropped; /* records whose process did not have the bank */

    /* Only the tools use the rest. */
    _Alignas(64) uint64_t dropped_seen;     /* how many drops, in all, the last reader has taken */
    uint64_t read_until[BANK_MAX_CPUS + 1]; /* a CPU's records before this time are cleared or consumed */
    struct bank_place unsettled[2];         /* the old and the new bank, while one replaces the other */
    uint32_t errors;
    char error_log[ERROR_LOG_ENTRIES][ERROR_LOG_ENTRY_BYTES];
};

static inline bool instance_excludes(const struct instance_head *head, uint32_t cpu)
{
    return cpu < BANK_MAX_CPUS && (LOAD(head->excluded_cpus[cpu / 64]) >> cpu % 64 & 1);
}

/* Call after a change of `on`, `bank` or the CPUs: it tells the fast paths. Safe in a signal handler. */
void instance_update_cursors(const struct instance_head *head, const struct bank *bank);
