/* What the text layouts share. */
#pragma once

#include "views/call_text.h"
#include "views/text/sleep_time.h"
#include "views/text/switches.h"
#include "views/text/text.h"
#include "views/text/wall_times.h"

struct text_view {
    struct sink sink;
    struct trace *trace;
    struct output *output;
    uint64_t options;
    struct sleep_time sleep_time;
    struct switches switches;
    struct wall_times *wall_times; /* NULL for the trace's own timestamps */
    struct fold *fold;             /* NULL unless repeats are folded */
    uint32_t loops;                /* how many folded loops the next line lies in. Each indents it further */
    bool names_exit;               /* the next closing brace is far from its opening one */
    const struct call_values *held_values; /* those of the next line's event, if that has been held back */
    enum quality total_quality;            /* of the duration on the next line, if that is a folded total */
};

/* A layout's sink is a struct of its own that starts with a struct text_view. */
struct text_layout {
    size_t size;
    void (*print_header)(const struct text_view *view);
    void (*take)(struct sink *sink, const struct event *event);
    /* Writes what comes before the event's own text: a banner if one is due, the columns and the indentation.
     */
    char *(*begin_line)(struct text_view *view, const struct event *event);
    void (*deinit)(struct text_view *view); /* may be NULL */
};

extern const struct text_layout graph_layout;
extern const struct text_layout lines_layout;

void text_latency_header(const struct text_view *view);
void text_wait(const struct text_view *view, const struct event *event);
void text_lost(const struct text_view *view, const struct event *event);

/* Prints the stacks of the threads that ended with calls open, and how the command ended. */
void text_ending(struct trace *trace, struct output *output);

/* Whether the options leave the event out of the graph. */
static inline bool graph_hides(const struct text_view *view, const struct event *event)
{
    if (UNLIKELY(event->kind == EVENT_OFF_CPU))
        return view->options & OPTION_GRAPH_SCHED_SWITCH;
    return UNLIKELY(event->context == CONTEXT_HARDIRQ) && event->kind != EVENT_RECORD &&
           !(view->options & OPTION_GRAPH_IRQS);
}

/* The event's values, less those that the options hide. */
struct call_values text_values_of(const struct text_view *view, const struct event *event);

static inline bool text_is_errno(int64_t result)
{
    enum {
        LARGEST_ERRNO = 4095
    };
    return result < 0 && result >= -LARGEST_ERRNO;
}

/* The mark for a slow call or a long delay, or a space. */
static inline char text_slow_mark(const struct text_view *view, uint64_t ns)
{
    if (LIKELY(ns <= 10 * NS_PER_US))
        return ' ';
    const char *mark = view->options & OPTION_CLASSIC_FORMAT ? "+!" : "+!#*@$";
    for (uint64_t limit = 100 * NS_PER_US; mark[1] && ns > limit; limit *= 10)
        mark++;
    return *mark;
}

#define TIMESTAMP_WIDTH 12

/* How much wider than the kernel's the timestamps are, for the headers. */
static inline int text_time_padding(const struct text_view *view)
{
    return view->wall_times ? (int)view->wall_times->width - TIMESTAMP_WIDTH : 0;
}

char *put_timestamp(const struct text_view *view, char *at, uint64_t ticks);
/* "name: text". With `is_comment`, a trace_printk() has no name, as in the kernel's graph. */
char *put_record(const struct text_view *view, char *at, const struct event *event, bool is_comment);
/* "name(arguments) <-caller (repeats: ...)", for an EVENT_FUNCTION. */
char *put_function_call(const struct text_view *view, char *at, const struct event *event,
                        const struct location *caller);
/* The flags column. A program's own records can have only the flag h, which marks a signal handler. */
char *put_flags(const struct text_view *view, char *at, const struct event *event);
/* The length of the longest start of a thread's name that fits in `limit` bytes and ends with a whole
 * character. */
size_t name_prefix_length(const char *name, size_t limit);
