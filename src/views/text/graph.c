/* The layout of the function_graph tracer. */
#include "base/text.h"
#include "read/results.h"
#include "views/locations.h"
#include "views/text/layout.h"

#include <inttypes.h>
#include <stdio.h>

/* Deeper calls are indented no further. */
#define INDENT_MAX_DEPTH 1024
#define PROC_COLUMN 14
#define PROC_NAME 7
#define DURATION_DIGITS 8
#define NOTHING_OPEN UINT32_MAX

struct cpu_state {
    uint32_t thread; /* 0 before the first line */
    uint32_t tid;
    /* The calls at this depth and deeper were opened on this CPU since its last banner of a task switch, so
     * their closing braces need no name. */
    uint32_t plain_from;
    uint32_t label_length;
    uint16_t number; /* the CPU that `label` names */
    char label[16];
    char proc[32];
};

struct graph_view {
    struct text_view text;
    struct cpu_state cpus[BUFFER_MAX_CPUS + 1];
    ARRAY(uint16_t) last_cpus; /* by task index */
};

static void print_header(const struct text_view *view)
{
    static const struct {
        uint64_t option;
        const char *title;
        const char *ticks;
    } columns[] = {
        {OPTION_GRAPH_ABSTIME, "     TIME       ", "      |         "},
        {OPTION_GRAPH_CPU, " CPU", " |  "},
        {OPTION_GRAPH_PROC, "  TASK/PID       ", "   |    |        "},
        {OPTION_LATENCY_FORMAT, "||||   ", "||||   "},
        {OPTION_GRAPH_DURATION, "  DURATION   ", "   |   |      "},
    };
    static const char *const legend[] = {
        "  _-----=> irqs-off        ", " / _----=> need-resched    ", "| / _---=> hardirq/softirq ",
        "|| / _--=> preempt-depth   ", "||| /                      ",
    };

    char titles[128] = "";
    char ticks[128] = "";
    memset(titles, ' ', (size_t)text_time_padding(view));
    memset(ticks, ' ', (size_t)text_time_padding(view));
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        if (!(view->options & columns[i].option))
            continue;
        if (columns[i].option == OPTION_LATENCY_FORMAT) {
            text_latency_header(view);
            for (size_t line = 0; line < COUNT_OF(legend); line++)
                output_format(view->output, "#%*s%s\n", (int)strlen(titles), "", legend[line]);
        }
        text_append(titles, sizeof titles, "", columns[i].title);
        text_append(ticks, sizeof ticks, "", columns[i].ticks);
    }
    output_format(view->output, "#%s               FUNCTION CALLS\n#%s               |   |   |   |\n", titles,
                  ticks);
}

static char *put_proc(char *at, const struct task *task)
{
    size_t name_length = name_prefix_length(task->name, PROC_NAME);
    size_t padding = excess_over(PROC_COLUMN, name_length + 1 + digit_count(task->tid));
    at = put_bytes(put_spaces(at, padding / 2), task->name, name_length);
    *at++ = '-';
    return put_spaces(put_number(at, task->tid, 0), padding - padding / 2);
}

static void remember_proc(struct cpu_state *cpu, const struct task *task)
{
    char proc[2 * sizeof cpu->proc];
    *put_proc(proc, task) = '\0';
    memcpy(cpu->proc, proc, sizeof cpu->proc);
}

static void label_cpu(const struct graph_view *view, struct cpu_state *cpu, uint16_t number)
{
    int width = (int)digit_count(view->text.trace->info.cpus - 1);
    cpu->number = number;
    cpu->label_length =
        (uint32_t)(number == CPU_UNKNOWN ? snprintf(cpu->label, sizeof cpu->label, " %*s) ", width, "?")
                                         : snprintf(cpu->label, sizeof cpu->label, " %*u) ", width, number));
}

static void switch_task(struct graph_view *view, struct cpu_state *cpu, const struct event *event)
{
    struct output *output = view->text.output;
    struct cpu_state before = *cpu;
    cpu->thread = event->task->id;
    cpu->tid = event->task->tid;
    cpu->plain_from = NOTHING_OPEN;
    remember_proc(cpu, event->task);
    if (before.thread && before.tid != cpu->tid)
        output_format(output,
                      "%s ------------------------------------------\n%s%s => %s\n"
                      " ------------------------------------------%s\n\n",
                      colour_if(output, COLOUR_DIM), cpu->label, before.proc, cpu->proc,
                      colour_if(output, COLOUR_OFF));
}

static char *put_duration(const struct text_view *view, char *at, const struct event *event)
{
    uint64_t ns = timeline_duration(&view->trace->timeline, event->duration);
    char mark = (char)(view->options & OPTION_GRAPH_OVERHEAD ? text_slow_mark(view, ns) : ' ');
    if (UNLIKELY(event->reasons & REASON_CLOCK))
        mark = '~';
    bool coloured = view->output->colour && mark != ' ';
    if (coloured)
        at = stpcpy(at, mark == '+' || mark == '!' ? COLOUR_YELLOW : COLOUR_RED);
    *at++ = mark;
    *at++ = ' ';
    if (UNLIKELY(view->total_quality))
        put_bytes(at - 2, quality_sign(view->total_quality), strlen(quality_sign(view->total_quality)));
    if (LIKELY(ns < 10 * NS_PER_US)) {
        *at++ = (char)('0' + ns / NS_PER_US);
        *at++ = '.';
        return PUT_LITERAL(put_digits(at, ns % NS_PER_US, 3), " us    |  ");
    }

    /* The column has a fixed width, so the more digits the whole part has, the fewer decimals are shown. */
    char *start = at;
    at = put_number(at, ns / NS_PER_US, 0);
    if (at - start < DURATION_DIGITS - 1) {
        *at++ = '.';
        put_digits(at, ns % NS_PER_US, 3);
        at += min_u64(3, DURATION_DIGITS - (size_t)(at - start));
    }
    size_t padding = excess_over(DURATION_DIGITS, (size_t)(at - start));
    at = PUT_LITERAL(at, " us ");
    if (coloured)
        at = PUT_LITERAL(at, COLOUR_OFF);
    return PUT_LITERAL(put_spaces(at, padding), "|  ");
}

static bool is_arrow(const struct event *event)
{
    return event->kind == EVENT_HANDLER_BEGIN || event->kind == EVENT_HANDLER_END;
}

static char *put_arrow(const struct text_view *view, char *at, const struct event *event)
{
    bool has_column = (view->options & OPTION_CONTEXT_INFO) && (view->options & OPTION_GRAPH_DURATION);
    return at + sprintf(at, has_column ? "  %s |\n" : "%s\n",
                        event->kind == EVENT_HANDLER_BEGIN ? "==========>" : "<==========");
}

static char *put_context(const struct text_view *view, char *at, const struct cpu_state *cpu,
                         const struct event *event)
{
    uint64_t options = view->options;
    if (options & OPTION_GRAPH_ABSTIME) {
        /* A time off the CPU is printed where it ends. */
        uint64_t time = event->time + (event->kind == EVENT_OFF_CPU ? event->duration : 0);
        at = PUT_LITERAL(put_timestamp(view, at, time), " |  ");
    }
    if (options & OPTION_GRAPH_CPU)
        at = (char *)memcpy(at, cpu->label, sizeof cpu->label) + cpu->label_length;
    if (options & OPTION_GRAPH_PROC)
        at = PUT_LITERAL(put_proc(at, event->task), " | ");
    if (options & OPTION_LATENCY_FORMAT)
        at = PUT_LITERAL(put_flags(view, PUT_LITERAL(at, " "), event), " | ");
    if (!(options & OPTION_GRAPH_DURATION) || is_arrow(event))
        return at;
    if (UNLIKELY(event->flags & EVENT_END_INFERRED))
        return PUT_LITERAL(at, "  (inferred)  |  ");
    if (event->kind == EVENT_ENTRY || event->kind > EVENT_CALL ||
        (event->flags & (EVENT_INEXACT | EVENT_UNTIMED)))
        return PUT_LITERAL(at, "              |  ");
    return put_duration(view, at, event);
}

static char *put_name(const struct text_view *view, char *at, uint32_t function)
{
    const struct label *label = symbols_label(&view->trace->symbols, function);
    return put_bytes(at, label->text, label->length);
}

/* Writes the result after a blank, or nothing. Linux has written "ret=" since it has had return addresses. */
static char *put_result(const struct text_view *view, char *at, const struct event *event,
                        const struct call_values *values)
{
    struct symbols *symbols = &view->trace->symbols;
    char *start = view->options & OPTION_GRAPH_RETADDR ? PUT_LITERAL(at, " ret=") : PUT_LITERAL(at, " = ");
    char *end = put_typed_result(start, symbols, values);
    struct call_result result;
    if (end > start || !(view->options & OPTION_GRAPH_RETVAL) || !results_read(symbols, event, &result))
        return end > start ? end : at;
    /* What looks like a negative errno is shown in decimal. */
    return start + (text_is_errno(result.negative) && !(view->options & OPTION_GRAPH_RETVAL_HEX)
                        ? sprintf(start, "%" PRId64, result.negative)
                        : sprintf(start, "0x%" PRIx64, result.bits));
}

static char *put_caller(const struct text_view *view, char *at, const struct event *event,
                        const struct call_values *values)
{
    if (!values->return_address)
        return at;
    struct symbols *symbols = &view->trace->symbols;
    struct location caller = symbols_locate_caller(symbols, event->task->image, values->return_address);
    return put_location(PUT_LITERAL(at, " <-"), symbols, &caller, view->options | OPTION_SYM_OFFSET);
}

static struct call_values values_of(const struct text_view *view, const struct event *event)
{
    return event->flags & EVENT_HAS_VALUES ? text_values_of(view, event) : (struct call_values){0};
}

/* For an EVENT_ENTRY or an EVENT_CALL. */
static char *put_call_with_values(const struct text_view *view, char *at, const struct event *event)
{
    struct call_values values = values_of(view, event);
    bool is_entry = event->kind == EVENT_ENTRY;
    at = put_arguments(PUT_LITERAL(put_name(view, at, event->function), "("), &view->trace->symbols, &values);
    at = is_entry ? PUT_LITERAL(at, ") {") : PUT_LITERAL(at, ");");
    char *comment = PUT_LITERAL(at, " /*");
    char *end = put_caller(view, comment, event, &values);
    end = is_entry ? end : put_result(view, end, event, &values);
    return PUT_LITERAL(end > comment ? PUT_LITERAL(end, " */") : at, "\n");
}

/* Writes nothing if it would have only the name. If the entry has had no line, this says what that would
 * have. */
static char *put_exit_values(const struct text_view *view, char *at, const struct event *event)
{
    struct call_values values = values_of(view, event);
    char *named = put_name(view, PUT_LITERAL(at, " /* "), event->function);
    char *end = named;
    if (event->flags & EVENT_ENTRY_UNSEEN) {
        end = put_arguments(PUT_LITERAL(named, "("), &view->trace->symbols, &values);
        end = put_caller(view, end > named + 1 ? PUT_LITERAL(end, ")") : named, event, &values);
    }
    end = put_result(view, end, event, &values);
    return end > named ? PUT_LITERAL(end, " */") : at;
}

static char *put_exit(const struct text_view *view, char *at, bool is_plain, const struct event *event)
{
    *at++ = '}';
    char *end = UNLIKELY(event->flags & (EVENT_HAS_RESULT | EVENT_HAS_VALUES))
                    ? put_exit_values(view, at, event)
                    : at;
    if (UNLIKELY(end > at)) {
        at = end;
    } else if (!is_plain || (view->options & OPTION_GRAPH_TAIL) || (event->flags & EVENT_ENTRY_UNSEEN) ||
               ((event->flags & EVENT_INEXACT) && trace_has_durations(view->trace))) {
        at = put_colour(view->output, at, COLOUR_DIM);
        at = view->options & OPTION_CLASSIC_FORMAT
                 ? PUT_LITERAL(put_name(view, PUT_LITERAL(at, " ("), event->function), ")")
                 : PUT_LITERAL(put_name(view, PUT_LITERAL(at, " /* "), event->function), " */");
        at = put_colour(view->output, at, COLOUR_OFF);
    }
    *at++ = '\n';
    /* The kernel counts the calls that its shadow stack had no room for. ftrail still records such calls, so
     * the count is always 0. */
    return view->options & OPTION_GRAPH_OVERRUN ? PUT_LITERAL(at, " (Overruns: 0)\n") : at;
}

static char *put_switch(const struct text_view *view, char *at, const struct event *event)
{
    char time[TIME_TEXT_BYTES];
    at = PUT_LITERAL(at, "/* switch to ");
    at = event->task->coroutine ? put_number(PUT_LITERAL(at, "coroutine "), event->task->coroutine, 0)
                                : PUT_LITERAL(at, "the thread's stack");
    if (event->duration && trace_has_durations(view->trace) && (view->options & OPTION_CONTEXT_INFO))
        at = stpcpy(stpcpy(at, event->reasons & REASON_CLOCK ? ", suspended for ~" : ", suspended for "),
                    time_text(timeline_duration(&view->trace->timeline, event->duration), time));
    return PUT_LITERAL(at, " */\n");
}

static char *put_off_cpu(const struct text_view *view, char *at, const struct event *event)
{
    bool is_preempted = event->flags & EVENT_PREEMPTED;
    if (event->flags & EVENT_ENTRY_UNSEEN)
        return PUT_LITERAL(at, "/* back on the CPU */\n");
    if (!event->duration)
        return stpcpy(at, is_preempted ? "/* was preempted */\n" : "/* went to sleep */\n");
    char time[TIME_TEXT_BYTES];
    return at + sprintf(at, "/* %s %s%s */\n", is_preempted ? "preempted" : "slept",
                        quality_sign(mark_of(FIGURE_TOTAL, event->reasons).quality),
                        time_text(timeline_duration(&view->trace->timeline, event->duration), time));
}

/* Adds the function's file and line to the first line that names a call, which ends at `at`. */
static char *put_source_comment(const struct text_view *view, char *at, const struct event *event)
{
    if (event->kind != EVENT_ENTRY && event->kind != EVENT_CALL &&
        !(event->kind == EVENT_EXIT && (event->flags & EVENT_ENTRY_UNSEEN)))
        return at;
    struct source source = source_of_function(&view->trace->symbols, event->function);
    if (!source.path.length)
        return at;
    at = put_source(PUT_LITERAL(put_colour(view->output, at - 1, COLOUR_DIM), " /* "), source);
    return PUT_LITERAL(put_colour(view->output, PUT_LITERAL(at, " */"), COLOUR_OFF), "\n");
}

/* A folded report has each thread's lines together, so there a banner comes at every change of thread. */
static struct cpu_state *cpu_of(struct graph_view *view, const struct event *event)
{
    return &view->cpus[view->text.fold ? 0 : min_u64(event->cpu, BUFFER_MAX_CPUS)];
}

static void take_other(struct graph_view *view, const struct event *event)
{
    if (event->kind == EVENT_LOST) {
        text_lost(&view->text, event);
        cpu_of(view, event)->plain_from = NOTHING_OPEN;
    } else if (event->kind == EVENT_WAIT) {
        text_wait(&view->text, event);
    } else if (event->kind == EVENT_THREAD_END) {
        /* The next banner shows the name that the thread ended with. */
        struct cpu_state *cpu = &view->cpus[*ARRAY_AT(view->last_cpus, event->task->index)];
        if (cpu->thread == event->task->id)
            remember_proc(cpu, event->task);
    }
}

/* Whether the event gets a line with the graph's columns. */
ALWAYS_INLINE bool has_line(const struct text_view *view, const struct event *event)
{
    return (LIKELY(event->kind <= EVENT_RECORD) || event->kind == EVENT_SWITCH ||
            event->kind == EVENT_OFF_CPU || is_arrow(event)) &&
           !(event->flags & EVENT_EXIT_UNSEEN) && !graph_hides(view, event);
}

ALWAYS_INLINE char *put_columns(struct graph_view *view, struct cpu_state *cpu, const struct event *event)
{
    uint16_t *last_cpu = ARRAY_AT(view->last_cpus, event->task->index);
    if (UNLIKELY(!cpu->thread || cpu->number != event->cpu))
        label_cpu(view, cpu, event->cpu);
    if (UNLIKELY(cpu->thread != event->task->id || *last_cpu != cpu - view->cpus)) {
        *last_cpu = (uint16_t)(cpu - view->cpus);
        switch_task(view, cpu, event);
    }
    char *at = output_line(view->text.output);
    return LIKELY(view->text.options & OPTION_CONTEXT_INFO) ? put_context(&view->text, at, cpu, event) : at;
}

ALWAYS_INLINE char *put_indentation(const struct text_view *view, char *at, const struct event *event)
{
    return put_spaces(at, 2 * min_u64((uint64_t)event->depth + view->loops, INDENT_MAX_DEPTH));
}

static char *begin_line(struct text_view *text, const struct event *event)
{
    struct graph_view *view = (struct graph_view *)text;
    return put_indentation(text, put_columns(view, cpu_of(view, event), event), event);
}

static void take(struct sink *sink, const struct event *event)
{
    struct graph_view *view = (struct graph_view *)sink;
    const struct text_view *text = &view->text;
    if (UNLIKELY(!has_line(text, event))) {
        take_other(view, event);
        return;
    }
    struct cpu_state *cpu = cpu_of(view, event);
    char *at = put_columns(view, cpu, event);
    if (UNLIKELY(is_arrow(event))) {
        text->output->end = put_arrow(text, at, event);
        return;
    }
    at = put_indentation(text, at, event);
    bool has_values = event->flags & (EVENT_HAS_RESULT | EVENT_HAS_VALUES);
    if (event->kind == EVENT_EXIT) {
        at = put_exit(text, at, event->depth >= cpu->plain_from && !text->names_exit, event);
        if (event->depth <= cpu->plain_from)
            cpu->plain_from = NOTHING_OPEN;
    } else if (event->kind == EVENT_ENTRY) {
        at = UNLIKELY(has_values) ? put_call_with_values(text, at, event)
                                  : PUT_LITERAL(put_name(text, at, event->function), "() {\n");
        cpu->plain_from = (uint32_t)min_u64(cpu->plain_from, event->depth);
    } else if (LIKELY(event->kind == EVENT_CALL)) {
        at = UNLIKELY(has_values) ? put_call_with_values(text, at, event)
                                  : PUT_LITERAL(put_name(text, at, event->function), "();\n");
    } else if (event->kind == EVENT_FUNCTION) {
        struct location caller =
            symbols_locate_caller(&text->trace->symbols, event->task->image, event->caller);
        at = PUT_LITERAL(put_function_call(text, PUT_LITERAL(at, "/* "), event, &caller), " */\n");
    } else if (event->kind == EVENT_SWITCH) {
        at = put_switch(text, at, event);
        cpu->plain_from = NOTHING_OPEN;
    } else if (event->kind == EVENT_OFF_CPU) {
        at = put_off_cpu(text, at, event);
    } else {
        at = put_record(text, PUT_LITERAL(at, "/* "), event, true);
        at = event->function == EVENT_ID_STACK ? PUT_LITERAL(at, "\n */\n") : PUT_LITERAL(at, " */\n");
    }
    if (UNLIKELY(text->trace->symbols.shows_lines))
        at = put_source_comment(text, at, event);
    text->output->end = at;
    sink->done = text->output->failure;
}

static void deinit(struct text_view *view)
{
    free(((struct graph_view *)view)->last_cpus.items);
}

const struct text_layout graph_layout = {sizeof(struct graph_view), print_header, take, begin_line, deinit};
