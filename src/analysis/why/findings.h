/* Compares the account of a slow call with that of a typical one, and says where its extra time went. */
#pragma once

#include "analysis/why/account.h"
#include "analysis/why/paths.h"

/* Typical calls mostly do not take a path that they take less often than this. */
#define UNUSUAL_CALLS 0.5

enum cause_kind {
    CAUSE_RARE_PATH,
    CAUSE_MORE_CALLS,
    CAUSE_SLOWER,
    CAUSE_FAULTS,
    CAUSE_PREEMPTED,
    CAUSE_OVERSLEPT,
    CAUSE_SLEEP,
    CAUSE_LOCK,
    CAUSE_WAIT,
    CAUSE_SUSPENDED,
    CAUSE_QUEUE,
    CAUSE_KINDS,
};

struct finding {
    uint32_t call; /* the number of the slow call */
    enum cause_kind kind;
    /* Where the time went. For the first two kinds: where the path turns off, or the calls multiply. */
    uint32_t node;
    double ns;           /* times the call's weight */
    double preempted_ns; /* the part of that in which other programs had the CPU, though the cause is work */
    double fraction;     /* of the call's extra time */
    struct account_cell cell; /* the slow call's, at that node */
};

/* A zeroed struct is empty. */
struct findings {
    ARRAY(struct finding) all; /* in order of call */
    double *rare_ns;           /* by node: the time on rare paths that is the node's own */
    double extra_ns;           /* of all the calls, with their weights. The findings add up to no more */
};

/* `typical` is the mean of the typical calls. The call stands for `weight` slow ones. `paths` is complete. */
void findings_add(struct findings *findings, const struct paths *paths, const struct account *typical,
                  struct account *slow, uint32_t call, double weight);
void findings_deinit(struct findings *findings);

enum time_use use_of_cause(enum cause_kind kind);
