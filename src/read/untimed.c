/*
 * A *stretch* is a thread's untimed records between two true timestamps. They cut its time into *segments*,
 * each of which is self time of one call:
 *
 *     t0 | serve | parse | next | parse | serve | t1       serve is timed; parse and next are not
 *
 * The timed sample says how long a segment of each untimed function usually is. What those leave of t1 - t0
 * goes to the segments that nothing is known about: those of a timed call, or of a function with no sample
 * yet. If there are none, or nothing is left, the known segments are scaled to fit. So the estimates nest,
 * and add up to every measured duration.
 *
 * One call that was preempted must not make all the others seem slow. So the part of a sample that is far
 * above the usual is kept apart, as a stall. If the function's stalls recur, it is *owed* as much for
 * each untimed call that the sample stands for. That is paid only from stretches that have room for a stall.
 */
#include "read/untimed.h"

#include "read/call_stack.h"

/* The runtime ends a stretch long before this. A damaged file might not. */
#define STRETCH_MAX_RECORDS 4096
/* The usual length follows about this many of the latest samples. */
#define SAMPLES_REMEMBERED 64
/* A sample counts towards the usual length with at most this many times that length. */
#define STALL_FACTOR 8

static struct timed_sample *sample_of(struct calls *calls, uint32_t function)
{
    return ARRAY_AT(calls->samples, function < calls->trace->symbols.id_limit ? function : 0);
}

void untimed_learn(struct calls *calls, struct thread_state *thread, const struct event *event,
                   const struct open_call *call)
{
    struct open_call *parent = innermost(thread);
    uint64_t duration = excess_over(event->duration, event->suspended);
    if (parent) {
        parent->callee_time += duration;
        parent->callees++;
    }
    struct timed_sample *sample = sample_of(calls, event->function);
    if (event->flags & EVENT_UNTIMED) {
        sample->untimed_calls++;
        return;
    }
    if ((event->flags & ~EVENT_HAS_VALUES) ||
        (call && (call->seen_until || call->entry.time < calls->learning_since)))
        return;
    /* Half of each of its two reads of the clock lies within a timed call, and an untimed one has neither. */
    double self = (double)excess_over(duration, (call ? call->callee_time : 0) + calls->trace->clock_cost);
    double segments = call ? (double)call->callees + 1 : 1;
    double most = STALL_FACTOR * segments * (sample->segment + (double)calls->trace->clock_cost + 1);
    if (sample->count && self > most) {
        if (sample->stall > (self - most) / STALL_FACTOR)
            sample->owed += (self - most) * (double)sample->untimed_calls;
        sample->stall = self - most;
        self = most;
    }
    sample->untimed_calls = 0;
    sample->count += sample->count < SAMPLES_REMEMBERED;
    sample->self += (self - sample->self) / sample->count;
    sample->segments += (segments - sample->segments) / sample->count;
    sample->segment = sample->self / sample->segments;
}

/* The call that is innermost once the `ended` innermost have ended, if that is known to be untimed. */
static const struct open_call *untimed_call_under(const struct call_stack *stack, size_t ended)
{
    const struct open_call *call =
        ended < stack->open.count ? &stack->open.items[stack->open.count - 1 - ended] : NULL;
    return call && call->is_untimed && call->entry.depth + 1 + ended == stack->depth ? call : NULL;
}

static uint32_t owner_under(const struct call_stack *stack, size_t ended)
{
    const struct open_call *call = untimed_call_under(stack, ended);
    return call ? call->entry.function : 0;
}

static void add_segment(struct stretch *stretch, struct segment segment)
{
    ARRAY_PUSH(stretch->segments, segment);
}

bool untimed_hold(struct calls *calls, struct thread_state *thread, const struct stream *stream)
{
    const struct raw_record *head = &stream->head;
    struct stretch *stretch = &thread->stretch;
    bool is_entry = head->type == RAW_ENTRY && head->is_untimed;
    bool is_exit =
        head->type == RAW_EXIT && (stretch->innermost || untimed_call_under(&thread->stack, stretch->ended));
    if ((!is_entry && !is_exit) || (stream->sync.flags & SYNC_BY_TID)) {
        /* A collector's event says nothing of how far the thread had come. */
        if (stretch->segments.count && !(head->type == RAW_EVENT && (stream->sync.flags & SYNC_BY_TID)))
            untimed_release(calls, thread, head->time, STRETCH_ENDS_THEN);
        return false;
    }
    if (stretch->segments.count == STRETCH_MAX_RECORDS)
        untimed_release(calls, thread, head->time, STRETCH_ENDS_THEN);
    if (!stretch->segments.count) {
        stretch->stamp = head->time;
        stretch->costs = thread->costs;
        stretch->cpu = thread->cpu;
        stretch->context = thread->context;
        add_segment(stretch, (struct segment){.owner = owner_under(&thread->stack, 0)});
    }
    if (is_entry) {
        add_segment(stretch, (struct segment){head->function, stretch->innermost, .is_entry = true});
        stretch->innermost = (uint32_t)stretch->segments.count - 1;
    } else if (stretch->innermost) {
        const struct segment *entry = &stretch->segments.items[stretch->innermost];
        stretch->innermost = entry->outer;
        add_segment(stretch, (struct segment){.owner = entry[-1].owner});
    } else {
        add_segment(stretch, (struct segment){.owner = owner_under(&thread->stack, ++stretch->ended)});
    }
    return true;
}

void untimed_hold_pause(struct thread_state *thread, const struct event *pause)
{
    ARRAY_PUSH(thread->stretch.pauses, *pause);
}

/* Gives the known segments as much of `spare` as their functions are owed. Returns how much that was. */
static double pay_stalls(struct calls *calls, struct stretch *stretch, double spare)
{
    double left = spare;
    for (size_t i = 0; i < stretch->segments.count; i++) {
        struct segment *segment = &stretch->segments.items[i];
        struct timed_sample *sample = segment->is_known ? &calls->samples.items[segment->owner] : NULL;
        if (!sample || sample->owed <= 0 || left < sample->stall / 2)
            continue;
        double paid = left < sample->owed ? left : sample->owed;
        paid = paid < 2 * sample->stall ? paid : 2 * sample->stall;
        segment->length += paid;
        sample->owed -= paid;
        left -= paid;
    }
    return spare - left;
}

static void share_time(struct calls *calls, struct stretch *stretch, double time, enum stretch_ending ending)
{
    struct segment *first = stretch->segments.items;
    struct segment *end = first + stretch->segments.count;
    double known = 0;
    double unknown = 0;
    for (struct segment *segment = first; segment < end; segment++) {
        segment->is_known = segment->owner && segment->owner < calls->samples.capacity &&
                            calls->samples.items[segment->owner].count;
        /* A trifle more keeps the sum from being zero. */
        segment->length = segment->is_known ? calls->samples.items[segment->owner].segment + 0.01 : 0;
        known += segment->length;
        unknown += !segment->is_known;
    }
    if (ending == STRETCH_ENDS_BY_THEN && known < time)
        return;
    if (known < time)
        known += pay_stalls(calls, stretch, time - known);
    double scale = known > time || !unknown ? time / known : 1;
    double share = known < time && unknown ? (time - known) / unknown : 0;
    for (struct segment *segment = first; segment < end; segment++)
        segment->length = segment->is_known ? segment->length * scale : share;
}

/* Emits the held pauses from `*next` on that are mostly over at `time`. */
static void emit_pauses(struct calls *calls, struct thread_state *thread, size_t *next, uint64_t time)
{
    for (; *next < thread->stretch.pauses.count; ++*next) {
        struct event pause = thread->stretch.pauses.items[*next];
        if (pause.time + pause.duration / 2 > time)
            return;
        pause.depth = thread->stack.depth;
        emit(calls, thread, pause.time, &pause);
    }
}

/* Passes the segment's time, and returns when it ends. */
static uint64_t pass_segment(struct calls *calls, struct thread_state *thread, const struct segment *segment,
                             size_t *next_pause)
{
    emit_pauses(calls, thread, next_pause, segment->end);
    pass_time(calls, thread, segment->end);
    return segment->end;
}

static void emit_records(struct calls *calls, struct thread_state *thread)
{
    const struct stretch *stretch = &thread->stretch;
    const struct segment *last = &stretch->segments.items[stretch->segments.count - 1];
    size_t next_pause = 0;
    for (const struct segment *segment = stretch->segments.items; segment < last; segment++) {
        uint64_t time = pass_segment(calls, thread, segment, &next_pause);
        const struct segment *next = segment + 1;
        if (!next->is_entry) {
            if (innermost(thread))
                close_last(calls, thread, time, END_SEEN);
            continue;
        }
        struct event event = {.depth = thread->stack.depth, .function = next->owner, .time = time};
        note_untimed_entry(thread, &event);
        if (next < last && !next[1].is_entry && !stretch->pauses.count) {
            segment++;
            emit_leaf(calls, thread, &event, next->end, 0);
        } else {
            emit_entry(calls, thread, &event, (struct open_call){.late_by = time - stretch->stamp});
        }
    }
    emit_pauses(calls, thread, &next_pause, UINT64_MAX);
}

void untimed_release(struct calls *calls, struct thread_state *thread, uint64_t end,
                     enum stretch_ending ending)
{
    struct stretch *stretch = &thread->stretch;
    if (!stretch->segments.count)
        return;
    uint64_t start = max_u64(thread->stack.last_time, stretch->stamp);
    uint64_t time = min_u64(excess_over(end, start), INT64_MAX / 2);
    share_time(calls, stretch, (double)time, ending);
    double passed = 0;
    for (size_t i = 0; i < stretch->segments.count; i++) {
        passed += stretch->segments.items[i].length;
        stretch->segments.items[i].end = start + min_u64((uint64_t)(passed + 0.5), time);
    }

    uint16_t flags = thread->flags;
    uint16_t cpu = thread->cpu;
    uint16_t context = thread->context;
    uint64_t found_at = calls->found_at;
    const struct call_cost *costs = thread->costs;
    thread->costs = stretch->costs;
    thread->cpu = stretch->cpu;
    thread->context = stretch->context;
    calls->found_at = end;
    calls->reasons |= REASON_UNTIMED;
    if (start < calls->from && end >= calls->from)
        thread->flags |= EVENT_NEAR_CUT;
    emit_records(calls, thread);
    thread->flags = flags;
    thread->costs = costs;
    thread->cpu = cpu;
    thread->context = context;
    calls->found_at = found_at;
    stretch->segments.count = stretch->pauses.count = stretch->innermost = stretch->ended = 0;
}
