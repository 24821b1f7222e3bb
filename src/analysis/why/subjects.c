/*
 * A call is in the sample if its hash is low enough, and the bar halves whenever the sample is full. So the
 * sample is the same however the trace was divided among CPUs.
 */
#include "analysis/why/subjects.h"

#include "read/index/intervals.h"
#include "read/markers.h"
#include "read/plain_calls.h"

#include <string.h>

#define MOST_SAMPLED 100000
#define MOST_WORST ((size_t)10000)
#define NOTABLE_OVERHEAD_DIVISOR 20

struct subject_pass {
    struct sink sink;
    struct trace *trace;
    const bool *chosen;
    uint64_t from;
    bool keeps_overhead;
    bool has_probes;
    struct subjects found;
    uint64_t cutoff; /* a call must be this long to be among the worst */
    uint64_t total;
    uint64_t overhead;
    struct call_fields fields;
    ARRAY(uint64_t) last_span_ends; /* by task index */
};

static void keep_first(struct subject_calls *calls, size_t count)
{
    while (calls->all.count > count)
        kept_fields_destroy(calls->all.items[--calls->all.count].fields);
}

static int compare_times(const void *a, const void *b)
{
    const struct subject_call *first = a;
    const struct subject_call *second = b;
    if (first->start != second->start)
        return first->start < second->start ? -1 : 1;
    return (first->hash > second->hash) - (first->hash < second->hash);
}

static int compare_longest_first(const void *a, const void *b)
{
    const struct subject_call *first = a;
    const struct subject_call *second = b;
    if (first->duration != second->duration)
        return first->duration > second->duration ? -1 : 1;
    return compare_times(a, b);
}

static void sort(struct subject_calls *calls, int (*compare)(const void *, const void *))
{
    if (calls->all.count)
        qsort(calls->all.items, calls->all.count, sizeof *calls->all.items, compare);
}

static bool is_sampled(const struct subjects *subjects, uint64_t hash)
{
    return hash <= UINT64_MAX >> subjects->halvings;
}

static void thin_sample(struct subjects *subjects)
{
    for (;; subjects->halvings++) {
        size_t kept = 0;
        for (size_t i = 0; i < subjects->sample.all.count; i++) {
            struct subject_call *call = &subjects->sample.all.items[i];
            if (is_sampled(subjects, call->hash))
                subjects->sample.all.items[kept++] = *call;
            else
                kept_fields_destroy(call->fields);
        }
        if ((subjects->sample.all.count = kept) <= MOST_SAMPLED)
            return;
    }
}

/* `event` has the call's values, and may be NULL. */
static void keep(struct subject_pass *pass, struct subject_calls *calls, struct subject_call call,
                 const struct task *task, const struct event *event)
{
    call.task = *task;
    call.first_tid = event ? first_thread_of(pass->trace, event) : task->tid;
    call.fields = event ? call_fields_keep(&pass->fields, event) : NULL;
    ARRAY_PUSH(calls->all, call);
}

/* The call is built only if it is kept, since a subject may have a hundred million. */
ALWAYS_INLINE void add_call(struct subject_pass *pass, const struct event *whole, uint64_t served_from,
                            const struct event *event)
{
    struct subjects *found = &pass->found;
    uint64_t overhead = pass->keeps_overhead ? 0 : min_u64(whole->overhead, whole->duration);
    uint64_t duration = whole->duration - overhead;
    uint64_t hash = hash_mix(hash_mix(whole->time) + whole->task->tid + (whole->duration << 32));
    histogram_add(&found->durations, duration, 1);
    pass->total += duration;
    pass->overhead += overhead;
    if (LIKELY(duration < pass->cutoff && !is_sampled(found, hash)))
        return;
    struct subject_call call = {whole->time,
                                served_from,
                                whole->time + whole->duration,
                                duration,
                                hash,
                                whole->function,
                                .is_span = event && event->kind == EVENT_RECORD};
    if (is_sampled(found, hash))
        keep(pass, &found->sample, call, whole->task, event);
    if (found->sample.all.count > MOST_SAMPLED)
        thin_sample(found);
    if (duration >= pass->cutoff)
        keep(pass, &found->worst, call, whole->task, event);
    if (found->worst.all.count == 2 * MOST_WORST) {
        sort(&found->worst, compare_longest_first);
        keep_first(&found->worst, MOST_WORST);
        pass->cutoff = found->worst.all.items[MOST_WORST - 1].duration + 1;
    }
}

static bool is_chosen(const struct subject_pass *pass, uint32_t function)
{
    return function < pass->trace->symbols.id_limit && pass->chosen[function];
}

/*
 * A span that another thread began is served from the entry of the outermost call that its own thread has
 * entered since then, and since it ended its last span.
 */
static uint64_t start_of_service(struct subject_pass *pass, const struct event *span,
                                 const struct event *event)
{
    uint64_t *last_end = ARRAY_AT(pass->last_span_ends, event->task->index);
    uint64_t free_from = max_u64(span->time, *last_end);
    uint64_t served_from = *last_end = span->time + span->duration;
    if (first_thread_of(pass->trace, event) == event->task->tid)
        return span->time;
    const struct call_stack *stack = &thread_of(event)->stack;
    for (size_t i = stack->open.count; i-- && stack->open.items[i].entry.time > free_from;)
        served_from = min_u64(served_from, stack->open.items[i].entry.time);
    return served_from;
}

static void take(struct sink *sink, const struct event *event)
{
    struct subject_pass *pass = (struct subject_pass *)sink;
    struct marker_payload marker;
    struct event whole = *event;
    if (pass->has_probes && !(event->flags & EVENT_AT_CHECKPOINT))
        call_fields_take(&pass->fields, event);
    bool is_span = event->kind == EVENT_RECORD && marker_of(pass->trace, event, &marker) &&
                   marker_span(&marker, event, pass->from, &whole);
    if ((whole.kind != EVENT_EXIT && whole.kind != EVENT_CALL) || (whole.flags & EVENT_AT_CHECKPOINT) ||
        !is_chosen(pass, whole.function))
        return;
    whole.time = excess_over(event_end(&whole), whole.duration);
    pass->found.reasons |= whole.reasons & (whole.flags & EVENT_UNTIMED ? ~0U : ~(unsigned)REASON_UNTIMED);
    if (whole.flags & (EVENT_INEXACT | EVENT_UNTIMED | EVENT_NOT_A_CALL))
        pass->found.untimed += !(whole.flags & EVENT_NOT_A_CALL);
    else if (whole.time >= pass->from)
        add_call(pass, &whole, is_span ? start_of_service(pass, &whole, event) : whole.time, event);
}

static void take_plain(struct sink *sink, const struct thread_state *thread, const struct plain_call *calls,
                       size_t count)
{
    struct subject_pass *pass = (struct subject_pass *)sink;
    for (const struct plain_call *call = calls; call < calls + count; call++)
        if (is_chosen(pass, call->function))
            add_call(pass,
                     &(struct event){.function = call->function,
                                     .task = &thread->task,
                                     .time = call->start,
                                     .duration = call->duration,
                                     .overhead = call->overhead},
                     call->start, NULL);
}

static void end_interval(struct sink *sink, size_t interval)
{
    (void)interval;
    struct subject_pass *pass = (struct subject_pass *)sink;
    call_fields_deinit(&pass->fields);
    pass->fields = (struct call_fields){.symbols = &pass->trace->symbols};
    free(pass->last_span_ends.items);
    memset(&pass->last_span_ends, 0, sizeof pass->last_span_ends);
}

static void move_calls(struct subject_calls *to, struct subject_calls *from)
{
    ARRAY_APPEND(to->all, from->all.items, from->all.count);
    from->all.count = 0;
}

static void add_share(struct subject_pass *whole, struct subject_pass *share)
{
    histogram_merge(&whole->found.durations, &share->found.durations);
    move_calls(&whole->found.sample, &share->found.sample);
    move_calls(&whole->found.worst, &share->found.worst);
    whole->found.halvings = (unsigned)max_u64(whole->found.halvings, share->found.halvings);
    thin_sample(&whole->found);
    whole->found.untimed += share->found.untimed;
    whole->found.reasons |= share->found.reasons;
    whole->total += share->total;
    whole->overhead += share->overhead;
}

/* Returns whether the intervals have added up. If not, `whole` is as it was. */
static bool replay_on_all_cpus(struct subject_pass *whole, unsigned *reasons, progress_callback *progress)
{
    struct intervals intervals = {0};
    intervals_init(&intervals, whole->trace, progress);
    struct interval_work work = {.workers = intervals_workers(&intervals, whole->trace),
                                 .end_interval = end_interval,
                                 .progress = progress};
    AUTO_FREE struct sink **sinks = work.sinks = allocate_zeroed(work.workers, sizeof *sinks);
    AUTO_FREE struct subject_pass *shares = allocate_zeroed(work.workers, sizeof *shares);
    for (unsigned i = 0; i < work.workers; i++) {
        shares[i] = *whole;
        sinks[i] = &shares[i].sink;
    }
    bool adds_up = intervals_replay(&intervals, whole->trace, &work);
    for (unsigned i = 0; i < work.workers; i++) {
        if (adds_up)
            add_share(whole, &shares[i]);
        end_interval(sinks[i], 0);
        subjects_deinit(&shares[i].found);
    }
    free(intervals.starts.items);
    *reasons = work.reasons;
    return adds_up;
}

void subjects_init(struct subjects *subjects, struct trace *trace, struct narrowing *narrowing,
                   const bool *chosen, bool keeps_overhead, progress_callback *progress)
{
    struct subject_pass pass = {
        .sink = {.take = take, .take_plain = take_plain, .wants_values_of = chosen, .adds_up_time = true},
        .trace = trace,
        .chosen = chosen,
        .from = narrowing_range(narrowing).from,
        .keeps_overhead = keeps_overhead,
        .has_probes = symbols_have_probes(&trace->symbols),
        .fields.symbols = &trace->symbols};
    unsigned reasons;
    if (!narrowing_keeps_all(narrowing) || !index_serves(trace) || trace->shown_from.count ||
        !replay_on_all_cpus(&pass, &reasons, progress))
        reasons = narrowing_replay(narrowing, &pass.sink, progress);
    end_interval(&pass.sink, 0);
    *subjects = pass.found;
    subjects->has_notable_overhead = pass.overhead > pass.total / NOTABLE_OVERHEAD_DIVISOR;
    subjects->reasons |= reasons & ~(unsigned)(REASONS_OF_STEPS | REASON_UNTIMED);
    for (uint32_t function = 1; function < trace->symbols.id_limit; function++)
        if (chosen[function])
            subjects->reasons |= steps_coverage(&trace->symbols.steps, function).reasons;
    sort(&subjects->sample, compare_times);
    sort(&subjects->worst, compare_longest_first);
    keep_first(&subjects->worst, MOST_WORST);
}

void subjects_deinit(struct subjects *subjects)
{
    histogram_deinit(&subjects->durations);
    keep_first(&subjects->sample, 0);
    keep_first(&subjects->worst, 0);
    free(subjects->sample.all.items);
    free(subjects->worst.all.items);
}
