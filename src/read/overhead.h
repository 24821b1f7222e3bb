/*
 * Works out which part of a stack's time was tracing's own: the hooks' cost, and waits for the recorder.
 *
 *            outside     inside         outside
 *     caller ...#####|###...callee...|...######|###...next callee...|...
 *                  entry            exit     entry                 exit
 *
 * The part of a call's cost that lies outside of its timestamps is charged to its caller, at its entry, and
 * the part inside to the call itself, at its exit. A charge is paid only from the time that the call has
 * spent in itself since its last charge. So no time goes negative, and callees never outgrow their caller.
 * What cannot be paid is carried to the stack's next charge, because a clock may step by more than a short
 * call takes. But no more than one call's cost is carried, so that a cost that is set too high cannot eat
 * into later work.
 *
 * A record of values costs more on both sides of its timestamp. Each part joins the debt, just before and
 * just after the charge at that timestamp.
 */
#pragma once

#include "format/format.h"
#include "read/value_records.h"

/* For one open call. Times are in ticks. */
struct overhead_account {
    uint64_t own;          /* the overhead within its self time */
    uint64_t charged_self; /* its self time at its last charge */
};

/* For one stack. */
struct overhead_ledger {
    uint64_t total; /* in ticks */
    uint64_t debt;  /* in CALL_COST_PARTS of a tick */
};

static inline uint64_t overhead_most_debt(const struct call_cost costs[COSTED_LEVELS])
{
    uint64_t most = 0;
    for (int level = 0; level < COSTED_LEVELS; level++)
        most = max_u64(most, (uint64_t)costs[level].inside + costs[level].outside);
    return most;
}

/* `self` is the call's self time so far. */
ALWAYS_INLINE void overhead_charge(struct overhead_ledger *ledger, struct overhead_account *account,
                                   uint64_t self, uint32_t charge, uint64_t most_debt)
{
    uint64_t owed = ledger->debt + charge;
    uint64_t paid = min_u64(owed / CALL_COST_PARTS, excess_over(self, account->charged_self));
    ledger->debt = min_u64(owed - paid * CALL_COST_PARTS, most_debt);
    ledger->total += paid;
    account->own += paid;
    account->charged_self = self;
}

/* Nothing is carried from one slice of a replay to the next, so that a checkpoint between them changes no
 * figure. */
static inline void overhead_start_afresh(struct overhead_ledger *ledger, struct overhead_account *account,
                                         uint64_t self)
{
    ledger->debt = 0;
    account->charged_self = self;
}

/* A wait was measured, so it is all there to be paid. It becomes part of the self time with the next record.
 */
static inline void overhead_add_wait(struct overhead_ledger *ledger, struct overhead_account *account,
                                     uint64_t ticks)
{
    ledger->total += ticks;
    account->own += ticks;
    account->charged_self += ticks;
}

/* In CALL_COST_PARTS of a tick. */
struct values_cost {
    uint64_t before;
    uint64_t after;
};

/* `record` is a record of values, or NULL. */
ALWAYS_INLINE struct values_cost cost_of_record(const struct call_cost costs[VALUES_KINDS],
                                                const uint8_t *record)
{
    if (!record)
        return (struct values_cost){0};
    uint16_t type = value_record_head(record).type;
    struct call_cost cost = costs[values_kind_of(type)];
    uint64_t fetching = (uint64_t)value_record_fetch_ticks(record) * CALL_COST_PARTS;
    return type & VALUES_OF_RESULT ? (struct values_cost){cost.inside + fetching, cost.outside}
                                   : (struct values_cost){cost.outside + fetching, cost.inside};
}
