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
 */
#pragma once

#include "format/format.h"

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
