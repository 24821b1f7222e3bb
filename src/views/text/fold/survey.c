#include "views/text/fold/survey.h"

uint64_t fold_time_of(const struct fold_node *node)
{
    return node->total + fold_list_time(node->key.kind == FOLD_LOOP ? node->children : node->slow);
}

uint64_t fold_list_time(const struct fold_node *list)
{
    uint64_t time = 0;
    for (; list; list = list->next)
        time += fold_time_of(list);
    return time;
}

/* Whether the node is anything but calls that ended in the usual way and have a known duration. */
static bool is_unusual(const struct fold_key *key)
{
    return key->kind != FOLD_LOOP &&
           (key->kind != EVENT_CALL || key->flags || key->reasons || key->has_failed);
}

size_t fold_survey(struct fold_tree *tree, struct fold_node *node, uint64_t scope)
{
    fold_settle(tree, node, scope);
    size_t lines = node->children ? 2 : 1;
    node->is_notable = node->slow || is_unusual(&node->key);
    for (struct fold_node *child = node->children; child; child = child->next) {
        lines += fold_survey(tree, child, scope);
        node->inside += child->count + child->inside;
        node->is_notable |= child->is_notable;
    }
    for (struct fold_node *call = node->slow; call; call = call->next)
        lines += fold_survey(tree, call, min_u64(scope, call->total * OUTLIER_MAGNIFICATION));
    return lines;
}
