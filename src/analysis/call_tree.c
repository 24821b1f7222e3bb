/* A call whose entry is missing gathers its callees in a node of its own, which joins the tree once its exit
 * names it. */
#include "analysis/call_tree.h"

#include "base/name_table.h"
#include "read/calls.h"

#include <string.h>

struct level {
    uint32_t node; /* 0 if nothing is known of this depth */
    bool is_loose;
};

struct thread_levels {
    ARRAY(struct level) levels;
};

struct tree_view {
    struct sink sink;
    struct call_tree *tree;
    uint64_t from;
    uint32_t first_free;
    uint32_t *twins; /* by function: the first that prints alike, plus 1 */
    struct name_table names;
    ARRAY(uint32_t) named; /* by name */
    ARRAY(struct thread_levels) threads;
};

static struct call_node *node_at(const struct tree_view *view, uint32_t index)
{
    return &view->tree->nodes.items[index];
}

static uint32_t add_node(struct tree_view *view, uint32_t function)
{
    uint32_t index = view->first_free;
    if (index) {
        view->first_free = node_at(view, index)->next;
    } else {
        index = (uint32_t)view->tree->nodes.count;
        ARRAY_PUSH(view->tree->nodes, (struct call_node){0});
    }
    *node_at(view, index) = (struct call_node){.function = function};
    return index;
}

/* It moves to the front, where the next search finds it at once. */
static uint32_t child_of(struct tree_view *view, uint32_t parent, uint32_t function)
{
    uint32_t *link = &node_at(view, parent)->first_child;
    while (*link && node_at(view, *link)->function != function)
        link = &node_at(view, *link)->next;
    uint32_t child = *link;
    if (child)
        *link = node_at(view, child)->next;
    else
        child = add_node(view, function);
    node_at(view, child)->next = node_at(view, parent)->first_child;
    return node_at(view, parent)->first_child = child;
}

static void merge_into(struct tree_view *view, uint32_t to, uint32_t from)
{
    node_at(view, to)->calls += node_at(view, from)->calls;
    node_at(view, to)->ns += node_at(view, from)->ns;
    node_at(view, to)->reasons |= node_at(view, from)->reasons;
    node_at(view, to)->self_reasons |= node_at(view, from)->self_reasons;
    for (uint32_t child = node_at(view, from)->first_child, next; child; child = next) {
        next = node_at(view, child)->next;
        merge_into(view, child_of(view, to, node_at(view, child)->function), child);
    }
    node_at(view, from)->next = view->first_free;
    view->first_free = from;
}

static uint32_t caller_at(struct tree_view *view, struct thread_levels *thread, size_t depth)
{
    struct level *level = depth ? &thread->levels.items[depth - 1] : NULL;
    if (level && !level->node)
        *level = (struct level){add_node(view, 0), true};
    return level ? level->node : 0;
}

/* Ends the levels from `depth` on. What is loose there stays unnamed. */
static void unwind_to(struct tree_view *view, struct thread_levels *thread, size_t depth)
{
    for (; thread->levels.count > depth; thread->levels.count--) {
        struct level level = thread->levels.items[thread->levels.count - 1];
        if (level.is_loose)
            merge_into(view, child_of(view, caller_at(view, thread, thread->levels.count - 1), 0),
                       level.node);
        thread->levels.items[thread->levels.count - 1] = (struct level){0};
    }
}

static uint32_t twin_of(struct tree_view *view, uint32_t function)
{
    struct symbols *symbols = &view->tree->trace->symbols;
    function = function < symbols->id_limit ? function : 0;
    if (UNLIKELY(!view->twins[function])) {
        uint32_t number = name_table_number(&view->names, span_of(symbols_label(symbols, function)->text));
        if (number == view->named.count)
            ARRAY_PUSH(view->named, function);
        view->twins[function] = view->named.items[number] + 1;
    }
    return view->twins[function] - 1;
}

static void take(struct sink *sink, const struct event *event)
{
    struct tree_view *view = (struct tree_view *)sink;
    view->tree->has_coroutines |= event->kind == EVENT_SWITCH;
    if (event->kind == EVENT_THREAD_END)
        unwind_to(view, ARRAY_AT(view->threads, event->task->index), 0);
    bool is_stray = (event->flags & EVENT_NOT_A_CALL) && !event->duration;
    if (is_stray)
        node_at(view, 0)->reasons |= event->reasons;
    if (event->kind > EVENT_CALL || event->depth >= CALL_TREE_MAX_DEPTH || is_stray)
        return;
    view->tree->has_gaps |= thread_of(event)->stack.gaps != 0;
    struct thread_levels *thread = ARRAY_AT(view->threads, event->task->index);
    unwind_to(view, thread, event->depth + (event->kind == EVENT_EXIT));
    struct level *level = ARRAY_AT(thread->levels, event->depth);
    uint32_t function = twin_of(view, event->function);
    uint32_t node = level->node && !level->is_loose
                        ? level->node
                        : child_of(view, caller_at(view, thread, event->depth), function);
    if (level->is_loose)
        merge_into(view, node, level->node);
    *level = (struct level){.node = event->kind == EVENT_ENTRY ? node : 0};
    thread->levels.count = event->depth + (event->kind == EVENT_ENTRY);
    if (event->kind == EVENT_ENTRY)
        return;
    struct call_node *ended = node_at(view, node);
    uint64_t duration = min_u64(event->duration, excess_over(event_end(event), view->from));
    ended->calls += !(event->flags & EVENT_NOT_A_CALL);
    ended->ns += excess_over(duration, event->suspended);
    ended->reasons |= event->reasons | (event->self_reasons & REASON_SWITCH) |
                      (duration < event->duration ? REASON_PARTIAL : 0);
    ended->self_reasons |= event->self_reasons;
}

static int compare_nodes(const void *a, const void *b, void *context)
{
    struct call_tree *tree = context;
    return strcmp(
        symbols_label(&tree->trace->symbols, tree->nodes.items[*(const uint32_t *)a].function)->text,
        symbols_label(&tree->trace->symbols, tree->nodes.items[*(const uint32_t *)b].function)->text);
}

/* Turns ticks into nanoseconds, makes each node at least as long as its children, and sorts those. */
static void finish(struct call_tree *tree, uint32_t index)
{
    struct call_node *node = &tree->nodes.items[index];
    ARRAY(uint32_t) children = {0};
    uint64_t inside = 0;
    for (uint32_t child = node->first_child; child; child = tree->nodes.items[child].next) {
        finish(tree, child);
        inside += tree->nodes.items[child].ns;
        /* Its own time is what they leave. The root has none, and is only their sum. */
        *(index ? &node->self_reasons : &node->reasons) |= tree->nodes.items[child].reasons;
        ARRAY_PUSH(children, child);
    }
    node->ns = max_u64(timeline_duration(&tree->trace->timeline, node->ns), inside);
    if (children.count)
        qsort_r(children.items, children.count, sizeof *children.items, compare_nodes, tree);
    for (node->first_child = 0; children.count; node->first_child = children.items[--children.count])
        tree->nodes.items[children.items[children.count - 1]].next = node->first_child;
    free(children.items);
}

void call_tree_init(struct call_tree *tree, struct trace *trace, struct narrowing *narrowing,
                    progress_callback *progress)
{
    *tree = (struct call_tree){.trace = trace};
    ARRAY_PUSH(tree->nodes, (struct call_node){0});
    struct tree_view view = {.sink = {.take = take, .adds_up_time = true},
                             .tree = tree,
                             .from = narrowing_range(narrowing).from,
                             .twins = allocate_zeroed(trace->symbols.id_limit, sizeof *view.twins)};
    twin_of(&view, 0);
    tree->reasons = narrowing_replay(narrowing, &view.sink, progress);
    if (tree->has_gaps && !(tree->reasons & REASON_LOST))
        tree->reasons |= REASON_PARTIAL;
    finish(tree, 0);
    for (size_t i = 0; i < view.threads.capacity; i++)
        free(view.threads.items[i].levels.items);
    free(view.threads.items);
    free(view.named.items);
    free(view.twins);
    name_table_deinit(&view.names);
}

void call_tree_deinit(struct call_tree *tree)
{
    free(tree->nodes.items);
}

struct mark call_tree_mark(const struct call_tree *tree, uint32_t index)
{
    unsigned reasons = tree->reasons | tree->nodes.items[index].reasons;
    /* Missing records may have held a suspension, or a change of caller. */
    struct mark mark =
        tree->has_coroutines || tree->has_gaps ? mark_estimated(reasons) : mark_of(FIGURE_TOTAL, reasons);
    /* These leave out whole nodes, and so change the tree's shape. */
    return mark_worse(mark, mark_of(FIGURE_SELF, reasons & (REASON_THRESHOLD | REASON_BUDGET)));
}
