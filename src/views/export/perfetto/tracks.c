#include "views/export/perfetto/tracks.h"

#include "read/markers.h"

/* `owner` is a sequence's id, a pid or a marker's track, depending on the kind. */
static uint64_t uuid_of(enum track_kind kind, uint32_t owner)
{
    return (uint64_t)owner * TRACK_KINDS + kind;
}

static char *put_clock(char *at, unsigned id, uint64_t ns)
{
    char *clock = proto_begin(at, CLOCKS_CLOCK);
    at = proto_number(proto_number(clock, CLOCK_ID, id), CLOCK_TIME, ns);
    return proto_end(clock, id == SEQUENCE_CLOCK ? proto_number(at, CLOCK_IS_INCREMENTAL, true) : at);
}

/* Each sequence's clock starts from 0. Perfetto wants clock snapshots in order of time, and threads need not
 * first appear in that order. */
static void start_sequence(struct perfetto_writer *writer, struct packet_sequence *sequence)
{
    sequence->id = sequence->id ? sequence->id : ++writer->sequence_count;
    char *at;
    char *packet = begin_packet(writer, sequence, &at);
    char *defaults = proto_begin(proto_number(at, PACKET_FLAGS, STATE_CLEARED), PACKET_DEFAULTS);
    char *events = proto_begin(proto_number(defaults, DEFAULTS_CLOCK, SEQUENCE_CLOCK), DEFAULTS_EVENT);
    at = proto_end(defaults, proto_end(events, proto_number(events, EVENT_DEFAULTS_TRACK,
                                                            uuid_of(ON_THREAD, sequence->id))));
    char *clocks = proto_begin(at, PACKET_CLOCKS);
    writer->output->end =
        proto_end(packet, proto_end(clocks, put_clock(put_clock(clocks, BOOT_CLOCK, 0), SEQUENCE_CLOCK, 0)));
}

static void describe_track(const struct perfetto_writer *writer, struct packet_sequence *sequence,
                           enum track_kind kind)
{
    const struct task *task = &sequence->task;
    char *at;
    char *packet = begin_packet(writer, sequence, &at);
    char *track = proto_begin(at, PACKET_TRACK);
    at = proto_number(track, TRACK_UUID, uuid_of(kind, kind == ON_PROCESS ? task->pid : sequence->id));
    if (kind == ON_PROCESS) {
        char *process = proto_begin(at, TRACK_PROCESS);
        at = proto_end(process, proto_text(proto_number(process, PROCESS_PID, task->pid), PROCESS_NAME,
                                           span_of(task->name)));
    } else if (kind == ON_THREAD && task->tid && !task->coroutine) {
        char *thread = proto_begin(at, TRACK_THREAD);
        at = proto_number(proto_number(thread, THREAD_PID, task->pid), THREAD_TID, task->tid);
        at = proto_end(thread, proto_text(at, THREAD_NAME, span_of(task->name)));
    } else {
        const char *names[TRACK_KINDS] = {[ON_THREAD] = task->coroutine ? "coroutine" : task->name,
                                          [ON_QUALITY] = "quality",
                                          [ON_OFF_CPU] = "off CPU",
                                          [ON_WAITS] = "waits",
                                          [ON_LOSSES] = "lost records",
                                          [ON_HWLAT] = "hwlat: longest gap (us)"};
        at = proto_text(at, TRACK_NAME, span_of(names[kind]));
    }
    if (kind == ON_OFF_CPU || kind == ON_WAITS)
        at = proto_number(at, TRACK_PARENT, uuid_of(ON_THREAD, sequence->id));
    if (kind == ON_THREAD && task->coroutine)
        at = proto_number(at, TRACK_PARENT, uuid_of(ON_PROCESS, task->pid));
    if (kind == ON_HWLAT)
        at = proto_text(at, TRACK_COUNTER, span_of(""));
    writer->output->end = proto_end(packet, proto_end(track, at));
    sequence->tracks |= 1U << kind;
}

uint64_t perfetto_track(struct perfetto_writer *writer, struct packet_sequence *sequence,
                        enum track_kind kind)
{
    if (!sequence->id)
        start_sequence(writer, sequence);
    if (!(sequence->tracks >> kind & 1))
        describe_track(writer, sequence, kind);
    return uuid_of(kind, sequence->id);
}

uint64_t perfetto_track_of_sequence(uint32_t id)
{
    return uuid_of(ON_THREAD, id);
}

static void describe_process(struct perfetto_writer *writer, struct packet_sequence *sequence)
{
    sequence->tracks &= ~(1U << ON_PROCESS);
    perfetto_track(writer, sequence, ON_PROCESS);
    if (sequence->task.pid && !id_map_find(&writer->processes, sequence->task.pid))
        id_map_add(&writer->processes, sequence->task.pid, 0);
}

static void set_for_thread(struct id_map *map, uint32_t tid, uint32_t value)
{
    if (!id_map_find(map, tid))
        id_map_add(map, tid, value);
    id_map_find(map, tid)->value = value;
}

void perfetto_describe_thread(struct perfetto_writer *writer, struct packet_sequence *sequence,
                              const struct task *task)
{
    sequence->task = *task;
    sequence->task.pid = task->pid ? task->pid : task->tid;
    sequence->tracks &= ~(1U << ON_THREAD);
    if (task->coroutine && !id_map_find(&writer->processes, sequence->task.pid))
        describe_process(writer, sequence);
    perfetto_track(writer, sequence, ON_THREAD);
    if (task->tid && !task->coroutine)
        set_for_thread(&writer->threads, task->tid, sequence->id);
    if (task->tid && task->tid == sequence->task.pid && !task->coroutine)
        describe_process(writer, sequence);
}

/* Perfetto would take a second track with the same tid for a new thread. */
uint64_t perfetto_thread_track(struct perfetto_writer *writer, const struct task *task)
{
    if (!id_map_find(&writer->threads, task->tid)) {
        struct packet_sequence sequence = {0};
        perfetto_describe_thread(writer, &sequence, task);
        set_for_thread(&writer->awaited, task->tid, sequence.id);
    }
    return uuid_of(ON_THREAD, id_map_find(&writer->threads, task->tid)->value);
}

void perfetto_adopt_track(struct perfetto_writer *writer, struct packet_sequence *sequence,
                          const struct task *task)
{
    struct id_map_cell *awaited =
        task->tid && !task->coroutine ? id_map_find(&writer->awaited, task->tid) : NULL;
    if (!awaited || !awaited->value)
        return;
    sequence->id = awaited->value;
    awaited->value = 0;
    start_sequence(writer, sequence);
}

char *perfetto_put_name(const struct perfetto_writer *writer, char *at, unsigned field, uint32_t function)
{
    const struct label *label = symbols_label(writer->symbols, function);
    return proto_text(at, field, (struct span){label->text, label->name_length});
}

static void describe_marker_track(struct perfetto_writer *writer, const struct marker_payload *marker)
{
    if (marker->pid && !id_map_find(&writer->processes, marker->pid)) {
        writer->global.task.pid = marker->pid;
        describe_process(writer, &writer->global);
    }
    char *at;
    char *packet = begin_packet(writer, &writer->global, &at);
    char *track = proto_begin(at, PACKET_TRACK);
    at = proto_number(track, TRACK_UUID, uuid_of(ON_MARKERS, marker->track));
    at = perfetto_put_name(writer, at, TRACK_NAME, marker->track_name);
    if (marker->pid)
        at = proto_number(at, TRACK_PARENT, uuid_of(ON_PROCESS, marker->pid));
    if (marker_is_counter(marker))
        at = proto_text(at, TRACK_COUNTER, span_of(""));
    writer->output->end = proto_end(packet, proto_end(track, at));
    id_map_add(&writer->marker_tracks, marker->track, 0);
}

uint64_t perfetto_marker_track(struct perfetto_writer *writer, const struct marker_payload *marker)
{
    if (!id_map_find(&writer->marker_tracks, marker->track))
        describe_marker_track(writer, marker);
    return uuid_of(ON_MARKERS, marker->track);
}

void perfetto_end_sequence(struct packet_sequence *sequence)
{
    id_map_deinit(&sequence->names);
    *sequence = (struct packet_sequence){0};
}

void perfetto_writer_init(struct perfetto_writer *writer, struct symbols *symbols, struct output *output)
{
    *writer = (struct perfetto_writer){.symbols = symbols, .output = output};
    start_sequence(writer, &writer->global);
}

void perfetto_writer_deinit(struct perfetto_writer *writer)
{
    perfetto_end_sequence(&writer->global);
    id_map_deinit(&writer->processes);
    id_map_deinit(&writer->marker_tracks);
    id_map_deinit(&writer->threads);
    id_map_deinit(&writer->awaited);
}
