/* The layout with one line for each record: every tracer but function_graph. */
#include "base/text.h"
#include "views/locations.h"
#include "views/text/layout.h"

#include <inttypes.h>
#include <stdio.h>

#define CALLER_CACHE_BITS 12

struct cached_caller {
    uint32_t image;
    struct location location;
};

struct lines_view {
    struct text_view text;
    /* The latency format marks a line with the delay until the next one, so `last_mark` is filled in
     * afterwards. */
    uint64_t first_time;
    uint64_t last_time;
    char *last_mark;
    struct cached_caller callers[1 << CALLER_CACHE_BITS];
};

static void print_latency_legend(const struct text_view *view)
{
    bool classic = view->options & OPTION_CLASSIC_FORMAT;
    output_format(view->output,
                  "#                    _------=> CPU#            \n"
                  "#                   / _-----=> irqs-off%s\n"
                  "#                  | / _----=> need-resched    \n"
                  "#                  || / _---=> hardirq/softirq \n"
                  "#                  ||| / _--=> preempt-depth   \n"
                  "%s"
                  "#                  %s /     delay           \n"
                  "#  cmd     pid     %s| time  |   caller     \n"
                  "#     \\   /        %s|  \\    |    /       \n",
                  classic ? "        " : "/BH-disabled",
                  classic ? "" : "#                  |||| / _-=> migrate-disable \n",
                  classic ? "||||" : "|||||", classic ? "||||" : "|||||", classic ? "||||" : "|||||");
}

static void print_legend(const struct text_view *view)
{
    struct output *output = view->output;
    bool classic = view->options & OPTION_CLASSIC_FORMAT;
    bool tgid = view->options & OPTION_RECORD_TGID;
    int padding = text_time_padding(view);
    if (!(view->options & OPTION_IRQ_INFO)) {
        output_format(output, "#           TASK-PID    %s CPU#     %*sTIMESTAMP  FUNCTION\n",
                      tgid ? "   TGID   " : "", padding, "");
        output_format(output, "#              | |      %s   |         %*s|         |\n",
                      tgid ? "     |    " : "", padding, "");
        return;
    }
    int indent = tgid ? 40 : 30;
    output_format(output, "#%*s  _-----=> irqs-off%s\n", indent, "", classic ? "" : "/BH-disabled");
    output_format(output, "#%*s / _----=> need-resched\n", indent, "");
    output_format(output, "#%*s| / _---=> hardirq/softirq\n", indent, "");
    output_format(output, "#%*s|| / _--=> preempt-depth\n", indent, "");
    if (!classic)
        output_format(output, "#%*s||| / _-=> migrate-disable\n", indent, "");
    output_format(output, "#%*s%s /     delay\n", indent, "", classic ? "|||" : "||||");
    const char *bars = classic ? "||||" : "|||||";
    output_format(output, "#           TASK-PID    %s CPU#  %s  %*sTIMESTAMP  FUNCTION\n",
                  tgid ? "   TGID   " : "", bars, padding, "");
    output_format(output, "#              | |      %s   |   %s     %*s|         |\n",
                  tgid ? "     |    " : "", bars, padding, "");
}

static void print_header(const struct text_view *view)
{
    const struct trace *trace = view->trace;
    if (view->options & OPTION_LATENCY_FORMAT) {
        text_latency_header(view);
        print_latency_legend(view);
        return;
    }
    output_format(view->output, "# entries-in-buffer/entries-written: %" PRIu64 "/%" PRIu64 "   #P:%u\n#\n",
                  trace->records, trace->records + trace->lost, trace->info.cpus);
    print_legend(view);
}

static char *put_task(char *at, const struct task *task, size_t name_length, size_t width)
{
    at = put_bytes(put_spaces(at, excess_over(width, name_length)), task->name, name_length);
    *at++ = '-';
    return put_spaces(put_number(at, task->tid, 0), excess_over(7, digit_count(task->tid)) + 1);
}

static char *put_context(const struct text_view *view, char *at, const struct event *event)
{
    at = put_task(at, event->task, strlen(event->task->name), 16);
    if (view->options & OPTION_RECORD_TGID)
        at = event->task->pid ? PUT_LITERAL(put_number(PUT_LITERAL(at, "("), event->task->pid, 7), ") ")
                              : PUT_LITERAL(at, "(-------) ");
    *at++ = '[';
    at = event->cpu == CPU_UNKNOWN ? PUT_LITERAL(at, "???")
                                   : put_digits(at, event->cpu, event->cpu < 1000 ? 3 : 4);
    at = PUT_LITERAL(at, "] ");
    if (view->options & OPTION_IRQ_INFO)
        at = put_flags(view, at, event);
    return PUT_LITERAL(put_timestamp(view, PUT_LITERAL(at, " "), event->time), ": ");
}

static char *put_latency_context(struct lines_view *view, char *at, const struct event *event)
{
    const struct trace *trace = view->text.trace;
    if (!view->last_time)
        view->first_time = event->time;
    view->last_time = event->time;
    at = put_task(at, event->task, name_prefix_length(event->task->name, 8), 8);
    at = event->cpu == CPU_UNKNOWN ? PUT_LITERAL(at, "  ?") : put_number(at, event->cpu, 3);
    at = PUT_LITERAL(put_flags(&view->text, at, event), " ");
    uint64_t elapsed = excess_over(event->time, view->first_time);
    if (view->text.wall_times) {
        view->last_mark = put_timestamp(&view->text, at, event->time);
        return PUT_LITERAL(view->last_mark, " : ");
    }
    if (!trace_has_seconds(trace))
        return PUT_LITERAL(put_number(at, elapsed, 4), ": ");
    view->last_mark =
        PUT_LITERAL(put_number(at, timeline_duration(&trace->timeline, elapsed) / NS_PER_US, 4), "us");
    return PUT_LITERAL(view->last_mark, " : ");
}

static const struct location *locate_caller(struct lines_view *view, const struct event *event)
{
    struct cached_caller *cached = &view->callers[event->caller % COUNT_OF(view->callers)];
    if (cached->location.address != event->caller || cached->image != event->task->image) {
        cached->image = event->task->image;
        cached->location = symbols_locate_caller(&view->text.trace->symbols, cached->image, event->caller);
    }
    return &cached->location;
}

static char *put_repeats(const struct text_view *view, char *at, const struct event *event)
{
    struct call_details details = event_call_details(event);
    if (!details.repeats)
        return at;
    at = put_number(PUT_LITERAL(at, " (repeats: "), details.repeats, 0);
    if (details.since_last <= event->time)
        at = put_timestamp(view, PUT_LITERAL(at, ", last_ts: "), event->time - details.since_last);
    return PUT_LITERAL(at, ")");
}

static char *put_argument_list(const struct text_view *view, char *at, const struct event *event)
{
    struct call_values values = text_values_of(view, event);
    char *end = put_arguments(PUT_LITERAL(at, "("), &view->trace->symbols, &values);
    return end > at + 1 ? PUT_LITERAL(end, ")") : at;
}

char *put_function_call(const struct text_view *view, char *at, const struct event *event,
                        const struct location *caller)
{
    struct symbols *symbols = &view->trace->symbols;
    struct location function = {.function = event->function};
    if (view->options & (OPTION_SYM_OFFSET | OPTION_SYM_ADDR))
        function = symbols_locate_function(symbols, event->task->image, event->function);
    at = put_location(at, symbols, &function, view->options);
    if (UNLIKELY(event->details) && event_arguments(event).length)
        at = PUT_LITERAL(text_put_escaped(PUT_LITERAL(at, "("), event_arguments(event)), ")");
    if (UNLIKELY(event->flags & EVENT_HAS_VALUES))
        at = put_argument_list(view, at, event);
    if (view->options & OPTION_PRINT_PARENT) {
        at = PUT_LITERAL(put_colour(view->output, at, COLOUR_DIM), " <-");
        at = put_colour(view->output, put_location(at, symbols, caller, view->options), COLOUR_OFF);
    }
    return put_repeats(view, at, event);
}

ALWAYS_INLINE char *put_columns(struct lines_view *view, const struct event *event)
{
    const struct text_view *text = &view->text;
    /* The previous line is still in the buffer, since only output_line() flushes it. */
    if (view->last_mark)
        *view->last_mark = text_slow_mark(
            text, timeline_duration(&text->trace->timeline, excess_over(event->time, view->last_time)));
    view->last_mark = NULL;
    char *at = output_line(text->output);
    if (text->options & OPTION_CONTEXT_INFO)
        at = text->options & OPTION_LATENCY_FORMAT ? put_latency_context(view, at, event)
                                                   : put_context(text, at, event);
    /* The time from one folded line to the next is no delay, since the repeats lie in it. */
    if (UNLIKELY(text->fold)) {
        view->last_mark = NULL;
        at = put_spaces(at, 2 * (size_t)text->loops);
    }
    return at;
}

static char *begin_line(struct text_view *view, const struct event *event)
{
    return put_columns((struct lines_view *)view, event);
}

static void take(struct sink *sink, const struct event *event)
{
    struct lines_view *view = (struct lines_view *)sink;
    const struct text_view *text = &view->text;
    if (event->kind == EVENT_WAIT || event->kind == EVENT_LOST) {
        view->last_mark = NULL;
        (event->kind == EVENT_WAIT ? text_wait : text_lost)(text, event);
    }
    if (event->kind != EVENT_FUNCTION && event->kind != EVENT_RECORD)
        return;

    char *at = put_columns(view, event);
    /* Printing a stack may flush this line, so its mark cannot be set later. */
    if (event->kind == EVENT_RECORD && event->function == EVENT_ID_STACK)
        view->last_mark = NULL;
    at = event->kind == EVENT_RECORD ? put_record(text, at, event, false)
                                     : put_function_call(text, at, event, locate_caller(view, event));
    text->output->end = PUT_LITERAL(at, "\n");
    sink->done = text->output->failure;
}

const struct text_layout lines_layout = {sizeof(struct lines_view), print_header, take, begin_line, NULL};
