#include "read/narrow.h"

#include "base/parse.h"
#include "read/calls.h"
#include "read/markers.h"
#include "read/matching.h"
#include "read/time_choice.h"

#include <errno.h>

/*
 * An entry that is held back until its call has lasted long enough, or has had a chosen event. By then its
 * coroutine may have moved to another thread and the first thread may have ended, so `event.task` is not
 * used.
 */
struct held_entry {
    struct event event;
    uint32_t id;
    uint32_t tid;
    uint32_t arguments_at; /* the call is open for as long as it is held, so its stack has its arguments */
};

/* What -e needs to know of a thread. */
struct event_context {
    ARRAY(struct held_entry) held; /* entries of calls in which no chosen event has come yet */
    uint32_t depth;                /* the open calls below this depth have had one */
    uint64_t time;                 /* of the last one; 0 if there was none */
    bool keeps_stack;              /* the last record was one, so a stack trace after it is its own */
    bool keeps_pause;              /* the switch by which the thread left the CPU was one */
};

struct narrowed_thread {
    bool has_begun;
    bool in_selected_call;
    uint32_t root_depth;
    ARRAY(struct held_entry) held; /* entries of calls that have not yet lasted long enough */
    struct event_context events;
};

struct narrowing {
    struct sink sink;
    struct sink *next;
    struct trace *trace;
    struct time_range range;
    char *time_remark;
    uint64_t min_duration_ns;
    uint32_t cpu;
    bool *functions;             /* by id; NULL for all */
    struct id_map threads;       /* empty for all */
    struct event_choice *events; /* NULL for all */
    uint16_t switch_id;
    ARRAY(struct narrowed_thread) states;
};

static bool is_selected_function(const struct narrowing *narrowing, uint32_t function)
{
    return function < narrowing->trace->symbols.id_limit && narrowing->functions[function];
}

/* A selected call may have begun before the selected time. */
static void begin_thread(const struct narrowing *narrowing, struct narrowed_thread *state,
                         const struct thread_state *thread)
{
    state->has_begun = true;
    for (size_t i = 0; i < thread->stack.open.count && !state->in_selected_call; i++) {
        state->in_selected_call = is_selected_function(narrowing, thread->stack.open.items[i].entry.function);
        state->root_depth = thread->stack.open.items[i].entry.depth;
    }
}

/* Keeps selected calls and what they call, with depths counted from the selected call. */
static bool pass_function(const struct narrowing *narrowing, struct narrowed_thread *state,
                          struct event *event)
{
    if (event->kind == EVENT_RECORD || event->kind == EVENT_SWITCH || event->kind == EVENT_HANDLER_BEGIN ||
        event->kind == EVENT_HANDLER_END) {
        bool is_inside = state->in_selected_call && event->depth > state->root_depth;
        event->depth -= is_inside ? state->root_depth : 0;
        return is_inside;
    }
    if (event->kind == EVENT_FUNCTION)
        return is_selected_function(narrowing, event->function) ||
               is_selected_function(narrowing, symbols_locate_caller(&narrowing->trace->symbols,
                                                                     event->task->image, event->caller)
                                                   .function);
    if (!state->in_selected_call || event->depth < state->root_depth) {
        state->in_selected_call = false;
        if (!is_selected_function(narrowing, event->function))
            return false;
        state->root_depth = event->depth;
    }
    state->in_selected_call = event->depth > state->root_depth || event->kind == EVENT_ENTRY;
    event->depth -= state->root_depth;
    return true;
}

static struct held_entry hold_entry(const struct event *event)
{
    return (struct held_entry){*event, event->task->id, event->task->tid,
                               thread_of(event)->shown_arguments_at};
}

/* Gives a held entry its task, in `then`, which must outlive the use of the entry. */
static struct event *revive_entry(struct held_entry *held, const struct thread_state *now,
                                  struct thread_state *then)
{
    *then = *now;
    then->task.id = held->id;
    then->task.tid = held->tid;
    then->shown = (struct value_records){0};
    then->shown_arguments_at = held->arguments_at;
    held->event.task = &then->task;
    return &held->event;
}

static void release_entries(const struct narrowing *narrowing, struct narrowed_thread *state,
                            const struct event *event)
{
    struct thread_state then;
    for (size_t i = 0; i < state->held.count; i++)
        narrowing->next->take(narrowing->next, revive_entry(&state->held.items[i], thread_of(event), &then));
    state->held.count = 0;
}

/* If a call is long enough, so are all of its callers, and their held entries are passed on first. */
static bool pass_duration(struct narrowing *narrowing, struct narrowed_thread *state, struct event *event)
{
    if (event->kind > EVENT_CALL)
        return event->kind == EVENT_RECORD && narrowing->next->wants_probes;
    if (event->kind == EVENT_ENTRY) {
        ARRAY_PUSH(state->held, hold_entry(event));
        return false;
    }
    bool own_entry_is_held =
        event->kind == EVENT_EXIT && !(event->flags & EVENT_ENTRY_UNSEEN) && state->held.count;
    if (timeline_duration(&narrowing->trace->timeline, event->duration) < narrowing->min_duration_ns) {
        state->held.count -= own_entry_is_held;
        /* An entry that has been passed on needs its exit. */
        return event->kind == EVENT_EXIT && !(event->flags & EVENT_ENTRY_UNSEEN) && !own_entry_is_held;
    }
    if (own_entry_is_held && !(event->flags & EVENT_EXIT_UNSEEN)) {
        event->kind = EVENT_CALL;
        event->time = state->held.items[--state->held.count].event.time;
    }
    release_entries(narrowing, state, event);
    return true;
}

/* A sink that adds up time needs the short pauses too, since they are parts of the long calls. */
static bool pass_pause(const struct narrowing *narrowing, struct narrowed_thread *state, struct event *event)
{
    if (narrowing->functions && !state->in_selected_call)
        return false;
    event->depth = (uint32_t)excess_over(event->depth, narrowing->functions ? state->root_depth : 0);
    if (narrowing->sink.adds_up_time)
        return true;
    if (narrowing->events && (event->kind != EVENT_OFF_CPU || !state->events.keeps_pause))
        return false;
    if (timeline_duration(&narrowing->trace->timeline, event->duration) < narrowing->min_duration_ns)
        return false;
    release_entries(narrowing, state, event);
    return true;
}

static bool is_chosen_record(const struct narrowing *narrowing, struct event_context *context,
                             const struct event *event)
{
    if (event->function == EVENT_ID_STACK)
        return context->keeps_stack;
    context->keeps_stack = event_choice_accepts(narrowing->events, event);
    if (event->function == narrowing->switch_id)
        context->keeps_pause = context->keeps_stack;
    return context->keeps_stack;
}

/* Whether the call that ends here has had a chosen event. */
static bool pass_exit_of_event(struct event_context *context, const struct event *event)
{
    bool is_around = event->depth < context->depth;
    context->depth = (uint32_t)min_u64(context->depth, event->depth);
    if (!(event->flags & EVENT_ENTRY_UNSEEN)) {
        bool own_entry_is_held = context->held.count;
        context->held.count -= own_entry_is_held;
        return !own_entry_is_held;
    }
    /* Without entries, as under a threshold, depths do not tell one call from the next, but times do. */
    if (!(event->flags & EVENT_INEXACT))
        return context->time && context->time >= excess_over(event->time, event->duration);
    return is_around;
}

/* Keeps the chosen events, and the calls that were open around them. */
static bool pass_event(struct narrowing *narrowing, struct narrowed_thread *state, const struct event *event)
{
    struct event_context *context = &state->events;
    if (event->kind != EVENT_RECORD) {
        context->keeps_stack = false;
        if (event->kind == EVENT_ENTRY)
            ARRAY_PUSH(context->held, hold_entry(event));
        return event->kind == EVENT_EXIT && pass_exit_of_event(context, event);
    }
    if (!is_chosen_record(narrowing, context, event))
        return false;
    context->depth = event->depth;
    context->time = event->time;
    struct thread_state then;
    for (size_t i = 0; i < context->held.count; i++) {
        struct event *entry = revive_entry(&context->held.items[i], thread_of(event), &then);
        if (!narrowing->min_duration_ns || pass_duration(narrowing, state, entry))
            narrowing->next->take(narrowing->next, entry);
    }
    context->held.count = 0;
    return true;
}

/* A span or a counter belongs to no call, so it is selected by its own name and duration. */
static bool pass_marker(const struct narrowing *narrowing, const struct marker_payload *marker)
{
    uint64_t ticks = marker_is_counter(marker) ? 0 : marker->duration;
    return (!narrowing->functions || is_selected_function(narrowing, marker->name)) &&
           (marker->kind == MARKER_MISSED_SPAN ||
            timeline_duration(&narrowing->trace->timeline, ticks) >= narrowing->min_duration_ns);
}

static bool pass(struct narrowing *narrowing, struct event *event)
{
    if (event->kind != EVENT_THREAD_END &&
        (!cpu_selects(narrowing->cpu, event->cpu) || trace_hides(narrowing->trace, event->cpu, event->time)))
        return false;
    if (event->kind == EVENT_LOST)
        return true;
    /* A coroutine may have run on a selected thread, wherever it ends. */
    bool ends_coroutine = event->kind == EVENT_THREAD_END && event->task->coroutine;
    if (narrowing->threads.count && !ends_coroutine && !id_map_find(&narrowing->threads, event->task->id))
        return false;
    struct narrowed_thread *state = ARRAY_AT(narrowing->states, event->task->index);
    if (event->kind == EVENT_THREAD_END) {
        state->has_begun = state->in_selected_call = false;
        state->held.count = state->events.held.count = 0;
        state->events = (struct event_context){.held = state->events.held};
        return true;
    }
    if (narrowing->functions && !state->has_begun)
        begin_thread(narrowing, state, thread_of(event));
    struct marker_payload marker;
    if (UNLIKELY(event->kind == EVENT_RECORD) && marker_of(narrowing->trace, event, &marker))
        return pass_marker(narrowing, &marker) &&
               (!narrowing->events || event_choice_accepts(narrowing->events, event));
    if (event_is_pause(event))
        return pass_pause(narrowing, state, event);
    return (!narrowing->functions || pass_function(narrowing, state, event)) &&
           (!narrowing->events || pass_event(narrowing, state, event)) &&
           (!narrowing->min_duration_ns || pass_duration(narrowing, state, event));
}

static void take(struct sink *sink, const struct event *event)
{
    struct narrowing *narrowing = (struct narrowing *)sink;
    struct event copy = *event;
    if (pass(narrowing, &copy))
        narrowing->next->take(narrowing->next, &copy);
    sink->done = narrowing->next->done;
}

uint64_t narrowing_least_ticks(const struct narrowing *narrowing)
{
    /* Spans are events, and state their durations where no outline looks. */
    if (narrowing->trace->symbols.has_spans || narrowing->events || narrowing->cpu != ALL_CPUS ||
        !narrowing->trace->host.name[0])
        return 0;
    uint64_t ticks = 0;
    for (uint64_t step = UINT64_C(1) << 46; step; step /= 2)
        ticks += timeline_duration(&narrowing->trace->timeline, ticks + step) < narrowing->min_duration_ns
                     ? step
                     : 0;
    return ticks;
}

unsigned narrowing_replay(struct narrowing *narrowing, struct sink *sink, progress_callback *progress)
{
    narrowing->sink = (struct sink){.take = take,
                                    .adds_up_time = sink->adds_up_time,
                                    .least_ticks = sink->ignores_self ? narrowing_least_ticks(narrowing) : 0,
                                    .estimates_times = sink->estimates_times || narrowing->min_duration_ns};
    narrowing->next = sink;
    bool filters = narrowing->functions || narrowing->events || narrowing->threads.count ||
                   narrowing->min_duration_ns || narrowing->cpu != ALL_CPUS ||
                   narrowing->trace->shown_from.count;
    unsigned reasons =
        replay(narrowing->trace, narrowing->range, filters ? &narrowing->sink : sink, progress);
    return reasons | narrowing_reasons(narrowing);
}

unsigned narrowing_reasons(const struct narrowing *narrowing)
{
    return narrowing->min_duration_ns ? REASON_THRESHOLD : 0;
}

bool narrowing_keeps_all(const struct narrowing *narrowing)
{
    return !narrowing->functions && !narrowing->events && !narrowing->threads.count &&
           !narrowing->min_duration_ns && narrowing->cpu == ALL_CPUS && !narrowing->range.from &&
           narrowing->range.to == UINT64_MAX;
}

const struct id_map *narrowing_threads(const struct narrowing *narrowing)
{
    return narrowing->threads.count ? &narrowing->threads : NULL;
}

struct time_range narrowing_range(const struct narrowing *narrowing)
{
    return narrowing->range;
}

void narrowing_keep_event(struct narrowing *narrowing, uint32_t id)
{
    if (narrowing->events)
        event_choice_add(narrowing->events, id);
}

void narrowing_say_caveats(const struct narrowing *narrowing, caveat_callback *say)
{
    if (*narrowing->time_remark)
        say(narrowing->time_remark);
    if (narrowing->events)
        event_choice_say_unfiltered(narrowing->events, say);
}

static int parse_times(struct narrowing *narrowing, const struct narrowing_request *request,
                       struct error *error)
{
    struct trace *trace = narrowing->trace;
    struct time_choice times;
    int result = time_choice_init(&times, trace, request->from, request->to, error);
    if (result < 0)
        return result;
    narrowing->range = times.range;
    narrowing->time_remark = string_copy(times.remark);
    if (!request->min_duration)
        return 0;
    if (!parse_duration(request->min_duration, &narrowing->min_duration_ns))
        return FAIL(error, EINVAL, "'%s' is not a duration: give it a unit (ns, us, ms or s), such as 5ms",
                    request->min_duration);
    if (!trace_has_durations(trace) || !(trace_is_graph(trace) || trace->symbols.has_spans))
        return FAIL(error, EINVAL, "%s has no durations; record it with function_graph and a real clock",
                    trace->name);
    return 0;
}

int narrowing_create(struct trace *trace, const struct narrowing_request *request,
                     struct narrowing **narrowing, struct error *error)
{
    struct narrowing *made = allocate_zeroed(1, sizeof *made);
    made->trace = trace;
    made->switch_id = symbols_builtin_id(&trace->symbols, BUILTIN_SWITCH);
    made->cpu = request->cpu ? *request->cpu : ALL_CPUS;
    int result = parse_times(made, request, error);
    if (result == 0 && request->functions && *request->functions) {
        made->functions = allocate_zeroed(trace->symbols.id_limit, sizeof *made->functions);
        result = match_functions(&trace->symbols, request->functions, made->functions, error);
    }
    if (result == 0 && request->event_count)
        result = event_choice_create(trace, request->events, request->event_count, &made->events, error);
    if (result == 0 && request->threads && *request->threads)
        result = match_threads(trace, request->threads, &made->threads, error);
    if (result < 0)
        narrowing_destroy(made);
    else
        *narrowing = made;
    return result;
}

void narrowing_destroy(struct narrowing *narrowing)
{
    for (size_t i = 0; i < narrowing->states.capacity; i++) {
        free(narrowing->states.items[i].held.items);
        free(narrowing->states.items[i].events.held.items);
    }
    if (narrowing->events)
        event_choice_destroy(narrowing->events);
    free(narrowing->time_remark);
    free(narrowing->states.items);
    free(narrowing->functions);
    id_map_deinit(&narrowing->threads);
    free(narrowing);
}
