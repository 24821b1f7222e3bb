/* What an event or a call sets off. The settings list the triggers; their instance's head holds what changes.
 */
#pragma once

#include "base/base.h"

#define TRIGGER_LIMIT 64
/* The first slots are for those that time a call, since a frame has a bit for each. */
#define TIMING_TRIGGER_LIMIT 8
#define TIMING_TRIGGERS ((UINT64_C(1) << TIMING_TRIGGER_LIMIT) - 1)
#define TRIGGER_UNLIMITED UINT32_MAX

enum trigger_action {
    TRIGGER_TRACEON,
    TRIGGER_TRACEOFF,
    TRIGGER_SNAPSHOT,
    TRIGGER_STACKTRACE,
    TRIGGER_ENABLE_EVENT,
    TRIGGER_DISABLE_EVENT,
    TRIGGER_SLOWER,
    TRIGGER_WORST,
    TRIGGER_ACTION_COUNT,
};

struct trigger {
    uint32_t id; /* rises with each new one, so that a process which lags cannot fire a slot's next trigger */
    uint32_t count;
    uint32_t action;
    uint32_t target_starts_on;
    uint64_t ns;    /* for TRIGGER_SLOWER */
    uint64_t peers; /* the slots that switch the same event, with this one */
};

struct trigger_text {
    char subject[512]; /* a glob of functions, or a pattern of events */
    char target[128];  /* SYSTEM:NAME */
    char filter[896];
};

/* Steps `slot` through the bits of a mask. */
#define FOR_EACH_SLOT(slot, mask)                                                                            \
    for (uint64_t slot##_left = (mask), slot; slot##_left && (slot = __builtin_ctzll(slot##_left), true);    \
         slot##_left &= slot##_left - 1)

static inline uint64_t slot_bit(uint64_t slot)
{
    return UINT64_C(1) << slot;
}

static inline bool action_switches_event(uint32_t action)
{
    return action == TRIGGER_ENABLE_EVENT || action == TRIGGER_DISABLE_EVENT;
}

static inline bool action_takes_snapshot(uint32_t action)
{
    return action == TRIGGER_SNAPSHOT || action == TRIGGER_SLOWER || action == TRIGGER_WORST;
}
