#include "views/text/fold/print.h"

#include "views/text/fold/notes.h"
#include "views/text/fold/survey.h"

#include <stdio.h>

/* A closing brace that is further than this from its opening one gets the function's name. */
#define NEAR_LINES 20
/* Up to this many lines of short calls in a row are printed. More become a single line. */
#define SHORT_LINES_MOST 3

/* The figures of several siblings together. */
struct fold_sum {
    struct event event; /* its start and its duration */
    uint64_t end;
    uint16_t end_cpu;
    unsigned reasons;
    uint64_t calls;
    uint64_t inside;
    size_t lines;
    const struct fold_node *largest;
};

/* Each stack's lines come together, so the switches that are shown are those between the lines. */
static void show_stack(struct fold_printer *printer, const struct event *event)
{
    const struct task *task = event->task;
    uint32_t shown = task->id == printer->last_thread ? printer->last_coroutine : 0;
    printer->last_thread = task->id;
    printer->last_coroutine = task->coroutine;
    printer->lines++;
    if (task->coroutine != shown)
        printer->layout->take(&printer->view->sink,
                              &(struct event){.kind = EVENT_SWITCH,
                                              .depth = event->depth + (event->kind == EVENT_EXIT),
                                              .cpu = event->cpu,
                                              .task = task,
                                              .time = event->time});
}

void fold_print_event(struct fold_printer *printer, const struct event *event)
{
    if (event->kind != EVENT_LOST && event->kind != EVENT_THREAD_END && !(event->flags & EVENT_EXIT_UNSEEN))
        show_stack(printer, event);
    printer->layout->take(&printer->view->sink, event);
}

/* Starts a line of the folding's own. `mark` is that of its duration. */
static char *begin_line(struct fold_printer *printer, const struct event *event, struct mark mark)
{
    show_stack(printer, event);
    printer->view->total_quality = mark.quality;
    char *at = printer->layout->begin_line(printer->view, event);
    printer->view->total_quality = QUALITY_EXACT;
    return at;
}

/* Adds to the line that was printed last. It is still in the buffer, since only output_line() flushes it. */
static void add_note(const struct fold_printer *printer, const char *note)
{
    struct output *output = printer->view->output;
    if (!*note)
        return;
    char *at = output->end - 1;
    if (!trace_is_graph(printer->view->trace))
        at += sprintf(at, " (%s)\n", note);
    else if (at - output->bytes >= 3 && memcmp(at - 3, " */", 3) == 0)
        at += sprintf(at - 3, "; %s */\n", note) - 3;
    else
        at += sprintf(at, " /* %s */\n", note);
    output->end = at;
}

/* Prints the line that has the node's duration. */
static void print_total(struct fold_printer *printer, const struct fold_node *node, struct event *event)
{
    /* The layout gives a time off the CPU the timestamp of its end. */
    if (event->kind == EVENT_OFF_CPU)
        event->time = excess_over(node->end, node->total);
    else if (event->kind == EVENT_EXIT || event->kind == EVENT_HANDLER_END || event->kind == EVENT_SWITCH)
        event->time = node->end;
    struct mark mark = mark_of(FIGURE_TOTAL, event->reasons);
    if (event->kind == EVENT_SWITCH) {
        char *at = PUT_LITERAL(begin_line(printer, event, mark), "/* suspended ");
        printer->view->output->end = PUT_LITERAL(put_marked_time(printer, at, node->total, mark), " */\n");
        return;
    }
    printer->view->total_quality = node->count > 1 ? mark.quality : QUALITY_EXACT;
    fold_print_event(printer, event);
    printer->view->total_quality = QUALITY_EXACT;
}

static struct event event_of(const struct fold_printer *printer, const struct fold_node *node)
{
    const struct fold_key *key = &node->key;
    struct event event = {.kind = key->kind,
                          .flags = key->flags | (node->has_untimed && node->count == 1 ? EVENT_UNTIMED : 0),
                          .reasons = node->count > 1 ? fold_reasons_of(printer, node) : key->reasons,
                          .depth = key->depth,
                          .function = key->function,
                          .cpu = node->cpu,
                          .context = key->context,
                          .task = printer->task,
                          .time = node->start,
                          .duration = node->total,
                          .caller = key->caller};
    if (node->has_result) {
        event.flags |= EVENT_HAS_RESULT;
        event.result = node->result;
    }
    return event;
}

static bool is_short(const struct fold_node *node, uint64_t least)
{
    return !node->is_notable && fold_time_of(node) < least;
}

/* Whether the node's callees are only counted. If its time is its own, that puts it beside its name. */
static bool hides_callees(const struct fold_node *node, uint64_t least)
{
    bool hides = node->children && node->key.kind == EVENT_CALL;
    for (const struct fold_node *child = node->children; child && hides; child = child->next)
        hides = !child->is_notable;
    return hides && fold_list_time(node->children) < least;
}

static char *put_hidden_callees(const struct fold_printer *printer, char *note, char *at,
                                const struct fold_node *node, uint64_t least)
{
    return hides_callees(node, least)
               ? put_inside_note(printer, at == note ? at : PUT_LITERAL(at, ", "), node->inside)
               : at;
}

/* Prints the node's one line, or its two lines and what lies between them. */
static void print_calls(struct fold_printer *printer, const struct fold_node *node, uint64_t least,
                        const char *note)
{
    struct event event = event_of(printer, node);
    bool is_handler = event.kind == EVENT_HANDLER_BEGIN;
    event.flags |= node->values ? EVENT_HAS_VALUES : 0;
    printer->view->held_values = node->values;
    if (!is_handler && (!node->children || hides_callees(node, least))) {
        print_total(printer, node, &event);
        printer->view->held_values = NULL;
        add_note(printer, note);
        return;
    }
    struct event opening = event;
    opening.kind = is_handler ? EVENT_HANDLER_BEGIN : EVENT_ENTRY;
    opening.flags &= EVENT_HAS_VALUES;
    fold_print_event(printer, &opening);
    add_note(printer, note);
    uint64_t opened = printer->lines;
    fold_print_list(printer, node->children, least);
    event.kind = is_handler ? EVENT_HANDLER_END : EVENT_EXIT;
    event.cpu = node->end_cpu;
    printer->view->names_exit = printer->lines - opened > NEAR_LINES;
    printer->view->held_values = node->values;
    print_total(printer, node, &event);
    printer->view->held_values = NULL;
    printer->view->names_exit = false;
}

/* The node's first outlier among those that began after `last`, which may be NULL. */
static const struct fold_node *next_outlier(const struct fold_node *node, const struct fold_node *last)
{
    const struct fold_node *first = NULL;
    bool is_past_last = false;
    for (const struct fold_node *call = node->slow; call; call = call->next) {
        bool is_later = !last || call->start > last->start || (call->start == last->start && is_past_last);
        first = is_later && (!first || call->start < first->start) ? call : first;
        is_past_last |= call == last;
    }
    return first;
}

static void print_outlier(struct fold_printer *printer, const struct fold_node *call,
                          const struct fold_node *others, uint64_t least)
{
    uint64_t within = (uint64_t)(printer->share * OUTLIER_MAGNIFICATION * (double)call->total);
    least = min_u64(least, min_u64(within, call->total));
    char note[NOTE_BYTES];
    char *at = put_outlier_note(printer, note, call, others, call->children && !hides_callees(call, least));
    *put_hidden_callees(printer, note, at, call, least) = '\0';
    print_calls(printer, call, least, note);
}

/* Outliers are in the order of time, before or after the line of the other calls. */
static void print_repeats(struct fold_printer *printer, const struct fold_node *node, uint64_t least)
{
    char note[NOTE_BYTES];
    char *at = node->count > 1 ? put_repeats_note(printer, note, node) : note;
    at = put_hidden_callees(printer, note, at, node, least);
    *put_mark_note(at, mark_of(FIGURE_TOTAL, node->count > 1 ? fold_reasons_of(printer, node) : 0)) = '\0';

    const struct fold_node *outlier = next_outlier(node, NULL);
    for (; outlier && outlier->start <= node->start; outlier = next_outlier(node, outlier))
        print_outlier(printer, outlier, node, least);
    print_calls(printer, node, least, note);
    for (; outlier; outlier = next_outlier(node, outlier))
        print_outlier(printer, outlier, node, least);
}

static void add_to_sum(const struct fold_printer *printer, struct fold_sum *sum, const struct fold_node *node)
{
    bool is_loop = node->key.kind == FOLD_LOOP;
    for (const struct fold_node *part = is_loop ? node->children : node->slow; part; part = part->next)
        add_to_sum(printer, sum, part);
    if (is_loop)
        return;
    if (node->start <= sum->event.time) {
        sum->event.time = node->start;
        sum->event.cpu = node->cpu;
        sum->event.context = node->key.context;
    }
    if (node->end >= sum->end) {
        sum->end = node->end;
        sum->end_cpu = node->end_cpu;
    }
    /* Under a threshold, calls of any depth are siblings, and the deeper ones lie within the others. */
    if (node->key.depth < sum->event.depth) {
        sum->event.depth = node->key.depth;
        sum->event.duration = 0;
    }
    if (node->key.depth == sum->event.depth)
        sum->event.duration +=
            node->key.kind == EVENT_HANDLER_BEGIN ? fold_list_time(node->children) : node->total;
    sum->reasons |= fold_reasons_of(printer, node) | node->key.reasons;
    sum->calls += node->count;
    sum->inside += node->inside;
    sum->lines++;
    sum->largest = !sum->largest || node->total > sum->largest->total ? node : sum->largest;
}

/* Adds up the siblings from `first` to just before `end`. */
static struct fold_sum sum_of(const struct fold_printer *printer, const struct fold_node *first,
                              const struct fold_node *end)
{
    struct fold_sum sum = {
        .event = {.kind = EVENT_CALL, .depth = UINT32_MAX, .task = printer->task, .time = UINT64_MAX}};
    for (const struct fold_node *node = first; node != end; node = node->next)
        add_to_sum(printer, &sum, node);
    return sum;
}

static void print_loop(struct fold_printer *printer, const struct fold_node *loop, uint64_t least)
{
    struct output *output = printer->view->output;
    struct fold_sum sum = sum_of(printer, loop, loop->next);
    char note[NOTE_BYTES];
    sum.event.kind = EVENT_ENTRY;
    output->end = PUT_LITERAL(begin_line(printer, &sum.event, (struct mark){0}), "loop {\n");
    stpcpy(put_number(note, loop->children->runs, 0), " turns");
    add_note(printer, loop->children->runs > 1 ? note : "");

    printer->view->loops++;
    fold_print_list(printer, loop->children, least);
    printer->view->loops--;

    bool is_timed = trace_is_graph(printer->view->trace) && trace_has_durations(printer->view->trace);
    struct mark mark = mark_of(FIGURE_TOTAL, is_timed ? sum.reasons : 0);
    sum.event.kind = EVENT_EXIT;
    sum.event.flags = is_timed ? 0 : EVENT_INEXACT;
    sum.event.time = sum.end;
    sum.event.cpu = sum.end_cpu;
    output->end = PUT_LITERAL(begin_line(printer, &sum.event, mark), "}\n");
    *put_mark_note(PUT_LITERAL(note, "loop"), mark) = '\0';
    add_note(printer, note);
}

/* One function that repeats is clear without braces, also if there are pauses between its calls. */
static bool needs_braces(const struct fold_node *loop)
{
    size_t functions = 0;
    for (const struct fold_node *member = loop->children; member; member = member->next)
        functions += fold_is_call(member);
    return functions > 1;
}

static void print_node(struct fold_printer *printer, const struct fold_node *node, uint64_t least)
{
    if (node->key.kind != FOLD_LOOP)
        print_repeats(printer, node, least);
    else if (needs_braces(node))
        print_loop(printer, node, least);
    else
        fold_print_list(printer, node->children, least);
}

static void print_short_calls(struct fold_printer *printer, const struct fold_sum *sum)
{
    struct mark mark = mark_of(FIGURE_TOTAL, sum->reasons);
    char *at = PUT_LITERAL(begin_line(printer, &sum->event, mark), "/* ");
    at = PUT_LITERAL(put_marked_count(at, sum->calls, sum->reasons), " short calls, of ");
    const struct label *label = symbols_label(&printer->view->trace->symbols, sum->largest->key.function);
    at = PUT_LITERAL(put_bytes(at, label->text, label->length), " and others");
    if (sum->inside)
        at = put_inside_note(printer, PUT_LITERAL(at, ", "), sum->inside);
    printer->view->output->end = PUT_LITERAL(put_mark_note(at, mark), " */\n");
}

void fold_print_list(struct fold_printer *printer, const struct fold_node *list, uint64_t least)
{
    while (list) {
        const struct fold_node *end = list;
        while (end && is_short(end, least))
            end = end->next;
        struct fold_sum sum = sum_of(printer, list, end);
        if (sum.lines > SHORT_LINES_MOST) {
            print_short_calls(printer, &sum);
            list = end;
            continue;
        }
        for (end = end == list ? end->next : end; list != end; list = list->next)
            print_node(printer, list, least);
    }
}
