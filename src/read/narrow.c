#include "read/narrow.h"

#include "base/parse.h"
#include "base/text.h"
#include "read/calls.h"
#include "read/markers.h"
#include "read/matching.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/*
 * An entry that is held back until its call has lasted long enough. By then its coroutine may have moved to
 * another thread and the first thread may have ended, so `event.task` is not used.
 */
struct held_entry {
    struct event event;
    uint32_t id;
    uint32_t tid;
};

struct narrowed_thread {
    bool has_begun;
    bool in_selected_call;
    uint32_t root_depth;
    ARRAY(struct held_entry) held; /* entries of calls that have not yet lasted long enough */
};

struct narrowing {
    struct sink sink;
    struct sink *next;
    struct trace *trace;
    struct time_range range;
    uint64_t min_duration_ns;
    uint32_t cpu;
    bool *functions;       /* by id; NULL for all */
    struct id_map threads; /* empty for all */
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

static void release_entry(const struct narrowing *narrowing, struct held_entry held,
                          const struct thread_state *now)
{
    struct thread_state then = *now;
    then.task.id = held.id;
    then.task.tid = held.tid;
    held.event.task = &then.task;
    narrowing->next->take(narrowing->next, &held.event);
}

static void release_entries(const struct narrowing *narrowing, struct narrowed_thread *state,
                            const struct event *event)
{
    for (size_t i = 0; i < state->held.count; i++)
        release_entry(narrowing, state->held.items[i], thread_of(event));
    state->held.count = 0;
}

/* If a call is long enough, so are all of its callers, and their held entries are passed on first. */
static bool pass_duration(struct narrowing *narrowing, struct narrowed_thread *state, struct event *event)
{
    if (event->kind > EVENT_CALL)
        return false;
    if (event->kind == EVENT_ENTRY) {
        ARRAY_PUSH(state->held, (struct held_entry){*event, event->task->id, event->task->tid});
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
    if (timeline_duration(&narrowing->trace->timeline, event->duration) < narrowing->min_duration_ns)
        return false;
    release_entries(narrowing, state, event);
    return true;
}

/* A span or a counter belongs to no call, so it is selected by its own name and duration. */
static bool pass_marker(const struct narrowing *narrowing, const struct marker_payload *marker)
{
    uint64_t ticks = marker_is_counter(marker) ? 0 : marker->duration;
    return (!narrowing->functions || is_selected_function(narrowing, marker->name)) &&
           timeline_duration(&narrowing->trace->timeline, ticks) >= narrowing->min_duration_ns;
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
        state->held.count = 0;
        return true;
    }
    if (narrowing->functions && !state->has_begun)
        begin_thread(narrowing, state, thread_of(event));
    struct marker_payload marker;
    if (UNLIKELY(event->kind == EVENT_RECORD) && marker_of(&narrowing->trace->symbols, event, &marker))
        return pass_marker(narrowing, &marker);
    if (event_is_pause(event))
        return pass_pause(narrowing, state, event);
    return (!narrowing->functions || pass_function(narrowing, state, event)) &&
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

unsigned narrowing_replay(struct narrowing *narrowing, struct sink *sink, progress_callback *progress)
{
    narrowing->sink = (struct sink){.take = take,
                                    .adds_up_time = sink->adds_up_time,
                                    .estimates_times = sink->estimates_times || narrowing->min_duration_ns};
    narrowing->next = sink;
    bool filters = narrowing->functions || narrowing->threads.count || narrowing->min_duration_ns ||
                   narrowing->cpu != ALL_CPUS || narrowing->trace->shown_from.count;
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
    return !narrowing->functions && !narrowing->threads.count && !narrowing->min_duration_ns &&
           narrowing->cpu == ALL_CPUS && !narrowing->range.from && narrowing->range.to == UINT64_MAX;
}

struct time_range narrowing_range(const struct narrowing *narrowing)
{
    return narrowing->range;
}

/* `is_end` asks for the last tick that prints as `text`, rather than the first. */
static int parse_time(struct trace *trace, const char *text, bool is_end, uint64_t *ticks,
                      struct error *error)
{
    uint64_t ns;
    if (trace_has_durations(trace) && parse_duration(text, &ns)) {
        uint64_t start = timeline_ns(&trace->timeline, replay_first_time(trace));
        *ticks = timeline_ticks(&trace->timeline, start + min_u64(ns, UINT64_MAX - start));
    } else if (trace_has_seconds(trace) && strchr(text, '.') && parse_scaled(text, NS_PER_S, &ns)) {
        *ticks = excess_over(timeline_ticks(&trace->timeline, ns + (is_end ? NS_PER_US : 0)), is_end);
    } else if (trace_has_seconds(trace) || !parse_u64(text, ticks)) {
        return FAIL(error, EINVAL, "'%s' is not a time: give a timestamp as report prints it%s", text,
                    trace_has_durations(trace) ? ", or a time since the start with its unit, such as 5ms"
                                               : "");
    }
    return 0;
}

static int parse_times(struct narrowing *narrowing, const struct narrowing_request *request,
                       struct error *error)
{
    struct trace *trace = narrowing->trace;
    if ((request->from && parse_time(trace, request->from, false, &narrowing->range.from, error) < 0) ||
        (request->to && parse_time(trace, request->to, true, &narrowing->range.to, error) < 0))
        return -EINVAL;
    if (request->from && request->to && narrowing->range.to < narrowing->range.from)
        return FAIL(error, EINVAL, "--from %s is later than --to %s; swap them", request->from, request->to);
    if (!request->min_duration)
        return 0;
    if (!parse_duration(request->min_duration, &narrowing->min_duration_ns))
        return FAIL(error, EINVAL, "'%s' is not a duration: give it a unit (ns, us, ms or s), such as 5ms",
                    request->min_duration);
    if (!trace_has_durations(trace) || !trace_is_graph(trace))
        return FAIL(error, EINVAL, "%s has no durations; record it with function_graph and a real clock",
                    trace->name);
    return 0;
}

int narrowing_create(struct trace *trace, const struct narrowing_request *request,
                     struct narrowing **narrowing, struct error *error)
{
    struct narrowing *made = allocate_zeroed(1, sizeof *made);
    made->trace = trace;
    made->range = ALL_TIME;
    made->cpu = request->cpu ? *request->cpu : ALL_CPUS;
    int result = parse_times(made, request, error);
    if (result == 0 && request->functions && *request->functions) {
        made->functions = allocate_zeroed(trace->symbols.id_limit, sizeof *made->functions);
        result = match_functions(&trace->symbols, request->functions, made->functions, error);
    }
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
    for (size_t i = 0; i < narrowing->states.capacity; i++)
        free(narrowing->states.items[i].held.items);
    free(narrowing->states.items);
    free(narrowing->functions);
    id_map_deinit(&narrowing->threads);
    free(narrowing);
}
