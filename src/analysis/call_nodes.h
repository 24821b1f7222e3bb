/* The nodes of a call tree while it grows. Their number is bounded, however many paths the trace has. */
#pragma once

#include "base/memory.h"
#include "read/quality.h"

/* No path in a tree has more functions than this. */
#define CALL_TREE_MAX_DEPTH 512

/* The first three of enum figure are added up: calls, total and self. */
#define SUMMED_FIGURES 3

/* In place of a function: a thread's number plus the first, or the callees that have no node of their own. */
#define NODE_OF_THREAD (1U << 31)
#define NODE_OF_OTHERS UINT32_MAX

enum recursion {
    RECURSION_KEPT,      /* each call is a level */
    RECURSION_DIRECT,    /* a function that calls itself stays in its node */
    RECURSION_FLATTENED, /* a call of any function that is on the path already goes to that function's node */
};

/* Links are indexes, and 0 means none. Node 0 is the root. */
struct call_node {
    uint32_t function;
    uint32_t parent;
    uint32_t first_child;
    uint32_t next; /* its sibling */
    uint16_t reasons[SUMMED_FIGURES];
    uint16_t level : 15; /* 0 for the root, a thread, and a node that is not linked yet */
    uint16_t is_pinned : 1;
    uint64_t calls;
    /* While the tree grows, its self time in ticks. Then its total time, without time suspended. */
    uint64_t ns;
    uint64_t head_start; /* the time that it may have had before it was pruned; see call_nodes.c */
    union {
        uint64_t recursive_calls;  /* those of `calls` that were made inside another of them */
        uint64_t pruned_functions; /* NODE_OF_OTHERS: a Bloom filter of the callees that it has taken in */
    };
};

struct call_nodes {
    ARRAY(struct call_node) all;
    enum recursion recursion;
    size_t limit;
    size_t used;
    uint32_t first_free; /* of a list that is linked by `next` */
    bool was_pruned;
};

/* `limit` is the number of nodes at which call_nodes_are_full(). */
void call_nodes_init(struct call_nodes *nodes, enum recursion recursion, size_t limit);
void call_nodes_deinit(struct call_nodes *nodes);

/* The pointer is valid until a node is added. */
static inline struct call_node *node_at(const struct call_nodes *nodes, uint32_t index)
{
    return &nodes->all.items[index];
}

/* Adds a node that has no parent. It is there to be merged later. */
uint32_t call_nodes_add_unlinked(struct call_nodes *nodes);
uint32_t call_nodes_add_thread(struct call_nodes *nodes, uint32_t number);

/* Finds or adds the node for a call of `function` by `caller`. Under recursion, that is not a child. */
uint32_t call_nodes_callee(struct call_nodes *nodes, uint32_t caller, uint32_t function);

/* Whether call_nodes_callee() took the call for a recursive one. */
static inline bool call_nodes_recurse(const struct call_nodes *nodes, uint32_t caller, uint32_t callee)
{
    return node_at(nodes, callee)->level <= node_at(nodes, caller)->level &&
           node_at(nodes, callee)->function != NODE_OF_OTHERS;
}

/* Adds the unlinked subtree `from` to the subtree `to`, and frees its nodes. */
void call_nodes_merge(struct call_nodes *nodes, uint32_t to, uint32_t from);

static inline bool call_nodes_are_full(const struct call_nodes *nodes)
{
    return nodes->used >= nodes->limit;
}

/*
 * Frees the subtrees that have the least time. `roots` are node 0 and all unlinked nodes. The caller pins the
 * nodes of open calls first, and this unpins them.
 */
void call_nodes_prune(struct call_nodes *nodes, const uint32_t *roots, size_t root_count);
