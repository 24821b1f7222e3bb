/* The pass over folded calls that comes before they are printed. */
#pragma once

#include "views/text/fold/tree.h"

/* Within an outlier, a share is a share of this many times its duration, if that is less than the whole. */
#define OUTLIER_MAGNIFICATION 10

/* The time of all of a node's calls, slow ones included. */
uint64_t fold_time_of(const struct fold_node *node);
uint64_t fold_list_time(const struct fold_node *list);

/*
 * Settles which calls are outliers within a time of `scope`, and sets `inside` and `is_notable` throughout.
 * Returns about how many lines the node takes if nothing is left out.
 */
size_t fold_survey(struct fold_tree *tree, struct fold_node *node, uint64_t scope);
