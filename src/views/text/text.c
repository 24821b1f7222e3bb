#include "base/text.h"
#include "views/locations.h"
#include "views/recordings.h"
#include "views/text/fold/fold.h"

#include <inttypes.h>

char *put_timestamp(const struct text_view *view, char *at, uint64_t ticks)
{
    if (view->wall_times)
        return put_wall_time(view->wall_times, at, ticks);
    if (!trace_has_seconds(view->trace))
        return put_number(at, ticks, TIMESTAMP_WIDTH);
    uint64_t ns = timeline_ns(&view->trace->timeline, ticks);
    at = put_number(at, ns / NS_PER_S, 5);
    *at++ = '.';
    return put_digits(at, ns % NS_PER_S / NS_PER_US, 6);
}

static char *put_kernel_flags(char *at, uint16_t context)
{
    enum {
        IRQS_OFF = 0x01,
        LAZY_RESCHED = 0x02,
        NEED_RESCHED = 0x04,
        SOFTIRQ = 0x10,
        PREEMPT_RESCHED = 0x20,
        NMI = 0x40,
        BH_OFF = 0x80
    };
    static const char counts[] = ".123456789abcdef";
    *at++ = ".dbD"[!!(context & IRQS_OFF) + 2 * !!(context & BH_OFF)];
    *at++ = ".npNlbLB"[!!(context & NEED_RESCHED) + 2 * !!(context & PREEMPT_RESCHED) +
                       4 * !!(context & LAZY_RESCHED)];
    *at++ = context & NMI ? "zZ"[!!(context & CONTEXT_HARDIRQ)]
                          : ".hsH"[!!(context & CONTEXT_HARDIRQ) + 2 * !!(context & SOFTIRQ)];
    *at++ = counts[context >> 8 & 0xf];
    *at++ = counts[context >> 12];
    return at;
}

char *put_flags(const struct text_view *view, char *at, const struct event *event)
{
    at = UNLIKELY(event->context) ? put_kernel_flags(at, event->context) : PUT_LITERAL(at, ".....");
    return at - !!(view->options & OPTION_CLASSIC_FORMAT);
}

static char *put_stack(const struct text_view *view, char *at, const struct event *event)
{
    struct stack_locations stack;
    locate_stack(&view->trace->symbols, event, &stack);
    at = stpcpy(at, stack.is_users ? "<user stack trace>" : "<stack trace>");
    for (size_t i = 0; i < stack.count; i++) {
        view->output->end = PUT_LITERAL(at, "\n");
        at = put_location(PUT_LITERAL(output_line(view->output), " => "), &view->trace->symbols,
                          &stack.items[i], view->options);
    }
    return stack.is_cut ? PUT_LITERAL(at, "\n => ...") : at;
}

/* A record that the catalog has no format for may be a tracer's own. */
static char *put_unformatted(const struct text_view *view, char *at, const struct event *event)
{
    const struct tracer *printer = tracer_for_record(trace_tracer(view->trace), event->function);
    if (!printer)
        return put_number(PUT_LITERAL(at, "Unknown type "), event->function, 0);
    return printer->print(at, event->record.bytes + FTRAIL_COMMON_BYTES,
                          event->record.size - FTRAIL_COMMON_BYTES);
}

struct call_values text_values_of(const struct text_view *view, const struct event *event)
{
    struct call_values values = view->held_values ? *view->held_values : call_values_of(event);
    if (info_options(&view->trace->info) & ~view->options & (OPTION_GRAPH_ARGS | OPTION_FUNC_ARGS))
        values.records = (struct value_records){0};
    if (!(view->options & OPTION_GRAPH_RETADDR))
        values.return_address = 0;
    return values;
}

char *put_record(const struct text_view *view, char *at, const struct event *event, bool is_comment)
{
    if (event->function == EVENT_ID_STACK)
        return put_stack(view, at, event);
    struct event_type *type = symbols_event(&view->trace->symbols, event->function);
    if (!type)
        return put_unformatted(view, at, event);
    if (!(type->format.head->flags & EVENT_IS_TRACERS) && (!is_comment || !event_is_printk(&type->format)))
        at = PUT_LITERAL(stpcpy(at, type->label), ": ");
    char text[EVENT_TEXT_MAX_BYTES];
    return text_put_escaped(at, located_event_text(&view->trace->symbols, type, event, text));
}

size_t name_prefix_length(const char *name, size_t limit)
{
    size_t length = strnlen(name, limit);
    while (length && (name[length] & 0xc0) == 0x80)
        length--;
    return length;
}

static void print_code(const struct text_view *view, const char *label, uint64_t address)
{
    struct symbols *symbols = &view->trace->symbols;
    struct location location = symbols_locate_caller(symbols, view->trace->max_latency.image, address);
    char *at = put_location(stpcpy(output_line(view->output), label), symbols, &location, view->options);
    view->output->end = PUT_LITERAL(at, "\n");
}

void text_latency_header(const struct text_view *view)
{
    const struct trace *trace = view->trace;
    const struct max_latency *max_latency = &trace->max_latency;
    AUTO_FREE char *name = text_escape(max_latency->name);
    output_format(view->output,
                  "# %s latency trace v1.1.5 on %s\n"
                  "# --------------------------------------------------------------------\n"
                  "# latency: %" PRIu64 " us, #%" PRIu64 "/%" PRIu64
                  ", CPU#%u | (M:unknown VP:0, KP:0, SP:0 HP:0 #P:%u)\n"
                  "#    -----------------\n"
                  "#    | task: %s-%u (uid:%u nice:%d policy:%u rt_prio:%u)\n"
                  "#    -----------------\n",
                  trace_tracer(trace)->name, trace->kernel_release, max_latency->ns / NS_PER_US,
                  trace->records, trace->records + trace->lost, max_latency->cpu, trace->info.cpus, name,
                  max_latency->tid, max_latency->uid, max_latency->nice, max_latency->policy,
                  max_latency->rt_priority);
    if (max_latency->started_at) {
        print_code(view, "#  => started at: ", max_latency->started_at);
        print_code(view, "#  => ended at:   ", max_latency->ended_at);
        output_format(view->output, "#\n");
    }
    output_format(view->output, "#\n");
}

void text_lost(const struct text_view *view, const struct event *event)
{
    struct output *output = view->output;
    char *at = PUT_LITERAL(put_colour(output, output_line(output), COLOUR_RED), "CPU:");
    at = event->cpu == CPU_UNKNOWN ? PUT_LITERAL(at, "?") : put_number(at, event->cpu, 0);
    at = PUT_LITERAL(put_number(PUT_LITERAL(at, " [LOST "), event->lost, 0), " EVENTS]");
    output->end = PUT_LITERAL(put_colour(output, at, COLOUR_OFF), "\n");
}

void text_wait(const struct text_view *view, const struct event *event)
{
    char time[TIME_TEXT_BYTES];
    output_format(view->output, "# %s-%u waited %s for the recorder\n", event->task->name, event->task->tid,
                  time_text(timeline_duration(&view->trace->timeline, event->duration), time));
}

static void print_steps_summary(const struct trace *trace, struct output *output)
{
    AUTO_FREE char *summary = steps_summary(&trace->symbols.steps, LEVEL_UNTIMED);
    if (summary)
        output_format(output, "# %s%s; 'ftrail report --steps' lists them\n#\n",
                      trace->symbols.steps.reasons ? "partial: " : "", summary);
}

static void print_wall_clock_legend(const struct text_view *view)
{
    AUTO_FREE char *legend = view->wall_times ? wall_times_legend(view->wall_times) : NULL;
    if (legend)
        output_format(view->output, "# %s\n#\n", legend);
}

static void print_recordings(const struct trace *trace, struct output *output)
{
    for (size_t i = 0; i < trace->recordings.count; i++) {
        AUTO_FREE char *text = recording_text(&trace->recordings.items[i]);
        output_format(output, "# %s\n%s", text, i + 1 == trace->recordings.count ? "#\n" : "");
    }
}

void text_steps(struct trace *trace, struct output *output)
{
    AUTO_FREE struct wall_times *wall_times = trace->shows_wall_clock ? wall_times_create(trace) : NULL;
    const struct text_view view = {.trace = trace, .output = output, .wall_times = wall_times};
    for (size_t i = 0; i < trace->symbols.steps.all.count; i++) {
        const struct level_step *step = &trace->symbols.steps.all.items[i];
        output->end = put_timestamp(&view, output_line(output), step->time);
        output_format(output, ": %-7s %.5000s (pid %u, %s)\n", level_name(step->level),
                      symbols_label(&trace->symbols, step->function)->text, step->pid,
                      step_cause_name(step->cause));
    }
}

static const struct text_layout *layout_of(const struct trace *trace)
{
    return trace_is_graph(trace) ? &graph_layout : &lines_layout;
}

static void take_without_switches(struct sink *sink, const struct event *event)
{
    switches_take(&((struct text_view *)sink)->switches, sink, event);
}

static void take_without_sleep(struct sink *sink, const struct event *event)
{
    sleep_time_take(&((struct text_view *)sink)->sleep_time, sink, event);
}

/* Events pass through nosleep-time, the filter of switches, the folding, and then the layout. */
static struct text_view *create_view(struct trace *trace, uint64_t options, struct output *output, bool folds)
{
    struct text_view *view = allocate_zeroed(1, layout_of(trace)->size);
    *view =
        (struct text_view){.sink = {.take = folds ? fold_take : layout_of(trace)->take, .ignores_self = true},
                           .trace = trace,
                           .output = output,
                           .options = options};
    view->switches =
        (struct switches){.id = symbols_builtin_id(&trace->symbols, BUILTIN_SWITCH), .next = view->sink.take};
    if (view->switches.id && trace_is_graph(trace) && !(options & OPTION_GRAPH_SCHED_SWITCH))
        view->sink.take = take_without_switches;
    view->sleep_time = (struct sleep_time){
        .thresh_ticks = ns_to_ticks(trace->timeline.rate, trace->info.thresh_ns), .next = view->sink.take};
    if (trace_is_graph(trace) && (options & OPTION_NO_SLEEP_TIME))
        view->sink.take = take_without_sleep;
    view->wall_times = trace->shows_wall_clock ? wall_times_create(trace) : NULL;
    return view;
}

struct sink *text_sink_create(struct trace *trace, uint64_t options, struct output *output)
{
    return &create_view(trace, options, output, false)->sink;
}

void text_sink_destroy(struct sink *sink)
{
    struct text_view *view = (struct text_view *)sink;
    if (view->fold)
        fold_destroy(view->fold);
    if (layout_of(view->trace)->deinit)
        layout_of(view->trace)->deinit(view);
    sleep_time_deinit(&view->sleep_time);
    switches_deinit(&view->switches);
    free(view->wall_times);
    free(view);
}

static void print_report(struct text_view *view, struct narrowing *narrowing, progress_callback *progress)
{
    struct trace *trace = view->trace;
    struct output *output = view->output;
    output_format(output, "# tracer: %s\n#\n", trace_tracer(trace)->name);
    print_recordings(trace, output);
    for (size_t i = 0; i < trace->remarks.count; i++)
        output_format(output, "# %.5000s\n#\n", trace->remarks.items[i]);
    if (view->fold)
        output_format(output,
                      "# folded: repeated calls are printed once, with their count and total time\n#\n");
    if (trace_is_graph(trace) && (view->options & OPTION_NO_SLEEP_TIME) && !view->switches.id)
        output_format(output,
                      "# durations include the time off the CPU: nosleep-time needs sched events\n#\n");
    print_steps_summary(trace, output);
    print_wall_clock_legend(view);
    if (view->options & OPTION_CONTEXT_INFO)
        layout_of(trace)->print_header(view);
    narrowing_replay(narrowing, &view->sink, progress);
    text_sink_destroy(&view->sink);
    if (narrowing_range(narrowing).to == UINT64_MAX)
        text_ending(trace, output);
}

void text_report(struct trace *trace, struct narrowing *narrowing, uint64_t options, struct output *output,
                 progress_callback *progress)
{
    print_report(create_view(trace, options, output, false), narrowing, progress);
}

void text_report_folded(struct trace *trace, struct narrowing *narrowing, uint64_t options,
                        struct text_folding folding, struct output *output, progress_callback *progress)
{
    struct text_view *view = create_view(trace, options, output, true);
    view->sink.estimates_times = true;
    view->fold =
        fold_create(view, layout_of(trace), folding,
                    (trace_reasons_of_settings(trace) & ~REASONS_OF_STEPS) | narrowing_reasons(narrowing));
    print_report(view, narrowing, progress);
}
