#include "analysis/why/queries.h"

#include "read/calls.h"
#include "read/index/index.h"

#include <math.h>

/* Recursion nests a subject's calls, and each event goes to all that are open. So that many are followed. */
#define MOST_NESTED 4
/* A thread is blamed for a preemption only if it had the CPU for this share of the time. */
#define LEAST_PREEMPTOR_SHARE 0.3
#define SEEK_RECORDS 50000
#define RECORDS_FOR_EACH_SEEK_RECORD 4000

struct open_query {
    const struct account_query *query;
    struct task task;
    uint32_t depth;
    struct ledger ledger;
};

struct open_queries {
    ARRAY(struct open_query *) all;
};

struct queried_thread {
    const struct account_query *next; /* its first query that has not begun */
    const struct account_query *end;
    struct open_queries open; /* those that are not calls */
    uint32_t preempted_on;    /* the CPU, plus 1; or 0 */
    struct blame preemptor;   /* the thread that has run there the longest since */
};

struct cpu_user {
    uint32_t task;
    uint64_t since;
};

struct query_pass {
    struct sink sink;
    struct ledger_context *context;
    account_callback *answer;
    void *answer_context;
    struct waits *waits;
    uint16_t switch_id;
    struct id_map places; /* from a task's id to an index into `threads` */
    ARRAY(struct queried_thread) threads;
    ARRAY(struct open_queries) calls; /* by task index */
    ARRAY(struct cpu_user) cpus;
};

static void close_query(struct query_pass *pass, struct open_queries *open, size_t index)
{
    struct open_query *closed = open->all.items[index];
    open->all.items[index] = open->all.items[--open->all.count];
    ledger_finish(&closed->ledger);
    pass->answer(pass->answer_context, closed->query, &closed->task, &closed->ledger.account);
    free(closed);
}

static void close_all(struct query_pass *pass, struct open_queries *open, bool are_cut)
{
    while (open->all.count) {
        open->all.items[0]->ledger.account.has_gap |= are_cut;
        close_query(pass, open, 0);
    }
}

static struct open_query *open_query(struct query_pass *pass, struct open_queries *open,
                                     const struct account_query *query, const struct event *event)
{
    struct open_query *opened = allocate_zeroed(1, sizeof *opened);
    *opened = (struct open_query){query, *event->task, .depth = event->depth};
    ledger_init(&opened->ledger, pass->context, query->range, query->root);
    ARRAY_PUSH(open->all, opened);
    return opened;
}

static void open_call(struct query_pass *pass, const struct account_query *query, const struct event *event)
{
    struct open_queries *open = ARRAY_AT(pass->calls, event->task->index);
    size_t alike = 0;
    for (size_t i = 0; i < open->all.count; i++)
        alike += open->all.items[i]->query->is_slow == query->is_slow;
    if (alike == MOST_NESTED)
        return;
    struct ledger *ledger = &open_query(pass, open, query, event)->ledger;
    ledger_begin_call(ledger, event);
    if (event->kind == EVENT_ENTRY)
        return;
    struct event exit = *event;
    exit.kind = EVENT_EXIT;
    exit.time = event_end(event);
    ledger_take_call(ledger, &exit);
    close_query(pass, open, open->all.count - 1);
}

/* Until when an event tells what its thread was doing. */
static uint64_t reach_of(const struct event *event)
{
    return event->kind == EVENT_CALL || event_is_pause(event) ? event->time + event->duration : event->time;
}

static void open_stretches(struct query_pass *pass, struct queried_thread *thread, const struct event *event)
{
    for (;
         thread->next < thread->end && !thread->next->function && thread->next->range.from < reach_of(event);
         thread->next++)
        ledger_adopt_stack(&open_query(pass, &thread->open, thread->next, event)->ledger, event);
}

static void open_calls(struct query_pass *pass, struct queried_thread *thread, const struct event *event)
{
    for (; thread->next < thread->end && thread->next->function && thread->next->range.from <= event->time;
         thread->next++) {
        if (thread->next->range.from < event->time)
            continue;
        if (thread->next->function == event->function)
            open_call(pass, thread->next++, event);
        return;
    }
}

static void take_call(struct query_pass *pass, struct queried_thread *thread, const struct event *event)
{
    struct open_queries *calls = ARRAY_AT(pass->calls, event->task->index);
    for (size_t i = calls->all.count; i--;) {
        struct open_query *open = calls->all.items[i];
        bool is_over = event->depth <= open->depth;
        open->ledger.account.has_gap |=
            is_over && (event->kind != EVENT_EXIT || (event->flags & EVENT_INEXACT));
        ledger_take_call(&open->ledger, event);
        if (is_over)
            close_query(pass, calls, i);
    }
    if (!thread)
        return;
    for (size_t i = thread->open.all.count; i--;) {
        struct ledger *ledger = &thread->open.all.items[i]->ledger;
        /* A new thread may name itself only within the stretch. */
        thread->open.all.items[i]->task = *event->task;
        if (ledger->stack != event->task->index)
            ledger_adopt_stack(ledger, event);
        ledger_take_call(ledger, event);
        if (reach_of(event) > ledger->range.to)
            close_query(pass, &thread->open, i);
    }
    if (event->kind != EVENT_EXIT)
        open_calls(pass, thread, event);
}

/* The thread that has had the CPU gives it up, or the one that it preempted gets it back. */
static void end_use_of_cpu(struct query_pass *pass, const struct event *event)
{
    struct cpu_user *user = ARRAY_AT(pass->cpus, event->cpu);
    for (size_t i = 0; user->task && i < pass->threads.count; i++) {
        struct blame *blame = &pass->threads.items[i].preemptor;
        if (pass->threads.items[i].preempted_on == event->cpu + 1U &&
            excess_over(event->time, user->since) > blame->range.to - blame->range.from)
            *blame = (struct blame){user->task, {user->since, event->time}};
    }
    user->task = 0;
}

static void take_switch(struct query_pass *pass, struct queried_thread *thread, const struct event *event)
{
    struct switch_record record = {0};
    record_copy(event->record, &record, sizeof record);
    if (event->cpu == CPU_UNKNOWN)
        return;
    end_use_of_cpu(pass, event);
    if (record.state == SCHED_UNKNOWN)
        pass->cpus.items[event->cpu] = (struct cpu_user){event->task->id, event->time};
    if (thread) {
        thread->preempted_on = record.state == STATE_PREEMPTED ? event->cpu + 1U : 0;
        thread->preemptor = (struct blame){0};
    }
}

/* If the thread has moved to another CPU, the one that preempted it may still be running. */
static struct blame preemptor_of(const struct query_pass *pass, const struct queried_thread *thread,
                                 const struct event *pause)
{
    /* While a coroutine is suspended, its thread runs the others. */
    if (pause->kind == EVENT_SWITCH)
        return (struct blame){pause->task->id, {excess_over(pause->time, pause->duration), pause->time}};
    if (!thread || !thread->preempted_on || !(pause->flags & EVENT_PREEMPTED))
        return (struct blame){0};
    struct blame blame = thread->preemptor;
    struct cpu_user user = pass->cpus.items[thread->preempted_on - 1];
    if (user.task && excess_over(reach_of(pause), user.since) > blame.range.to - blame.range.from)
        blame = (struct blame){user.task, {user.since, reach_of(pause)}};
    bool is_long =
        (double)(blame.range.to - blame.range.from) >= LEAST_PREEMPTOR_SHARE * (double)pause->duration;
    return is_long ? blame : (struct blame){0};
}

static void tell(struct open_queries *open, const struct event *event, enum wait_news news,
                 const union wait_details *details, struct blame preemptor)
{
    for (size_t i = 0; i < open->all.count; i++) {
        struct ledger *ledger = &open->all.items[i]->ledger;
        if (news == NEWS_WAIT)
            ledger_take_wait(ledger, &details->wait);
        else if (news == NEWS_FAULT)
            ledger_take_fault(ledger, event->time);
        else if (news == NEWS_USAGE && event->time <= ledger->range.to)
            ledger_take_usage(ledger, event->time, &details->usage);
        else if (event->kind == EVENT_OFF_CPU ||
                 (event->kind == EVENT_SWITCH && open->all.items[i]->query->function))
            ledger_take_pause(ledger, event, preemptor);
    }
}

static void take(struct sink *sink, const struct event *event)
{
    struct query_pass *pass = (struct query_pass *)sink;
    union wait_details details;
    enum wait_news news = NEWS_NONE;
    if (event->kind == EVENT_RECORD || event->kind == EVENT_LOST || event->kind == EVENT_THREAD_END)
        news = waits_take(pass->waits, event, &details);
    pass->context->has_waits |= news == NEWS_WAIT;
    pass->context->has_usage |= news == NEWS_USAGE;
    if (event->kind == EVENT_LOST)
        return;
    const struct id_map_cell *place = id_map_find(&pass->places, event->task->id);
    struct queried_thread *thread = place ? &pass->threads.items[place->value] : NULL;
    if (thread && event->kind != EVENT_THREAD_END)
        open_stretches(pass, thread, event);
    if (LIKELY(event->kind <= EVENT_CALL)) {
        take_call(pass, thread, event);
        return;
    }
    if (event->kind == EVENT_RECORD && event->function == pass->switch_id)
        take_switch(pass, thread, event);
    struct open_queries *calls = ARRAY_AT(pass->calls, event->task->index);
    struct blame preemptor = preemptor_of(pass, thread, event);
    tell(calls, event, news, &details, preemptor);
    if (thread)
        tell(&thread->open, event, news, &details, preemptor);
    if (event->kind == EVENT_THREAD_END)
        close_all(pass, calls, true);
}

static int compare_starts(const void *a, const void *b)
{
    const struct account_query *first = a;
    const struct account_query *second = b;
    if (first->range.from != second->range.from)
        return first->range.from < second->range.from ? -1 : 1;
    if (first->range.to != second->range.to)
        return first->range.to > second->range.to ? -1 : 1;
    return (first->number > second->number) - (first->number < second->number);
}

static int compare_threads(const void *a, const void *b)
{
    const struct account_query *first = a;
    const struct account_query *second = b;
    if (first->task != second->task)
        return first->task < second->task ? -1 : 1;
    return compare_starts(a, b);
}

static void answer_window(struct query_pass pass, struct account_query *queries, size_t count,
                          struct time_range window)
{
    qsort(queries, count, sizeof *queries, compare_threads);
    for (const struct account_query *query = queries; query < queries + count; query++) {
        if (query == queries || query[-1].task != query->task) {
            id_map_add(&pass.places, query->task, (uint32_t)pass.threads.count);
            ARRAY_PUSH(pass.threads, (struct queried_thread){.next = query});
        }
        pass.threads.items[pass.threads.count - 1].end = query + 1;
    }
    waits_start_at(pass.waits, excess_over(window.from, 1));
    replay(pass.context->trace, (struct time_range){excess_over(window.from, 1), window.to + 1}, &pass.sink,
           NULL);
    for (size_t i = 0; i < pass.calls.capacity; i++) {
        close_all(&pass, &pass.calls.items[i], true);
        free(pass.calls.items[i].all.items);
    }
    for (size_t i = 0; i < pass.threads.count; i++) {
        close_all(&pass, &pass.threads.items[i].open, false);
        free(pass.threads.items[i].open.all.items);
    }
    free(pass.calls.items);
    free(pass.threads.items);
    free(pass.cpus.items);
    id_map_deinit(&pass.places);
}

double trace_density(const struct trace *trace)
{
    const struct timeline *timeline = &trace->timeline;
    uint64_t ticks = timeline->points.count ? timeline->points.items[timeline->points.count - 1].ticks -
                                                  timeline->points.items[0].ticks
                                            : 0;
    return ticks ? (double)trace->records / (double)ticks : 0;
}

double trace_seek_records(const struct trace *trace)
{
    return index_serves(trace) ? SEEK_RECORDS + (double)trace->records / RECORDS_FOR_EACH_SEEK_RECORD
                               : INFINITY;
}

void queries_answer(struct ledger_context *context, struct account_query *queries, size_t count,
                    account_callback *answer, void *answer_context)
{
    struct query_pass pass = {.sink = {.take = take, .adds_up_time = true, .estimates_times = true},
                              .context = context,
                              .waits = waits_create(context->trace),
                              .answer = answer,
                              .answer_context = answer_context,
                              .switch_id = symbols_builtin_id(&context->trace->symbols, BUILTIN_SWITCH)};
    double density = trace_density(context->trace);
    double seek = trace_seek_records(context->trace);
    if (count)
        qsort(queries, count, sizeof *queries, compare_starts);
    for (size_t first = 0, end = 0; first < count; first = end) {
        struct time_range window = queries[first].range;
        for (; end < count && (double)excess_over(queries[end].range.from, window.to) * density <= seek;
             end++)
            window.to = max_u64(window.to, queries[end].range.to);
        answer_window(pass, queries + first, end - first, window);
    }
    waits_destroy(pass.waits);
}
