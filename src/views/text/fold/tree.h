/* The calls that "report --fold" holds back, as a tree in which repeats are merged. tree.c has the rules. */
#pragma once

#include "base/memory.h"
#include "read/call_values.h"

/* A kind of node, beside those of enum event_kind. */
#define FOLD_LOOP 255

/* Only nodes with equal keys are merged. It has no padding. */
struct fold_key {
    uint64_t caller; /* of an EVENT_FUNCTION */
    uint32_t function;
    uint32_t depth;
    uint16_t flags;
    uint16_t reasons;
    uint16_t context;
    uint8_t kind;
    bool has_failed; /* the call's result looks like a negative errno */
};

/* A call, a pause, several of either that have been merged, or a loop. Times are in ticks. */
struct fold_node {
    struct fold_key key;
    struct fold_node *owner; /* the loop or merged node under which it is in the buckets, if any */
    struct fold_node *next_in_bucket;
    struct fold_node *next;
    struct fold_node *children; /* a single call's are in order; a loop's or merged node's are members */
    struct fold_node *cursor;   /* the member that was added to last; a new one goes after it */
    struct fold_node *slow;     /* calls that may be outliers, shortest first. They are not in the figures */
    uint64_t count;
    uint64_t total;
    uint64_t longest; /* of the timed calls */
    uint64_t runs;    /* how often it came after something else; for a loop, the sum over its members */
    uint64_t start;
    uint64_t end;
    uint64_t result;
    struct call_values *values; /* those that all of its calls have; or NULL */
    uint64_t inside;            /* the calls within it; set by fold_survey(), like `is_notable` */
    uint32_t members;
    uint32_t recurring; /* how many of a loop's members have `recurs` */
    uint16_t cpu;
    uint16_t end_cpu;
    uint8_t slow_count;
    bool is_merged;
    bool recurs;     /* a later sibling has the same key */
    bool is_notable; /* it has an outlier, a pause, or a call that failed or is inexact, at any depth */
    bool has_untimed;
    bool has_result; /* all of its calls returned `result` */
};

struct fold_tree {
    struct symbols *symbols;
    uint64_t least_outlier; /* no shorter call is kept apart */
    size_t nodes_in_use;
    struct fold_node *free_nodes;
    ARRAY(struct fold_node *) blocks;
    struct fold_node **buckets; /* the members of large owners, by owner and key */
    struct fold_node blank;
};

/* The finished callees of a stack's open calls, from the outermost call's to the innermost's. */
struct fold_siblings {
    ARRAY(struct fold_node *) nodes;
};

void fold_tree_init(struct fold_tree *tree, struct symbols *symbols, uint64_t least_outlier);
void fold_tree_deinit(struct fold_tree *tree);

/* The caller fills the node in. */
struct fold_node *fold_node_create(struct fold_tree *tree);
/* Destroys the nodes of a list, and all that is inside them. */
void fold_destroy_list(struct fold_tree *tree, struct fold_node *list);

/* Adds a call after the siblings from `first` on, and folds it with them if it repeats any. */
void fold_append(struct fold_tree *tree, struct fold_siblings *siblings, size_t first,
                 struct fold_node *call);
/* Links the siblings from `first` to just before `end` as a list. */
struct fold_node *fold_list_of(const struct fold_siblings *siblings, size_t first, size_t end);

/* Merges the node's slow calls into it, except those that stand out within a time of `scope`. */
void fold_settle(struct fold_tree *tree, struct fold_node *node, uint64_t scope);
