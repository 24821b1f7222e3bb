/*
 * If a call's entry is missing from the trace, its function is not known until its exit. Meanwhile its
 * callees are gathered under an unlinked node, which is merged into the tree once the exit names the call.
 */
#include "analysis/call_tree.h"

#include "base/name_table.h"
#include "read/calls.h"

#include <string.h>

struct open_node {
    uint32_t node; /* 0 if nothing is known of this depth */
    bool is_unlinked;
};

struct stack_nodes {
    ARRAY(struct open_node) by_depth;
};

struct tree_builder {
    struct sink sink;
    struct call_tree *tree;
    uint64_t from;
    bool has_overhead;
    uint32_t first_free;     /* of a list of unused nodes, linked by `next` */
    uint32_t *canonical_ids; /* by function id: the first function with the same label, plus 1 */
    struct name_table names;
    ARRAY(uint32_t) first_with_name; /* by the number of a name */
    ARRAY(struct stack_nodes) threads;
};

static struct call_node *node_at(const struct tree_builder *builder, uint32_t index)
{
    return &builder->tree->nodes.items[index];
}

static uint32_t add_node(struct tree_builder *builder, uint32_t function)
{
    uint32_t index = builder->first_free;
    if (index) {
        builder->first_free = node_at(builder, index)->next;
    } else {
        index = (uint32_t)builder->tree->nodes.count;
        ARRAY_PUSH(builder->tree->nodes, (struct call_node){0});
    }
    *node_at(builder, index) = (struct call_node){.function = function};
    return index;
}

/* Finds or adds the child for `function`, and moves it to the front of the list, where the next search finds
 * it at once. */
static uint32_t child_of(struct tree_builder *builder, uint32_t parent, uint32_t function)
{
    uint32_t *link = &node_at(builder, parent)->first_child;
    while (*link && node_at(builder, *link)->function != function)
        link = &node_at(builder, *link)->next;
    uint32_t child = *link;
    if (child)
        *link = node_at(builder, child)->next;
    else
        child = add_node(builder, function);
    node_at(builder, child)->next = node_at(builder, parent)->first_child;
    return node_at(builder, parent)->first_child = child;
}

/* Adds the subtree `from` to the subtree `to`, and frees its nodes. */
static void merge_into(struct tree_builder *builder, uint32_t to, uint32_t from)
{
    node_at(builder, to)->calls += node_at(builder, from)->calls;
    node_at(builder, to)->ns += node_at(builder, from)->ns;
    node_at(builder, to)->reasons |= node_at(builder, from)->reasons;
    node_at(builder, to)->self_reasons |= node_at(builder, from)->self_reasons;
    for (uint32_t child = node_at(builder, from)->first_child, next; child; child = next) {
        next = node_at(builder, child)->next;
        merge_into(builder, child_of(builder, to, node_at(builder, child)->function), child);
    }
    node_at(builder, from)->next = builder->first_free;
    builder->first_free = from;
}

static uint32_t caller_at(struct tree_builder *builder, struct stack_nodes *thread, size_t depth)
{
    struct open_node *call = depth ? &thread->by_depth.items[depth - 1] : NULL;
    if (call && !call->node)
        *call = (struct open_node){add_node(builder, 0), true};
    return call ? call->node : 0;
}

/* Ends the open calls at `depth` and deeper. An unlinked one joins the tree as a call of the unknown
 * function. */
static void unwind_to(struct tree_builder *builder, struct stack_nodes *thread, size_t depth)
{
    for (; thread->by_depth.count > depth; thread->by_depth.count--) {
        struct open_node call = thread->by_depth.items[thread->by_depth.count - 1];
        if (call.is_unlinked)
            merge_into(builder, child_of(builder, caller_at(builder, thread, thread->by_depth.count - 1), 0),
                       call.node);
        thread->by_depth.items[thread->by_depth.count - 1] = (struct open_node){0};
    }
}

static uint32_t canonical_id(struct tree_builder *builder, uint32_t function)
{
    struct symbols *symbols = &builder->tree->trace->symbols;
    function = function < symbols->id_limit ? function : 0;
    if (UNLIKELY(!builder->canonical_ids[function])) {
        uint32_t number = name_table_number(&builder->names, span_of(symbols_label(symbols, function)->text));
        if (number == builder->first_with_name.count)
            ARRAY_PUSH(builder->first_with_name, function);
        builder->canonical_ids[function] = builder->first_with_name.items[number] + 1;
    }
    return builder->canonical_ids[function] - 1;
}

static void take(struct sink *sink, const struct event *event)
{
    struct tree_builder *builder = (struct tree_builder *)sink;
    builder->tree->has_coroutines |= event->kind == EVENT_SWITCH;
    if (event->kind == EVENT_THREAD_END)
        unwind_to(builder, ARRAY_AT(builder->threads, event->task->index), 0);
    bool is_empty = (event->flags & EVENT_NOT_A_CALL) && !event->duration;
    if (is_empty)
        node_at(builder, 0)->reasons |= event->reasons;
    if (event->kind > EVENT_CALL || event->depth >= CALL_TREE_MAX_DEPTH || is_empty)
        return;
    builder->tree->has_gaps |= thread_of(event)->stack.gaps != 0;
    struct stack_nodes *thread = ARRAY_AT(builder->threads, event->task->index);
    unwind_to(builder, thread, event->depth + (event->kind == EVENT_EXIT));
    struct open_node *call = ARRAY_AT(thread->by_depth, event->depth);
    uint32_t function = canonical_id(builder, event->function);
    uint32_t node = call->node && !call->is_unlinked
                        ? call->node
                        : child_of(builder, caller_at(builder, thread, event->depth), function);
    if (call->is_unlinked)
        merge_into(builder, node, call->node);
    *call = (struct open_node){.node = event->kind == EVENT_ENTRY ? node : 0};
    thread->by_depth.count = event->depth + (event->kind == EVENT_ENTRY);
    if (event->kind == EVENT_ENTRY)
        return;
    struct call_node *ended = node_at(builder, node);
    uint64_t duration = min_u64(event->duration, excess_over(event_end(event), builder->from));
    ended->calls += !(event->flags & EVENT_NOT_A_CALL);
    ended->ns += excess_over(duration, event->suspended + event->overhead);
    builder->has_overhead |= event->overhead != 0;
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

/* Turns ticks into nanoseconds, makes each node at least as long as its children, and sorts the children. */
static void finish_node(struct call_tree *tree, uint32_t index)
{
    struct call_node *node = &tree->nodes.items[index];
    ARRAY(uint32_t) children = {0};
    uint64_t inside = 0;
    for (uint32_t child = node->first_child; child; child = tree->nodes.items[child].next) {
        finish_node(tree, child);
        inside += tree->nodes.items[child].ns;
        /* A node's self time is what its children leave, so it is as inexact as they are. The root has no
         * self time, and its total is their sum. */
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
    struct tree_builder builder = {
        .sink = {.take = take, .adds_up_time = true, .estimates_times = true},
        .tree = tree,
        .from = narrowing_range(narrowing).from,
        .canonical_ids = allocate_zeroed(trace->symbols.id_limit, sizeof *builder.canonical_ids)};
    canonical_id(&builder, 0);
    tree->reasons = narrowing_replay(narrowing, &builder.sink, progress);
    /* The root speaks for the whole picture, but the time of any other timed node is still exact. */
    node_at(&builder, 0)->reasons |= tree->reasons & REASON_UNTIMED;
    tree->reasons &= ~(unsigned)REASON_UNTIMED;
    tree->reasons |= builder.has_overhead ? REASON_OVERHEAD : 0;
    if (tree->has_gaps && !(tree->reasons & REASON_LOST))
        tree->reasons |= REASON_PARTIAL;
    finish_node(tree, 0);
    for (size_t i = 0; i < builder.threads.capacity; i++)
        free(builder.threads.items[i].by_depth.items);
    free(builder.threads.items);
    free(builder.first_with_name.items);
    free(builder.canonical_ids);
    name_table_deinit(&builder.names);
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
    return mark_worse(mark, mark_of(FIGURE_SELF, reasons & (REASON_THRESHOLD | REASONS_OF_STEPS)));
}
