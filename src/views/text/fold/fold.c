/*
 * Each stack of each thread is folded by itself, so that threads and coroutines do not break up each other's
 * loops. Whatever cannot be merged, such as an event, is printed as it comes, after all that its stack holds.
 * The calls that are open then have their first lines printed, and their exits pass through in the same way.
 */
#include "views/text/fold/fold.h"

#include "read/results.h"
#include "views/text/fold/print.h"
#include "views/text/fold/survey.h"

#include <stddef.h>

/* These bound the memory, and the depth of the recursion that merges and prints. */
#define HELD_NODES_MOST (1 << 18)
#define HELD_DEPTH_MOST 512
/* All is printed after this many events, then after twice as many, and so on, so that a pager gets text. */
#define FIRST_BATCH_EVENTS (UINT64_C(1) << 26)
#define LEAST_OUTLIER_NS (10 * NS_PER_US)

/* An open call or signal handler whose first line has not been printed. */
struct held_call {
    struct event entry;
    size_t first_callee; /* among the siblings */
    struct call_values *values;
};

struct held_stack {
    struct task task;
    ARRAY(struct held_call) open;
    struct fold_siblings siblings;
    struct fold_node *latest; /* an EVENT_FUNCTION that is not among the siblings yet */
    uint64_t scope;           /* the time of the stretch that was printed last */
    uint64_t least_scope;     /* that of the longest one that was printed only for its size */
    bool is_listed;           /* in `holding` */
};

struct fold {
    struct fold_tree tree;
    struct fold_printer printer;
    struct text_folding folding;
    bool is_graph;
    ARRAY(struct held_stack) stacks; /* by task index */
    ARRAY(uint32_t) holding; /* the stacks that may hold something, in the order in which they began to */
    size_t open_calls;
    uint64_t events;
    uint64_t batch_end;
};

struct fold *fold_create(struct text_view *view, const struct text_layout *layout,
                         struct text_folding folding, unsigned omissions)
{
    struct fold *fold = allocate_zeroed(1, sizeof *fold);
    uint64_t ns_in_many_ticks = timeline_duration(&view->trace->timeline, UINT32_MAX);
    fold_tree_init(&fold->tree, &view->trace->symbols,
                   max_u64(LEAST_OUTLIER_NS * UINT32_MAX / max_u64(ns_in_many_ticks, 1), 1));
    fold->printer = (struct fold_printer){.view = view, .layout = layout, .omissions = omissions};
    fold->folding = folding;
    fold->is_graph = trace_is_graph(view->trace);
    fold->batch_end = FIRST_BATCH_EVENTS;
    return fold;
}

static void append(struct fold *fold, struct held_stack *stack, struct fold_node *node)
{
    size_t first = stack->open.count ? stack->open.items[stack->open.count - 1].first_callee : 0;
    fold_append(&fold->tree, &stack->siblings, first, node);
}

/* The function tracer has no durations, so the gap after a call takes their place in finding outliers. */
static void append_latest(struct fold *fold, struct held_stack *stack, uint64_t now)
{
    struct fold_node *call = stack->latest;
    if (!call)
        return;
    if (trace_has_durations(fold->printer.view->trace))
        call->total = call->longest = excess_over(now, call->start);
    stack->latest = NULL;
    append(fold, stack, call);
}

/* Returns the time below which a call is short. */
static uint64_t survey_stack(struct fold *fold, struct held_stack *stack)
{
    struct fold_node **nodes = stack->siblings.nodes.items;
    uint64_t scope = 0;
    for (size_t i = 0; i < stack->siblings.nodes.count; i++)
        scope += fold_time_of(nodes[i]);
    scope = stack->scope = max_u64(scope, stack->least_scope);
    size_t lines = 0;
    for (size_t i = 0; i < stack->siblings.nodes.count; i++)
        lines += fold_survey(&fold->tree, nodes[i], scope);
    fold->printer.share =
        lines > fold->folding.most_lines || stack->least_scope ? fold->folding.min_share : 0;
    return (uint64_t)(fold->printer.share * (double)scope);
}

static void print_stack(struct fold *fold, struct held_stack *stack)
{
    fold->printer.task = &stack->task;
    append_latest(fold, stack, 0);
    uint64_t least = survey_stack(fold, stack);
    for (size_t i = 0, first = 0; i <= stack->open.count; i++) {
        struct held_call *call = i < stack->open.count ? &stack->open.items[i] : NULL;
        size_t end = call ? call->first_callee : stack->siblings.nodes.count;
        struct fold_node *list = fold_list_of(&stack->siblings, first, end);
        fold_print_list(&fold->printer, list, least);
        fold_destroy_list(&fold->tree, list);
        first = end;
        if (call) {
            call->entry.task = &stack->task;
            fold->printer.view->held_values = call->values;
            fold_print_event(&fold->printer, &call->entry);
            fold->printer.view->held_values = NULL;
            free(call->values);
        }
    }
    fold->open_calls -= stack->open.count;
    stack->open.count = stack->siblings.nodes.count = 0;
}

/* With `goes_on`, nothing has ended the stretches, so what follows is weighed against them too. */
static void print_all(struct fold *fold, bool goes_on)
{
    for (size_t i = 0; i < fold->holding.count; i++) {
        struct held_stack *stack = &fold->stacks.items[fold->holding.items[i]];
        print_stack(fold, stack);
        free(stack->open.items);
        free(stack->siblings.nodes.items);
        *stack = (struct held_stack){.least_scope =
                                         goes_on && fold->printer.share ? stack->scope : stack->least_scope};
    }
    fold->holding.count = 0;
}

void fold_destroy(struct fold *fold)
{
    print_all(fold, false);
    fold_tree_deinit(&fold->tree);
    free(fold->stacks.items);
    free(fold->holding.items);
    free(fold);
}

/* What a stack holds is all from one thread, under one name. */
static struct held_stack *stack_of(struct fold *fold, const struct task *task)
{
    struct held_stack *stack = ARRAY_AT(fold->stacks, task->index);
    if (LIKELY(stack->is_listed &&
               memcmp(&stack->task, task, offsetof(struct task, name) + THREAD_NAME_BYTES) == 0))
        return stack;
    print_stack(fold, stack);
    stack->task = *task;
    if (!stack->is_listed)
        ARRAY_PUSH(fold->holding, task->index);
    stack->is_listed = true;
    return stack;
}

/* NULL if the event has none. */
static struct call_values *copy_values(const struct event *event)
{
    if (LIKELY(!(event->flags & EVENT_HAS_VALUES)))
        return NULL;
    struct call_values values = call_values_of(event);
    return call_values_copy(&values);
}

static bool has_failed(struct symbols *symbols, const struct call_values *values)
{
    struct decoded_values result;
    if (!call_decode_result(symbols, values, &result) || !result.decoder->is_plain)
        return false;
    const struct fetch *fetch = result.decoder->fetches;
    return fetch->style == FETCH_SIGNED && text_is_errno((int64_t)decoded_number(&result, fetch));
}

/* `event` is whole, or is the end of something. */
static struct fold_node *node_for(struct fold *fold, const struct event *event)
{
    struct fold_node *node = fold_node_create(&fold->tree);
    node->key.kind = event->kind;
    node->key.function = event->function;
    node->key.depth = event->depth;
    node->key.flags =
        event->flags & (EVENT_INEXACT | EVENT_END_INFERRED | EVENT_ENTRY_UNSEEN | EVENT_PREEMPTED);
    node->key.reasons = event->reasons & ~REASON_UNTIMED;
    node->key.context = event->context;
    node->count = 1;
    node->total = event->duration;
    node->has_untimed = event->flags & EVENT_UNTIMED;
    node->longest = event->flags & (EVENT_UNTIMED | EVENT_INEXACT) ? 0 : event->duration;
    bool has_time_of_end = event->kind == EVENT_EXIT || event->kind == EVENT_SWITCH;
    node->start = excess_over(event->time, has_time_of_end ? event->duration : 0);
    node->end = node->start + event->duration;
    node->cpu = node->end_cpu = event->cpu;
    const struct text_view *view = fold->printer.view;
    struct call_result result;
    if (event->kind == EVENT_FUNCTION) {
        node->key.caller = event->caller;
    } else if (UNLIKELY(event->flags & EVENT_HAS_RESULT) && (view->options & OPTION_GRAPH_RETVAL) &&
               results_read(&view->trace->symbols, event, &result)) {
        node->key.has_failed = text_is_errno(result.negative);
        node->has_result = true;
        node->result = result.bits;
    }
    node->values = copy_values(event);
    node->key.has_failed |= node->values && has_failed(&view->trace->symbols, node->values);
    return node;
}

static void open_call(struct fold *fold, struct held_stack *stack, const struct event *event)
{
    if (UNLIKELY(stack->open.count == HELD_DEPTH_MOST))
        print_stack(fold, stack);
    ARRAY_PUSH(stack->open, (struct held_call){*event, stack->siblings.nodes.count, copy_values(event)});
    fold->open_calls++;
}

/* Returns false if the event does not end the innermost of the held calls. */
static bool close_call(struct fold *fold, struct held_stack *stack, const struct event *event)
{
    const struct held_call *call = stack->open.count ? &stack->open.items[stack->open.count - 1] : NULL;
    bool is_exit = event->kind == EVENT_EXIT;
    if (!call || call->entry.kind != (is_exit ? EVENT_ENTRY : EVENT_HANDLER_BEGIN) ||
        call->entry.depth != event->depth || call->entry.function != event->function ||
        (event->flags & (EVENT_ENTRY_UNSEEN | EVENT_EXIT_UNSEEN)))
        return false;
    struct fold_node *node = node_for(fold, event);
    node->key.kind = is_exit ? EVENT_CALL : EVENT_HANDLER_BEGIN;
    node->start = call->entry.time;
    node->cpu = call->entry.cpu;
    node->children = fold_list_of(&stack->siblings, call->first_callee, stack->siblings.nodes.count);
    stack->siblings.nodes.count = call->first_callee;
    free(call->values);
    stack->open.count--;
    fold->open_calls--;
    append(fold, stack, node);
    return true;
}

/* Whether the event stands by itself, and its line says nothing that a count and a total would lose. */
static bool is_countable(const struct event *event)
{
    switch (event->kind) {
    case EVENT_CALL:
        return !(event->flags & EVENT_EXIT_UNSEEN);
    case EVENT_EXIT:
        return (event->self_reasons & REASON_THRESHOLD) && !(event->flags & EVENT_EXIT_UNSEEN);
    case EVENT_FUNCTION:
        return !event->details;
    case EVENT_OFF_CPU:
    case EVENT_WAIT:
    case EVENT_SWITCH:
        return event->duration;
    default:
        return false;
    }
}

/* Whether the event has no line, and so need not end a loop. */
static bool is_ignored(const struct fold *fold, const struct event *event)
{
    const struct text_view *view = fold->printer.view;
    if (event->kind == EVENT_WAIT || event->kind == EVENT_THREAD_END)
        return false;
    if (!fold->is_graph)
        return event->kind != EVENT_FUNCTION && event->kind != EVENT_RECORD;
    if (event->kind == EVENT_SWITCH && (!event->duration || !trace_has_durations(view->trace)))
        return true;
    return graph_hides(view, event);
}

static void take_of_stack(struct fold *fold, const struct event *event)
{
    struct held_stack *stack = stack_of(fold, event->task);
    append_latest(fold, stack, event->time);
    if (event->kind == EVENT_FUNCTION && !event->details && !fold->is_graph) {
        stack->latest = node_for(fold, event);
    } else if (event->kind == EVENT_ENTRY || event->kind == EVENT_HANDLER_BEGIN) {
        open_call(fold, stack, event);
    } else if ((event->kind == EVENT_EXIT || event->kind == EVENT_HANDLER_END) &&
               close_call(fold, stack, event)) {
        return;
    } else if (is_countable(event)) {
        append(fold, stack, node_for(fold, event));
    } else {
        print_stack(fold, stack);
        fold_print_event(&fold->printer, event);
        if (event->kind == EVENT_THREAD_END)
            stack->least_scope = 0;
    }
}

void fold_take(struct sink *sink, const struct event *event)
{
    struct text_view *view = (struct text_view *)sink;
    struct fold *fold = view->fold;
    if (UNLIKELY(event->kind == EVENT_LOST)) {
        /* The records may be any thread's. */
        print_all(fold, false);
        fold_print_event(&fold->printer, event);
    } else if (!is_ignored(fold, event)) {
        take_of_stack(fold, event);
    }
    if (UNLIKELY(fold->tree.nodes_in_use + fold->open_calls > HELD_NODES_MOST))
        print_all(fold, true);
    if (UNLIKELY(++fold->events == fold->batch_end)) {
        fold->batch_end *= 2;
        print_all(fold, true);
        output_flush(view->output);
    }
    sink->done = view->output->failure;
}
