#include "analysis/long_calls.h"

#include "read/calls.h"

struct completing_sink {
    struct sink sink;
    struct sink *next;
    struct long_calls *calls;
};

static struct long_call call_of(const struct event *event)
{
    return (struct long_call){event_end(event) - event->duration,
                              event->task->id,
                              event->function,
                              event->depth,
                              event->self_reasons,
                              event->duration >= LONG_CALL_TICKS,
                              event->self,
                              event->overhead,
                              event->self_overhead};
}

static bool ends_call(const struct event *event)
{
    return event->kind == EVENT_EXIT || event->kind == EVENT_CALL;
}

static void give_up(struct long_calls *calls)
{
    free(calls->calls.items);
    *calls = (struct long_calls){.is_incomplete = true};
}

void long_calls_take(struct long_calls *calls, const struct event *event, size_t most)
{
    if (!ends_call(event) || calls->is_incomplete)
        return;
    if (thread_of(event)->stack.gaps || calls->calls.count >= most)
        give_up(calls);
    else if (event->duration >= LONG_CALL_TICKS || (event->flags & EVENT_AT_CHECKPOINT))
        ARRAY_PUSH(calls->calls, call_of(event));
}

/* A narrowing shifts depths, so calls are looked up without them. */
static int compare_keys(const struct long_call *first, const struct long_call *second)
{
    if (first->start != second->start)
        return first->start < second->start ? -1 : 1;
    if (first->thread != second->thread)
        return first->thread < second->thread ? -1 : 1;
    return (first->function > second->function) - (first->function < second->function);
}

/* Calls with equal keys lie within each other, and come in the order of their exits. */
static int compare_calls(const void *a, const void *b)
{
    const struct long_call *first = a;
    const struct long_call *second = b;
    int order = compare_keys(first, second);
    return order ? order : (first->depth < second->depth) - (first->depth > second->depth);
}

void long_calls_finish(struct long_calls *calls, size_t most)
{
    if (calls->is_incomplete || calls->calls.count > most) {
        give_up(calls);
        return;
    }
    struct long_call *items = calls->calls.items;
    if (calls->calls.count)
        qsort(items, calls->calls.count, sizeof *items, compare_calls);
    size_t count = 0;
    for (size_t i = 0; i < calls->calls.count;) {
        struct long_call whole = items[i];
        for (i++; i < calls->calls.count && compare_calls(&whole, &items[i]) == 0; i++) {
            whole.is_long |= items[i].is_long;
            whole.self_reasons |= items[i].self_reasons;
            whole.self += items[i].self;
            whole.overhead += items[i].overhead;
            whole.self_overhead += items[i].self_overhead;
        }
        items[count] = whole;
        count += whole.is_long;
    }
    calls->calls.count = count;
}

/* Returns NULL if there is none. Each call is found once. */
static const struct long_call *find(struct long_calls *calls, const struct event *event)
{
    struct long_call key = call_of(event);
    size_t first = 0;
    for (size_t end = calls->calls.count; first < end;) {
        size_t middle = first + (end - first) / 2;
        int order = compare_keys(&calls->calls.items[middle], &key);
        if (order < 0 || (order == 0 && !calls->calls.items[middle].is_long))
            first = middle + 1;
        else
            end = middle;
    }
    if (first == calls->calls.count || compare_keys(&calls->calls.items[first], &key) != 0)
        return NULL;
    calls->calls.items[first].is_long = false;
    return &calls->calls.items[first];
}

static void complete(struct sink *sink, const struct event *event)
{
    struct completing_sink *completion = (struct completing_sink *)sink;
    const struct long_call *call = ends_call(event) ? find(completion->calls, event) : NULL;
    struct event whole = *event;
    if (call) {
        whole.self = call->self;
        whole.self_reasons = call->self_reasons;
    }
    if (call && sink->adds_up_time) {
        whole.overhead = call->overhead;
        whole.self_overhead = call->self_overhead;
    }
    completion->next->take(completion->next, &whole);
    sink->done = completion->next->done;
}

unsigned long_calls_replay(struct long_calls *calls, struct narrowing *narrowing, struct sink *sink,
                           progress_callback *progress)
{
    struct completing_sink completion = {{.take = complete,
                                          .adds_up_time = sink->adds_up_time,
                                          .estimates_times = sink->estimates_times,
                                          .ignores_self = true},
                                         sink,
                                         calls};
    return narrowing_replay(narrowing, &completion.sink, progress);
}
