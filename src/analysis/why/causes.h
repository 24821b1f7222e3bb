/* Gathers the findings of all slow calls into a few causes, and drops those that chance would explain. */
#pragma once

#include "analysis/why/findings.h"

#define MOST_CULPRITS 3
#define MOST_BLAMES 12

/* A thread that held up a slow call, or the culprit before it; and what it was mostly doing meanwhile. */
struct culprit {
    struct task task;
    bool has_peers; /* at other times it was another thread, on the same path */
    uint32_t node;
    enum time_use use;
    const char *call;
};

struct cause {
    enum cause_kind kind;
    uint32_t node;
    uint32_t turns_off_at;  /* for a rare path */
    uint32_t unusual_from;  /* for any kind: where its path leaves those of most typical calls, or 0 */
    bool is_scattered;      /* it gathers many small ones of its kind, most of which lie below `node` */
    bool has_other_paths;   /* to the same function */
    double share;           /* of the extra time */
    double preempted_share; /* likewise: the part of a cause of work in which other programs had the CPU */
    double calls;           /* how many slow calls it is the main cause of */
    const char *call;       /* as in struct wait; may be NULL */
    /* The means of the cell at `node`, in the slow calls that have the cause, and in typical calls. */
    double slow_count;
    double typical_count;
    double slow_ns;
    double typical_ns;
    struct blame blames[MOST_BLAMES]; /* a few, from different calls */
    size_t blame_count;
    struct culprit culprits[MOST_CULPRITS];
    size_t culprit_count;
};

struct causes {
    ARRAY(struct cause) all;           /* the largest first */
    double chance_shares[CAUSE_KINDS]; /* of the causes that were dropped */
};

struct cause_evidence {
    const struct findings *findings;
    const struct account *typical;
    const double *weights; /* by slow call */
    uint32_t root;
    double total_ns;   /* of all the subject's calls */
    bool is_asked_for; /* the user has chosen the slow calls, so chance is no reason to keep quiet */
};

void causes_init(struct causes *causes, const struct paths *paths, struct cause_evidence evidence);
void causes_deinit(struct causes *causes);
