/* The time in each distinct stack of calls. */
#pragma once

#include "analysis/call_nodes.h"
#include "read/field_choice.h"
#include "read/narrow.h"

/* A zeroed struct asks for the tree of a flame graph. */
struct tree_shape {
    /* With RECURSION_KEPT, calls deeper than CALL_TREE_MAX_DEPTH count as the self time of their caller. */
    enum recursion recursion;
    bool is_per_thread;      /* the root's children are threads. Otherwise all threads share their nodes */
    size_t most_nodes;       /* 0 for as many as fit in about 60 MB */
    struct field_choice *by; /* if not NULL, each of its values has nodes of its own */
};

struct tree_thread {
    char *label; /* "name-tid" */
    uint32_t tid;
    uint32_t pid;
    uint32_t node;
};

/* A node's children are in order of name, and take no more time than it does. */
struct call_tree {
    struct trace *trace;
    struct call_nodes nodes;
    ARRAY(struct tree_thread) threads;
    ARRAY(char *) value_labels; /* by key. Such a node's function is the key plus the limit of function ids */
    unsigned reasons;           /* those that hold for every node */
    bool has_coroutines;
    bool has_gaps;    /* records are missing from the middle of some stack */
    bool lacks_spans; /* the trace has some, as it is narrowed, but the tree is of its calls */
};

#define TREE_LACKS_SPANS                                                                                     \
    "spans overlap the calls, so they are left out; to see some instead, name them with --function"

/* The tree is of the trace's spans if no call has a duration, or if none has the field of `shape.by`. */
void call_tree_init(struct call_tree *tree, struct trace *trace, struct narrowing *narrowing,
                    struct tree_shape shape, progress_callback *progress);
void call_tree_deinit(struct call_tree *tree);

static inline const struct call_node *call_tree_node(const struct call_tree *tree, uint32_t index)
{
    return node_at(&tree->nodes, index);
}

/* For any node but the root. */
const char *call_tree_name(const struct call_tree *tree, uint32_t index);
uint64_t call_tree_self(const struct call_tree *tree, uint32_t index);

/* The quality of a node's calls, total time or self time. */
struct mark call_tree_mark(const struct call_tree *tree, uint32_t index, enum figure figure);
