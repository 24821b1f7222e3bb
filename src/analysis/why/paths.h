/*
 * The call paths of all the calls that are compared, as one tree. Functions go by their labels, so two traces
 * can share it. A recursive call stays in the node that its function has on the path.
 */
#pragma once

#include "analysis/call_nodes.h"
#include "base/name_table.h"

/* The node of a thread, under which lie paths that start at the bottom of its stack. */
#define PATH_OF_THREAD 1

struct paths {
    struct call_nodes nodes;
    struct name_table names;
};

void paths_init(struct paths *paths);
void paths_deinit(struct paths *paths);

/* A name's number is never 0. */
uint32_t paths_name_number(struct paths *paths, const char *label);
/* Finds or adds a node. It returns `caller` for the name 0, and if the tree has no more room. */
uint32_t paths_callee(struct paths *paths, uint32_t caller, uint32_t name);

/* A node's parent comes before it. */
static inline size_t paths_count(const struct paths *paths)
{
    return paths->nodes.all.count;
}

static inline uint32_t paths_parent(const struct paths *paths, uint32_t node)
{
    return node_at(&paths->nodes, node)->parent;
}

static inline uint32_t paths_function(const struct paths *paths, uint32_t node)
{
    return node_at(&paths->nodes, node)->function;
}

/* It is empty for PATH_OF_THREAD. */
static inline const char *paths_name(const struct paths *paths, uint32_t node)
{
    return paths->names.names.items[paths_function(paths, node)];
}

/* Whether `node` is `ancestor`, or lies below it. */
bool paths_lead_to(const struct paths *paths, uint32_t ancestor, uint32_t node);

/* Turns the weight of each node into that of its subtree. */
void paths_add_up(const struct paths *paths, double *weights);
/* Goes down from `node` for as long as one child has this share of the weight that `node` has. */
uint32_t paths_descend(const struct paths *paths, const double *subtree_weights, uint32_t node, double share);
