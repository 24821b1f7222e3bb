/*
 * If a call's entry is missing from the trace, its function is not known until its exit. Meanwhile its
 * callees are gathered under an unlinked node, which is merged into the tree once the exit names the call. A
 * tree by value treats every call so, because the value may come as late as the exit.
 *
 * Each call adds only its self time to its node, and totals are added up at the end. So time counts once,
 * even where recursive calls share a node.
 *
 * Spans overlap the calls and each other, so no share of one whole could be given to both. A tree has the
 * spans where it would otherwise have nothing.
 */
#include "analysis/call_tree.h"

#include "analysis/summary.h"
#include "base/name_table.h"
#include "read/calls.h"
#include "read/markers.h"

#include <string.h>

#define DEFAULT_MOST_NODES 1000000

struct open_node {
    uint32_t node; /* 0 if the call's entry is missing, and it has no callees */
    uint32_t depth;
    bool is_unlinked;
    uint64_t callee_time;
};

struct stack_nodes {
    ARRAY(struct open_node) open; /* depths of which nothing is known yet are left out */
    uint32_t root;
};

struct tree_builder {
    struct sink sink;
    struct call_tree *tree;
    struct call_nodes *nodes;
    uint64_t from;
    uint64_t to;
    uint32_t depth_limit;
    bool is_per_thread;
    bool has_overhead;
    struct field_choice *by;
    uint32_t *canonical_ids; /* by function id: the first function with the same label, plus 1 */
    struct name_table names;
    ARRAY(uint32_t) first_with_name; /* by the number of a name */
    ARRAY(struct stack_nodes) stacks;
    struct id_map thread_numbers;
};

static struct open_node *innermost_node(const struct stack_nodes *stack)
{
    return stack->open.count ? &stack->open.items[stack->open.count - 1] : NULL;
}

/* The call that makes those at `depth`, or NULL at depth 0. None may be open at that depth or deeper. */
ALWAYS_INLINE struct open_node *caller_at(struct tree_builder *builder, struct stack_nodes *stack,
                                          uint32_t depth)
{
    struct open_node *last = innermost_node(stack);
    if (!depth || LIKELY(last && last->depth == depth - 1))
        return last;
    uint32_t node = call_nodes_add_unlinked(builder->nodes);
    ARRAY_PUSH(stack->open, (struct open_node){node, depth - 1, .is_unlinked = true});
    return innermost_node(stack);
}

/* Adds a call that is no longer on the stack to its node, which it returns. */
ALWAYS_INLINE struct call_node *end_call(struct tree_builder *builder, struct stack_nodes *stack,
                                         struct open_node call, uint32_t function, uint64_t duration,
                                         bool is_counted)
{
    struct open_node *caller = caller_at(builder, stack, call.depth);
    uint32_t parent = caller ? caller->node : stack->root;
    uint32_t index =
        call.node && !call.is_unlinked ? call.node : call_nodes_callee(builder->nodes, parent, function);
    if (UNLIKELY(call.is_unlinked))
        call_nodes_merge(builder->nodes, index, call.node);
    struct call_node *node = node_at(builder->nodes, index);
    node->ns += excess_over(duration, call.callee_time);
    node->calls += is_counted;
    if (call_nodes_recurse(builder->nodes, parent, index))
        node->recursive_calls += is_counted;
    if (caller)
        caller->callee_time += max_u64(duration, call.callee_time);
    return node;
}

/* Ends the open calls at `depth` and deeper. An unlinked one joins the tree as the unknown function. */
static void unwind_to(struct tree_builder *builder, struct stack_nodes *stack, uint32_t depth)
{
    while (stack->open.count && innermost_node(stack)->depth >= depth) {
        struct open_node call = stack->open.items[--stack->open.count];
        /* The unknown calls around it would all share its node. */
        if (call.is_unlinked && builder->nodes->recursion)
            call.depth = (uint32_t)max_u64(depth, stack->open.count ? innermost_node(stack)->depth + 1 : 0);
        struct call_node *node = end_call(builder, stack, call, 0, 0, false);
        node->reasons[FIGURE_CALLS] |= REASON_PARTIAL;
        node->reasons[FIGURE_TOTAL] |= REASON_PARTIAL;
    }
}

ALWAYS_INLINE uint32_t canonical_id(struct tree_builder *builder, uint32_t function)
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

/* What stands in the tree for the function of the call, or of the span, that ends with `event`. */
ALWAYS_INLINE uint32_t function_of_end(struct tree_builder *builder, const struct event *event,
                                       uint32_t function)
{
    struct call_tree *tree = builder->tree;
    uint32_t key;
    if (LIKELY(!builder->by) || !field_choice_find(builder->by, event, function, &key))
        return canonical_id(builder, function);
    if (key == tree->value_labels.count)
        ARRAY_PUSH(tree->value_labels,
                   string_format("%s [%s]", symbols_label(&tree->trace->symbols, function)->text,
                                 field_choice_value(builder->by, key)));
    return tree->trace->symbols.id_limit + key;
}

static struct tree_thread *find_thread(const struct tree_builder *builder, const struct task *task)
{
    const struct id_map_cell *place = id_map_find(&builder->thread_numbers, task->id);
    return place ? &builder->tree->threads.items[place->value] : NULL;
}

static void name_thread(struct tree_thread *thread, const struct task *task)
{
    free(thread->label);
    thread->label = string_format("%s-%u", task->name, task->tid);
    thread->tid = task->tid;
    thread->pid = task->pid;
}

static uint32_t node_of_thread(struct tree_builder *builder, const struct task *task)
{
    const struct tree_thread *known = find_thread(builder, task);
    if (known)
        return known->node;
    uint32_t number = (uint32_t)builder->tree->threads.count;
    struct tree_thread thread = {.node = call_nodes_add_thread(builder->nodes, number)};
    name_thread(&thread, task);
    id_map_add(&builder->thread_numbers, task->id, number);
    ARRAY_PUSH(builder->tree->threads, thread);
    return thread.node;
}

static void prune(struct tree_builder *builder)
{
    ARRAY(uint32_t) roots = {0};
    ARRAY_PUSH(roots, 0);
    for (size_t i = 0; i < builder->stacks.capacity; i++) {
        const struct stack_nodes *stack = &builder->stacks.items[i];
        for (size_t j = 0; j < stack->open.count; j++) {
            node_at(builder->nodes, stack->open.items[j].node)->is_pinned = true;
            if (stack->open.items[j].is_unlinked)
                ARRAY_PUSH(roots, stack->open.items[j].node);
        }
    }
    call_nodes_prune(builder->nodes, roots.items, roots.count);
    free(roots.items);
}

static void take_end(struct tree_builder *builder, struct stack_nodes *stack, const struct event *event)
{
    struct open_node call = {.depth = event->depth};
    if (stack->open.count && innermost_node(stack)->depth == event->depth)
        call = stack->open.items[--stack->open.count];
    uint64_t duration = min_u64(event->duration, excess_over(event_end(event), builder->from));
    struct call_node *node = end_call(builder, stack, call, function_of_end(builder, event, event->function),
                                      excess_over(duration, event->suspended + event->overhead),
                                      !(event->flags & EVENT_NOT_A_CALL));
    builder->has_overhead |= event->overhead != 0;
    if (event->flags & (EVENT_NOT_A_CALL | EVENT_ENTRY_UNSEEN))
        node->reasons[FIGURE_CALLS] |= event->reasons & ~REASON_UNTIMED;
    if (event->flags & EVENT_NEAR_CUT)
        node->reasons[FIGURE_CALLS] |= event->reasons & REASON_UNTIMED;
    node->reasons[FIGURE_TOTAL] |= event->reasons | (event->self_reasons & REASON_SWITCH) |
                                   (duration < event->duration ? REASON_PARTIAL : 0);
    node->reasons[FIGURE_SELF] |= event->self_reasons;
}

static void take_other(struct tree_builder *builder, const struct event *event)
{
    struct marker_payload marker;
    builder->tree->has_coroutines |= event->kind == EVENT_SWITCH;
    builder->tree->lacks_spans |=
        marker_of(builder->tree->trace, event, &marker) && !marker_is_counter(&marker);
    if (event->kind != EVENT_THREAD_END)
        return;
    unwind_to(builder, ARRAY_AT(builder->stacks, event->task->index), 0);
    struct tree_thread *thread = find_thread(builder, event->task);
    if (thread && !event->task->coroutine)
        name_thread(thread, event->task);
}

static void take(struct sink *sink, const struct event *event)
{
    struct tree_builder *builder = (struct tree_builder *)sink;
    if (UNLIKELY(builder->by))
        call_fields_take(&builder->by->fields, event);
    if (UNLIKELY(event->kind > EVENT_CALL))
        take_other(builder, event);
    bool is_empty = (event->flags & EVENT_NOT_A_CALL) && !event->duration;
    if (is_empty)
        node_at(builder->nodes, 0)->reasons[FIGURE_TOTAL] |= event->reasons;
    if (event->kind > EVENT_CALL || event->depth >= builder->depth_limit || is_empty)
        return;
    if (UNLIKELY(call_nodes_are_full(builder->nodes)))
        prune(builder);
    builder->tree->has_gaps |= thread_of(event)->stack.gaps != 0;
    struct stack_nodes *stack = ARRAY_AT(builder->stacks, event->task->index);
    uint32_t first_ended = event->depth + (event->kind == EVENT_EXIT);
    if (UNLIKELY(stack->open.count && innermost_node(stack)->depth >= first_ended))
        unwind_to(builder, stack, first_ended);
    if (builder->is_per_thread && !stack->open.count)
        stack->root = node_of_thread(builder, event->task);
    if (event->kind != EVENT_ENTRY) {
        take_end(builder, stack, event);
        return;
    }
    if (UNLIKELY(builder->by))
        return;
    const struct open_node *caller = caller_at(builder, stack, event->depth);
    uint32_t node = call_nodes_callee(builder->nodes, caller ? caller->node : stack->root,
                                      canonical_id(builder, event->function));
    ARRAY_PUSH(stack->open, (struct open_node){.node = node, .depth = event->depth});
}

static void take_span(struct sink *sink, const struct event *event)
{
    struct tree_builder *builder = (struct tree_builder *)sink;
    struct marker_payload marker;
    struct event span;
    if (event->kind == EVENT_THREAD_END)
        take_other(builder, event);
    if (!marker_of(builder->tree->trace, event, &marker) ||
        !marker_span(&marker, event, builder->from, &span))
        return;
    bool is_counted = !(span.flags & EVENT_NOT_A_CALL);
    /* A span that was not timed may have had any value, and have ended on any thread. */
    if (!is_counted && (builder->by || builder->is_per_thread)) {
        builder->tree->reasons |= span.reasons;
        return;
    }
    if (UNLIKELY(call_nodes_are_full(builder->nodes)))
        prune(builder);
    struct stack_nodes top = {.root = builder->is_per_thread ? node_of_thread(builder, event->task) : 0};
    uint64_t selected = marker_selected_ticks(&marker, &span, builder->from, builder->to);
    struct call_node *node = end_call(builder, &top, (struct open_node){0},
                                      function_of_end(builder, event, span.function), selected, is_counted);
    node->reasons[FIGURE_CALLS] |= is_counted ? 0 : span.reasons;
    node->reasons[FIGURE_TOTAL] |= selected < span.duration ? REASON_PARTIAL : span.reasons;
    free(top.open.items);
}

static int compare_nodes(const void *a, const void *b, void *tree)
{
    return strcmp(call_tree_name(tree, *(const uint32_t *)a), call_tree_name(tree, *(const uint32_t *)b));
}

/*
 * Turns self times in ticks into totals in nanoseconds, and sorts the children. Returns the total in ticks.
 * `pruned` is REASON_PRUNED if a node above this one has that.
 */
static uint64_t finish_node(struct call_tree *tree, uint32_t index, unsigned pruned)
{
    struct call_node *node = node_at(&tree->nodes, index);
    ARRAY(uint32_t) children = {0};
    uint64_t ticks = node->ns;
    pruned |= node->reasons[FIGURE_CALLS] & REASON_PRUNED;
    for (uint32_t child = node->first_child; child; child = node_at(&tree->nodes, child)->next) {
        ticks += finish_node(tree, child, pruned);
        /* A node's self time is what its children leave, so it is as inexact as they are, unless they only
         * lack time that a sibling has. The root and a thread have no self time, and are their sum. */
        node->reasons[node->level ? FIGURE_SELF : FIGURE_TOTAL] |=
            node_at(&tree->nodes, child)->reasons[FIGURE_TOTAL] & ~REASON_PRUNED;
        ARRAY_PUSH(children, child);
    }
    for (enum figure figure = 0; figure < SUMMED_FIGURES; figure++)
        node->reasons[figure] |= pruned;
    if (node->function == NODE_OF_OTHERS)
        node->calls = 0;
    if (children.count)
        qsort_r(children.items, children.count, sizeof *children.items, compare_nodes, tree);
    uint64_t inside = 0;
    for (node->first_child = 0; children.count; node->first_child = children.items[--children.count]) {
        struct call_node *child = node_at(&tree->nodes, children.items[children.count - 1]);
        child->next = node->first_child;
        inside += child->ns;
    }
    /* Rounding must not leave any self time to a node that has none. */
    node->ns = node->ns ? max_u64(timeline_duration(&tree->trace->timeline, ticks), inside) : inside;
    free(children.items);
    return ticks;
}

static void build(struct call_tree *tree, struct trace *trace, struct narrowing *narrowing,
                  struct tree_shape shape, bool is_of_spans, progress_callback *progress)
{
    *tree = (struct call_tree){.trace = trace};
    call_nodes_init(&tree->nodes, shape.recursion, shape.most_nodes ? shape.most_nodes : DEFAULT_MOST_NODES);
    struct tree_builder builder = {
        .sink = {.take = is_of_spans ? take_span : take,
                 .adds_up_time = true,
                 .estimates_times = true,
                 .wants_probes = shape.by != NULL},
        .by = shape.by,
        .tree = tree,
        .nodes = &tree->nodes,
        .from = narrowing_range(narrowing).from,
        .to = narrowing_range(narrowing).to,
        .depth_limit = shape.recursion ? CALLS_MAX_OPEN : CALL_TREE_MAX_DEPTH,
        .is_per_thread = shape.is_per_thread,
        .canonical_ids = allocate_zeroed(trace->symbols.id_limit, sizeof *builder.canonical_ids)};
    canonical_id(&builder, 0);
    unsigned reasons = shape.by ? narrowing_replay(narrowing, &builder.sink, progress)
                                : summary_replay(trace, narrowing, &builder.sink, progress);
    tree->reasons |= reasons;
    for (size_t i = 0; i < builder.stacks.capacity; i++) {
        unwind_to(&builder, &builder.stacks.items[i], 0);
        free(builder.stacks.items[i].open.items);
    }
    /* The root speaks for the whole picture, but the time of any other timed node is still exact. */
    node_at(&tree->nodes, 0)->reasons[FIGURE_TOTAL] |= tree->reasons & REASON_UNTIMED;
    tree->reasons &= ~(unsigned)REASON_UNTIMED;
    tree->reasons |= builder.has_overhead ? REASON_OVERHEAD : 0;
    if (tree->has_gaps && !(tree->reasons & REASON_LOST))
        tree->reasons |= REASON_PARTIAL;
    finish_node(tree, 0, 0);
    free(builder.stacks.items);
    free(builder.first_with_name.items);
    free(builder.canonical_ids);
    name_table_deinit(&builder.names);
    id_map_deinit(&builder.thread_numbers);
}

void call_tree_init(struct call_tree *tree, struct trace *trace, struct narrowing *narrowing,
                    struct tree_shape shape, progress_callback *progress)
{
    bool is_of_spans = trace->symbols.has_spans && !trace_is_graph(trace);
    build(tree, trace, narrowing, shape, is_of_spans, progress);
    if (tree->lacks_spans && (!call_tree_node(tree, 0)->ns || (shape.by && !tree->value_labels.count))) {
        call_tree_deinit(tree);
        build(tree, trace, narrowing, shape, true, progress);
    }
}

void call_tree_deinit(struct call_tree *tree)
{
    call_nodes_deinit(&tree->nodes);
    for (size_t i = 0; i < tree->threads.count; i++)
        free(tree->threads.items[i].label);
    free(tree->threads.items);
    for (size_t i = 0; i < tree->value_labels.count; i++)
        free(tree->value_labels.items[i]);
    free(tree->value_labels.items);
}

const char *call_tree_name(const struct call_tree *tree, uint32_t index)
{
    uint32_t function = call_tree_node(tree, index)->function;
    if (function == NODE_OF_OTHERS)
        return "<other paths>";
    if (function >= NODE_OF_THREAD)
        return tree->threads.items[function - NODE_OF_THREAD].label;
    uint32_t id_limit = tree->trace->symbols.id_limit;
    return function >= id_limit ? tree->value_labels.items[function - id_limit]
                                : symbols_label(&tree->trace->symbols, function)->text;
}

uint64_t call_tree_self(const struct call_tree *tree, uint32_t index)
{
    const struct call_node *node = call_tree_node(tree, index);
    uint64_t self = node->ns;
    for (uint32_t child = node->first_child; child; child = call_tree_node(tree, child)->next)
        self -= call_tree_node(tree, child)->ns;
    return self;
}

struct mark call_tree_mark(const struct call_tree *tree, uint32_t index, enum figure figure)
{
    const struct call_node *node = call_tree_node(tree, index);
    unsigned reasons = tree->reasons | node->reasons[figure];
    if (figure == FIGURE_CALLS) {
        reasons &= ~(unsigned)REASON_OVERHEAD;
        /* Missing records may have held a change of caller. */
        return tree->has_gaps ? mark_estimated(reasons) : mark_of(figure, reasons);
    }
    reasons |= node->reasons[FIGURE_TOTAL];
    /* They may also have held a suspension. A self time is a difference, so it has no bound either. */
    bool has_bound =
        figure == FIGURE_TOTAL ? !tree->has_coroutines && !tree->has_gaps : reasons == REASON_PRUNED;
    struct mark mark = has_bound ? mark_of(figure, reasons) : mark_estimated(reasons);
    /* These leave out whole nodes, and so change the tree's shape. */
    return mark_worse(mark, mark_of(FIGURE_SELF, reasons & (REASON_THRESHOLD | REASONS_OF_STEPS)));
}
