/*
 * A trigger is an action that an event or a call sets off. The settings have a fixed table of triggers, whose
 * entries are called slots. What changes as a trigger fires is in the instance's head.
 */
#pragma once

#include "base/base.h"

#define TRIGGER_LIMIT 64
/*
 * The first slots are for the triggers that wait for the end of a call, because a shadow stack's frame has a
 * bit for each.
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
    TRIGGER_ENABLE_HIST,
    TRIGGER_DISABLE_HIST,
    TRIGGER_HIST,
    TRIGGER_SLOWER,
    TRIGGER_WORST,
    TRIGGER_USAGE,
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
    /* Whether the event that it switches is on to begin with. For a hist trigger, whether it is not paused.
     */
    uint32_t target_starts_on;
    uint64_t ns; /* for TRIGGER_SLOWER */
    /*
     * The slots of all triggers that switch the same event, including this one. For enable_hist and
     * disable_hist, those of the hist triggers that they switch.
     */
    uint64_t peers;
};

struct trigger_text {
    char subject[512]; /* a glob of functions, or a pattern of events */
    char target[128];  /* the SYSTEM:NAME of the event that it switches */
    char filter[896];
};

enum hist_need {
    HIST_NEEDS_TIME = 1,
    HIST_NEEDS_NAMES = 2, /* for addresses of code */
    HIST_NEEDS_SNAPSHOTS = 4,
};

/* Where a hist trigger's table is. event/hist/table.h describes it. */
struct hist_place {
    uint64_t offset; /* of its extent; 0 until the settings have been stored */
    uint64_t bank_bytes;
    uint64_t wide_cells; /* a bit for each key, variable and saved field that has room for text or a stack */
    uint32_t table;      /* the id of the first trigger that had it; named triggers share that */
    uint16_t rows;
    uint16_t needs;
};

#define HIST_TEXTS_BYTES (16 * KB)
#define COMMAND_EXCEPTIONS_BYTES (32 * KB)

/* The character that starts a slot's lines in the settings `hist_texts` and `command_exceptions`. */
static inline char slot_mark(uint64_t slot)
{
    return (char)('0' + slot);
}

/* Where the bank is that a table uses after it has been cleared this often. */
static inline uint64_t hist_bank_offset(uint64_t bank_bytes, uint32_t clears)
{
    return LARGEST_PAGE_BYTES + clears % 2 * bank_bytes;
}

/* 0 if the place is damaged. */
static inline uint64_t hist_extent_bytes(const struct hist_place *place)
{
    return place->bank_bytes >> 40 ? 0 : LARGEST_PAGE_BYTES + 2 * place->bank_bytes;
}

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

static inline bool action_switches_hists(uint32_t action)
{
    return action == TRIGGER_ENABLE_HIST || action == TRIGGER_DISABLE_HIST;
}

static inline bool action_takes_snapshot(uint32_t action)
{
    return action == TRIGGER_SNAPSHOT || action == TRIGGER_SLOWER || action == TRIGGER_WORST;
}
