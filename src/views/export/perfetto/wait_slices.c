#include "views/export/perfetto/wait_slices.h"

#include "views/export/export.h"

void wait_slices_init(struct wait_slices *slices, struct trace *trace, struct perfetto_writer *writer,
                      uint64_t from)
{
    *slices = (struct wait_slices){trace, writer, waits_create(trace), from,
                                   .wake_id = symbols_builtin_id(&trace->symbols, BUILTIN_WAKE)};
    waits_start_at(slices->waits, from);
}

void wait_slices_deinit(struct wait_slices *slices)
{
    waits_destroy(slices->waits);
    id_map_deinit(&slices->wakers);
}

struct wait_step {
    unsigned type;
    uint64_t track;
    uint64_t ticks;
    const char *name;
    unsigned flow_field; /* or 0 */
    uint64_t flow;
};

static void add_step(const struct wait_slices *slices, struct packet_sequence *sequence,
                     struct wait_step step)
{
    char *at;
    char *packet = begin_timed_packet(slices->writer, sequence, export_ns(slices->trace, step.ticks), &at);
    char *slice = proto_begin(at, PACKET_EVENT);
    at = proto_number(proto_number(slice, SLICE_TYPE, step.type), SLICE_TRACK, step.track);
    if (step.name)
        at = proto_text(proto_text(at, SLICE_NAME, span_of(step.name)), SLICE_CATEGORY,
                        span_of(step.flow_field ? "wakeup" : "waiting"));
    if (step.flow_field)
        at = proto_fixed(at, step.flow_field, step.flow);
    slices->writer->output->end = proto_end(packet, proto_end(slice, at));
}

/* A flow ends where its slice begins, and a wait begins before its wake. So the flow joins two instants. */
static void add_arrow_from(const struct wait_slices *slices, struct packet_sequence *sequence, uint32_t task,
                           struct wait_step from, uint64_t end)
{
    const struct id_map_cell *waker = task ? id_map_find(&slices->wakers, task) : NULL;
    if (!waker)
        return;
    from.track = perfetto_track_of_sequence(waker->value);
    add_step(slices, sequence, from);
    add_step(slices, sequence,
             (struct wait_step){TYPE_INSTANT, perfetto_track_of_sequence(sequence->id), end, "woken",
                                SLICE_LAST_OF_FLOW, from.flow});
}

bool wait_slices_take(struct wait_slices *slices, struct packet_sequence *sequence, const struct event *event,
                      uint64_t *flows)
{
    if (event->kind == EVENT_RECORD && event->function == slices->wake_id && event->task->id) {
        if (!id_map_find(&slices->wakers, event->task->id))
            id_map_add(&slices->wakers, event->task->id, 0);
        id_map_find(&slices->wakers, event->task->id)->value = sequence->id;
    }
    union wait_details details;
    if (waits_take(slices->waits, event, &details) != NEWS_WAIT)
        return false;
    const struct wait *wait = &details.wait;
    uint64_t track = perfetto_track(slices->writer, sequence, ON_WAITS);
    add_step(slices, sequence,
             (struct wait_step){TYPE_BEGIN, track, max_u64(wait->begin, slices->from), .name = wait->call});
    add_step(slices, sequence, (struct wait_step){TYPE_END, track, .ticks = wait->end});
    if (wait->woken_at)
        add_arrow_from(slices, sequence, wait->waker,
                       (struct wait_step){TYPE_INSTANT, 0, wait->woken_at, "wakes", SLICE_FLOW, ++*flows},
                       wait->end);
    if (wait->held_until && wait->holder != wait->waker)
        add_arrow_from(slices, sequence, wait->holder,
                       (struct wait_step){TYPE_INSTANT, 0, wait->held_until, "unlocks", SLICE_FLOW, ++*flows},
                       wait->end);
    return true;
}
