/* The time in each distinct stack of calls, over all threads. */
#pragma once

#include "read/narrow.h"

/* Deeper calls count as the time of their caller at this depth. */
#define CALL_TREE_MAX_DEPTH 512

/* Links are indexes into `nodes`, and 0 means none. Node 0 is the root. Children are in order of name. */
struct call_node {
    uint32_t function;
    uint32_t first_child;
    uint32_t next; /* its sibling */
    uint64_t calls;
    uint64_t ns; /* with its children, and without the time for which it was suspended */
    uint16_t reasons;
    uint16_t self_reasons;
};

struct call_tree {
    struct trace *trace;
    ARRAY(struct call_node) nodes;
    unsigned reasons; /* those that hold for every node */
    bool has_coroutines;
    bool has_gaps; /* records are missing from the middle of some stack */
};

void call_tree_init(struct call_tree *tree, struct trace *trace, struct narrowing *narrowing,
                    progress_callback *progress);
void call_tree_deinit(struct call_tree *tree);

/* The quality of a node's time. */
struct mark call_tree_mark(const struct call_tree *tree, uint32_t index);
