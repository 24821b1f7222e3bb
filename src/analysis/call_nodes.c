/*
 * A recursive program can have as many distinct paths as calls. So when the nodes run out, the subtrees with
 * the least time are pruned, and their time goes to a child of their parent that stands for "other paths".
 * The parent's own figures stay exact.
 *
 * A pruned path may come again. Its new node then lacks the earlier calls, and gets REASON_PRUNED. It would
 * also be the first to go next time, and a path that grows hot late in a long trace would never catch up with
 * the old ones. So, as in lossy counting, it is ranked as if it had all the time that it may have lost. That
 * is its head start.
 */
#include "analysis/call_nodes.h"

/* About one node in this many outlasts a pruning. Each of them may gain a child for the others. */
#define KEPT_ONE_IN 5
/* The rank that divides them from the rest is taken from a sample of about this size. */
#define SAMPLED_RANKS 4096

#define PARENT_OF_FREE UINT32_MAX

static uint32_t add_node(struct call_nodes *nodes, struct call_node node)
{
    uint32_t index = nodes->first_free;
    if (index) {
        nodes->first_free = node_at(nodes, index)->next;
        *node_at(nodes, index) = node;
    } else {
        index = (uint32_t)nodes->all.count;
        ARRAY_PUSH(nodes->all, node);
    }
    nodes->used++;
    return index;
}

static void free_node(struct call_nodes *nodes, uint32_t index)
{
    *node_at(nodes, index) = (struct call_node){.parent = PARENT_OF_FREE, .next = nodes->first_free};
    nodes->first_free = index;
    nodes->used--;
}

void call_nodes_init(struct call_nodes *nodes, enum recursion recursion, size_t limit)
{
    *nodes = (struct call_nodes){.recursion = recursion, .limit = limit};
    call_nodes_add_unlinked(nodes);
}

void call_nodes_deinit(struct call_nodes *nodes)
{
    free(nodes->all.items);
}

uint32_t call_nodes_add_unlinked(struct call_nodes *nodes)
{
    return add_node(nodes, (struct call_node){0});
}

static uint32_t add_child(struct call_nodes *nodes, uint32_t parent, uint32_t function)
{
    struct call_node child = {.function = function,
                              .parent = parent,
                              .next = node_at(nodes, parent)->first_child,
                              .level = node_at(nodes, parent)->level + 1};
    uint32_t index = add_node(nodes, child);
    return node_at(nodes, parent)->first_child = index;
}

uint32_t call_nodes_add_thread(struct call_nodes *nodes, uint32_t number)
{
    uint32_t index = add_child(nodes, 0, NODE_OF_THREAD + number);
    node_at(nodes, index)->level = 0;
    return index;
}

/* Moves the child that it finds to the front of the list, where the next search finds it at once. */
ALWAYS_INLINE uint32_t find_child(struct call_nodes *nodes, uint32_t parent, uint32_t function)
{
    uint32_t *first = &node_at(nodes, parent)->first_child;
    uint32_t *link = first;
    while (*link && node_at(nodes, *link)->function != function)
        link = &node_at(nodes, *link)->next;
    uint32_t child = *link;
    if (child && link != first) {
        *link = node_at(nodes, child)->next;
        node_at(nodes, child)->next = *first;
        *first = child;
    }
    return child;
}

static uint32_t others_of(struct call_nodes *nodes, uint32_t parent)
{
    if (node_at(nodes, parent)->function == NODE_OF_OTHERS)
        return parent;
    uint32_t others = find_child(nodes, parent, NODE_OF_OTHERS);
    return others ? others : add_child(nodes, parent, NODE_OF_OTHERS);
}

static uint64_t filter_bit(uint32_t function)
{
    return UINT64_C(1) << ((function * UINT64_C(0x9e3779b97f4a7c15)) >> 58);
}

/* The mark is kept with the calls while the tree grows. It holds for all figures of the whole subtree. */
static void doubt_subtree(struct call_node *node)
{
    node->reasons[FIGURE_CALLS] |= REASON_PRUNED;
}

static uint32_t find_on_path(const struct call_nodes *nodes, uint32_t last, uint32_t function)
{
    /* Two unknown functions are taken for the same only if one calls the other. */
    bool goes_on = nodes->recursion == RECURSION_FLATTENED && function;
    for (uint32_t index = last; node_at(nodes, index)->level; index = node_at(nodes, index)->parent) {
        if (node_at(nodes, index)->function == function)
            return index;
        if (!goes_on)
            break;
    }
    return 0;
}

uint32_t call_nodes_callee(struct call_nodes *nodes, uint32_t caller, uint32_t function)
{
    uint32_t callee = find_child(nodes, caller, function);
    if (LIKELY(callee) || (nodes->recursion && (callee = find_on_path(nodes, caller, function))))
        return callee;
    if (node_at(nodes, caller)->level >= CALL_TREE_MAX_DEPTH ||
        node_at(nodes, caller)->function == NODE_OF_OTHERS)
        return others_of(nodes, caller);
    uint32_t others = nodes->was_pruned ? find_child(nodes, caller, NODE_OF_OTHERS) : 0;
    callee = add_child(nodes, caller, function);
    struct call_node *node = node_at(nodes, callee);
    node->head_start = node_at(nodes, caller)->head_start;
    if (others && (node_at(nodes, others)->pruned_functions & filter_bit(function))) {
        node->head_start = max_u64(node->head_start, node_at(nodes, others)->head_start);
        doubt_subtree(node);
    }
    return callee;
}

/* Marks the nodes that would have had a part of these pruned calls, had their path been known. */
static void doubt_relatives(struct call_nodes *nodes, uint32_t parent, uint64_t functions)
{
    for (uint32_t child = node_at(nodes, parent)->first_child; child; child = node_at(nodes, child)->next)
        if (functions & filter_bit(node_at(nodes, child)->function))
            doubt_subtree(node_at(nodes, child));
    if (nodes->recursion == RECURSION_FLATTENED) {
        for (uint32_t index = parent; node_at(nodes, index)->level; index = node_at(nodes, index)->parent)
            doubt_subtree(node_at(nodes, index));
    } else if (nodes->recursion && (functions & filter_bit(node_at(nodes, parent)->function))) {
        doubt_subtree(node_at(nodes, parent));
    }
}

static void merge_child(struct call_nodes *nodes, uint32_t parent, uint32_t from)
{
    struct call_node child = *node_at(nodes, from);
    bool is_others = child.function == NODE_OF_OTHERS;
    if (is_others && child.pruned_functions)
        doubt_relatives(nodes, parent, child.pruned_functions);
    uint32_t to = is_others ? others_of(nodes, parent) : call_nodes_callee(nodes, parent, child.function);
    struct call_node *node = node_at(nodes, to);
    if (is_others)
        node->pruned_functions |= child.pruned_functions;
    else if (node->function != NODE_OF_OTHERS)
        node->recursive_calls += call_nodes_recurse(nodes, parent, to) ? child.calls : child.recursive_calls;
    call_nodes_merge(nodes, to, from);
}

void call_nodes_merge(struct call_nodes *nodes, uint32_t to, uint32_t from)
{
    struct call_node merged = *node_at(nodes, from);
    free_node(nodes, from);
    struct call_node *node = node_at(nodes, to);
    node->calls += merged.calls;
    node->ns += merged.ns;
    node->head_start = max_u64(node->head_start, merged.head_start);
    for (enum figure figure = 0; figure < SUMMED_FIGURES; figure++)
        node->reasons[figure] |= merged.reasons[figure];
    for (uint32_t child = merged.first_child, next; child; child = next) {
        next = node_at(nodes, child)->next;
        merge_child(nodes, to, child);
    }
}

/* Turns the subtree's self times into totals. prune_below() turns them back. */
static uint64_t add_up(struct call_nodes *nodes, uint32_t index)
{
    struct call_node *node = node_at(nodes, index);
    for (uint32_t child = node->first_child; child; child = node_at(nodes, child)->next)
        node->ns += add_up(nodes, child);
    return node->ns;
}

static uint64_t rank_of(const struct call_node *node)
{
    return node->ns + node->head_start;
}

static int compare_ranks(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a;
    uint64_t second = *(const uint64_t *)b;
    return (first < second) - (first > second);
}

static uint64_t highest_pruned_rank(const struct call_nodes *nodes)
{
    ARRAY(uint64_t) ranks = {0};
    for (size_t i = 0; i < nodes->all.count; i += nodes->all.count / SAMPLED_RANKS + 1)
        ARRAY_PUSH(ranks, rank_of(&nodes->all.items[i]));
    if (!ranks.count)
        return 0;
    qsort(ranks.items, ranks.count, sizeof *ranks.items, compare_ranks);
    uint64_t rank = ranks.items[ranks.count / KEPT_ONE_IN];
    free(ranks.items);
    return rank;
}

static void free_subtree(struct call_nodes *nodes, uint32_t index)
{
    for (uint32_t child = node_at(nodes, index)->first_child, next; child; child = next) {
        next = node_at(nodes, child)->next;
        free_subtree(nodes, child);
    }
    free_node(nodes, index);
}

static void prune_below(struct call_nodes *nodes, uint32_t parent, uint64_t highest_pruned)
{
    struct call_node pruned = {0};
    node_at(nodes, parent)->is_pinned = false;
    /* A node is added only after one has been freed, so the array does not move. */
    for (uint32_t *link = &node_at(nodes, parent)->first_child; *link;) {
        uint32_t index = *link;
        struct call_node *child = node_at(nodes, index);
        node_at(nodes, parent)->ns -= child->ns;
        if (child->is_pinned || child->function >= NODE_OF_THREAD || rank_of(child) > highest_pruned) {
            prune_below(nodes, index, highest_pruned);
            link = &child->next;
            continue;
        }
        pruned.ns += child->ns;
        pruned.head_start = max_u64(pruned.head_start, rank_of(child));
        pruned.pruned_functions |= filter_bit(child->function);
        pruned.reasons[FIGURE_TOTAL] |= child->reasons[FIGURE_TOTAL];
        *link = child->next;
        free_subtree(nodes, index);
    }
    if (!pruned.pruned_functions)
        return;
    struct call_node *others = node_at(nodes, others_of(nodes, parent));
    others->ns += pruned.ns;
    others->head_start = max_u64(others->head_start, pruned.head_start);
    others->pruned_functions |= pruned.pruned_functions;
    others->reasons[FIGURE_TOTAL] |= pruned.reasons[FIGURE_TOTAL];
    nodes->was_pruned = true;
}

/* New subtrees then lie together in memory. Otherwise, after a few prunings, every step misses the cache. */
static void sort_free_list(struct call_nodes *nodes)
{
    nodes->first_free = 0;
    for (uint32_t index = (uint32_t)nodes->all.count; index-- > 0;) {
        if (node_at(nodes, index)->parent == PARENT_OF_FREE) {
            node_at(nodes, index)->next = nodes->first_free;
            nodes->first_free = index;
        }
    }
}

void call_nodes_prune(struct call_nodes *nodes, const uint32_t *roots, size_t root_count)
{
    for (size_t i = 0; i < root_count; i++)
        add_up(nodes, roots[i]);
    uint64_t highest_pruned = highest_pruned_rank(nodes);
    for (size_t i = 0; i < root_count; i++)
        prune_below(nodes, roots[i], highest_pruned);
    sort_free_list(nodes);
    /* Threads and open calls cannot be pruned. The replay itself needs more memory for each of them. */
    nodes->limit = max_u64(nodes->limit, nodes->used + nodes->used / 2);
}
