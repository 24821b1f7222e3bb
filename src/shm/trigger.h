/*
 * A trigger is an action that an event or a call sets off. The settings have a fixed table of triggers, whose
 * entries are called slots. What changes as a trigger fires is in the instance's head.
 */
#pragma once

#include "base/base.h"

#define TRIGGER_LIMIT 64
/*
 * The first slots are for the triggers that time a call, because a shadow stack's frame has a bit for
 * each.
 */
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
    /*
     * Each new trigger gets a higher id, so a process with old settings cannot fire the next one in its
     * slot.
     */
    uint32_t id;
    uint32_t count; /* how often it may fire, or TRIGGER_UNLIMITED */
    uint32_t action;
    uint32_t target_starts_on; /* whether the event that it switches is on to begin with */
    uint64_t ns;               /* for TRIGGER_SLOWER */
    uint64_t peers;            /* the slots of all triggers that switch the same event, including this one */
};

struct trigger_text {
    char subject[512]; /* a glob of functions, or a pattern of events */
    char target[128];  /* the SYSTEM:NAME of the event that it switches */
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
