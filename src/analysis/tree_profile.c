#include "analysis/tree_profile.h"

#include <string.h>

/* A function that is on one path this often shows that the tree would be shorter without its recursion. */
#define TIMES_IN_A_CYCLE 3

struct tree_folder {
    const struct call_tree *tree;
    struct tree_profile *profile;
    uint64_t min_share;
    ARRAY(struct tree_candidate) candidates;
    bool *is_chosen; /* by node */
};

static int compare_candidates(const void *a, const void *b)
{
    const struct tree_candidate *first = a;
    const struct tree_candidate *second = b;
    if (first->size != second->size)
        return first->size > second->size ? -1 : 1;
    if (first->depth != second->depth)
        return first->depth < second->depth ? -1 : 1;
    return (first->index > second->index) - (first->index < second->index);
}

void tree_choose(struct tree_candidate *candidates, size_t count, size_t most, bool *is_chosen)
{
    if (count > most)
        qsort(candidates, count, sizeof *candidates, compare_candidates);
    for (size_t i = 0; i < min_u64(count, most); i++)
        is_chosen[candidates[i].index] = true;
}

static void find_candidates(struct tree_folder *folder, uint32_t index, uint32_t depth)
{
    const struct call_tree *tree = folder->tree;
    const struct call_node *node = call_tree_node(tree, index);
    if (index && share_of(node->ns, call_tree_node(tree, 0)->ns) < folder->min_share)
        return;
    if (node->function == NODE_OF_OTHERS) {
        folder->profile->has_other_paths = true;
        return;
    }
    ARRAY_PUSH(folder->candidates, (struct tree_candidate){node->ns, depth, index});
    for (uint32_t child = node->first_child; child; child = call_tree_node(tree, child)->next)
        find_candidates(folder, child, depth + 1);
}

static bool ends_cycle(const struct call_tree *tree, const struct call_node *last)
{
    unsigned times = 0;
    for (const struct call_node *node = last; node->level; node = call_tree_node(tree, node->parent))
        times += node->function == last->function;
    return last->function && times >= TIMES_IN_A_CYCLE;
}

static struct tree_row row_of_node(struct tree_folder *folder, uint32_t index, uint32_t depth)
{
    const struct call_tree *tree = folder->tree;
    const struct call_node *node = call_tree_node(tree, index);
    struct name_table *names = &folder->profile->names;
    uint32_t name = name_table_number(names, span_of(index ? call_tree_name(tree, index) : TREE_ROOT_NAME));
    struct tree_row row = {
        .name = names->names.items[name],
        .depth = depth,
        .is_of_calls = node->level,
        .values = {node->calls, node->ns, call_tree_self(tree, index)},
        .recursive_calls = node->recursive_calls,
    };
    for (enum figure figure = 0; figure < SUMMED_FIGURES; figure++)
        row.marks[figure] = call_tree_mark(tree, index, figure);
    return row;
}

static int compare_children(const void *a, const void *b, void *tree)
{
    uint32_t first = *(const uint32_t *)a;
    uint32_t second = *(const uint32_t *)b;
    if (call_tree_node(tree, first)->ns != call_tree_node(tree, second)->ns)
        return call_tree_node(tree, first)->ns > call_tree_node(tree, second)->ns ? -1 : 1;
    return strcmp(call_tree_name(tree, first), call_tree_name(tree, second));
}

static void add_rows(struct tree_folder *folder, uint32_t index, uint32_t depth, struct tree_thread thread)
{
    const struct call_tree *tree = folder->tree;
    const struct call_node *node = call_tree_node(tree, index);
    if (node->function >= NODE_OF_THREAD)
        thread = tree->threads.items[node->function - NODE_OF_THREAD];
    struct tree_row row = row_of_node(folder, index, depth);
    row.tid = thread.tid;
    row.pid = thread.pid;
    ARRAY(uint32_t) children = {0};
    for (uint32_t child = node->first_child; child; child = call_tree_node(tree, child)->next) {
        if (folder->is_chosen[child]) {
            ARRAY_PUSH(children, child);
            continue;
        }
        /* What a folded child lost to pruning is folded here as well. */
        unsigned reasons = call_tree_mark(tree, child, FIGURE_TOTAL).reasons & ~REASON_PRUNED;
        row.folded_mark = mark_estimated(row.folded_mark.reasons | reasons | node->reasons[FIGURE_TOTAL]);
        row.folded += call_tree_node(tree, child)->ns;
    }
    ARRAY_PUSH(folder->profile->rows, row);
    folder->profile->has_cycles |= ends_cycle(tree, node);
    if (children.count)
        qsort_r(children.items, children.count, sizeof *children.items, compare_children, (void *)tree);
    for (size_t i = 0; i < children.count; i++)
        add_rows(folder, children.items[i], depth + 1, thread);
    free(children.items);
}

void tree_profile_init(struct tree_profile *profile, const struct call_tree *tree,
                       struct tree_folding folding)
{
    *profile = (struct tree_profile){.reasons = tree->reasons, .is_per_thread = tree->threads.count};
    AUTO_FREE bool *is_chosen = allocate_zeroed(tree->nodes.all.count, sizeof *is_chosen);
    struct tree_folder folder = {tree, profile, folding.min_share, .is_chosen = is_chosen};
    find_candidates(&folder, 0, 0);
    profile->is_cut = folder.candidates.count > folding.most_rows;
    tree_choose(folder.candidates.items, folder.candidates.count, folding.most_rows, is_chosen);
    free(folder.candidates.items);
    add_rows(&folder, 0, 0, (struct tree_thread){0});
}

void tree_profile_deinit(struct tree_profile *profile)
{
    free(profile->rows.items);
    name_table_deinit(&profile->names);
}
