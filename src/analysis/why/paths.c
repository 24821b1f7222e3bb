#include "analysis/why/paths.h"

#define MOST_NODES 250000

void paths_init(struct paths *paths)
{
    *paths = (struct paths){0};
    call_nodes_init(&paths->nodes, RECURSION_FLATTENED, MOST_NODES);
    call_nodes_callee(&paths->nodes, 0, name_table_number(&paths->names, span_of("")));
}

void paths_deinit(struct paths *paths)
{
    call_nodes_deinit(&paths->nodes);
    name_table_deinit(&paths->names);
}

uint32_t paths_name_number(struct paths *paths, const char *label)
{
    return name_table_number(&paths->names, span_of(*label ? label : "?"));
}

uint32_t paths_callee(struct paths *paths, uint32_t caller, uint32_t name)
{
    const struct call_node *node = node_at(&paths->nodes, caller);
    if (!name || node->level >= CALL_TREE_MAX_DEPTH)
        return caller;
    if (LIKELY(!call_nodes_are_full(&paths->nodes)) || !caller)
        return call_nodes_callee(&paths->nodes, caller, name);
    uint32_t child = node->first_child;
    while (child && paths_function(paths, child) != name)
        child = node_at(&paths->nodes, child)->next;
    return child ? child : caller;
}

bool paths_lead_to(const struct paths *paths, uint32_t ancestor, uint32_t node)
{
    while (node > ancestor)
        node = paths_parent(paths, node);
    return node == ancestor;
}

void paths_add_up(const struct paths *paths, double *weights)
{
    for (uint32_t node = (uint32_t)paths_count(paths); --node;)
        weights[paths_parent(paths, node)] += weights[node];
}

uint32_t paths_descend(const struct paths *paths, const double *subtree_weights, uint32_t node, double share)
{
    double least = share * subtree_weights[node];
    for (uint32_t child = node_at(&paths->nodes, node)->first_child; child;) {
        if (subtree_weights[child] > 0 && subtree_weights[child] >= least)
            child = node_at(&paths->nodes, node = child)->first_child;
        else
            child = node_at(&paths->nodes, child)->next;
    }
    return node;
}
