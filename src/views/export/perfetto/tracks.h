/*
 * The sequences and the tracks of a Perfetto trace. Each thread is a sequence of packets with its own default
 * track, its own interned names and an incremental clock, so that a call takes about 25 bytes. A track must
 * be described by a packet before it is used.
 */
#pragma once

#include "read/event.h"
#include "read/symbols.h"
#include "views/export/perfetto/protobuf.h"
#include "views/export/perfetto/schema.h"
#include "views/output.h"

enum track_kind {
    ON_THREAD = 1,
    ON_OFF_CPU,
    ON_PROCESS,
    ON_LOSSES,
    ON_HWLAT,
    ON_QUALITY,
    ON_MARKERS,
    ON_WAITS,
    TRACK_KINDS,
};

/* A zeroed struct is a sequence that has not started. */
struct packet_sequence {
    uint32_t id;         /* 0 before its first packet */
    uint32_t tracks;     /* a bit for each kind that has been described */
    uint64_t ns;         /* where its incremental clock stands */
    struct id_map names; /* from a function or an event, plus 1, to its interned id */
    struct task task;    /* as last described */
    bool is_vacant; /* its coroutine has ended, so the next coroutine of that process may reuse its track */
};

struct perfetto_writer {
    struct symbols *symbols;
    struct output *output;
    uint32_t sequence_count;
    struct packet_sequence global; /* for what belongs to no thread */
    /* The pids and the markers' tracks that have been described. */
    struct id_map processes;
    struct id_map marker_tracks;
    struct id_map threads; /* from a tid to the id of the sequence whose track is that thread's */
    struct id_map awaited; /* likewise, for a thread that has only been named as the start of a span */
};

void perfetto_writer_init(struct perfetto_writer *writer, struct symbols *symbols, struct output *output);
void perfetto_writer_deinit(struct perfetto_writer *writer);

/* Leaves it zeroed, ready for another thread. */
void perfetto_end_sequence(struct packet_sequence *sequence);

/* Describes the sequence's default track, or describes it again after the thread has been renamed. */
void perfetto_describe_thread(struct perfetto_writer *writer, struct packet_sequence *sequence,
                              const struct task *task);

/* Gives a new sequence the track that perfetto_thread_track() has made for its thread, if there is one. */
void perfetto_adopt_track(struct perfetto_writer *writer, struct packet_sequence *sequence,
                          const struct task *task);

/* Each returns a track's uuid, and describes the track if this is its first use. */
uint64_t perfetto_track(struct perfetto_writer *writer, struct packet_sequence *sequence,
                        enum track_kind kind);
uint64_t perfetto_marker_track(struct perfetto_writer *writer, const struct marker_payload *marker);
/* For a thread that may have no sequence yet, or none any more. Only the task's ids and name are used. */
uint64_t perfetto_thread_track(struct perfetto_writer *writer, const struct task *task);

/* The default track of a sequence that has started, and may have ended. */
uint64_t perfetto_track_of_sequence(uint32_t id);

/* Writes a function's name, without its module, as the given field. */
char *perfetto_put_name(const struct perfetto_writer *writer, char *at, unsigned field, uint32_t function);

/* Returns the packet's start, for proto_end(). `at` receives the place for its next field. */
ALWAYS_INLINE char *begin_packet(const struct perfetto_writer *writer, const struct packet_sequence *sequence,
                                 char **at)
{
    char *packet = proto_begin(output_line(writer->output), TRACE_PACKET);
    *at = proto_number(packet, PACKET_SEQUENCE, sequence->id);
    return packet;
}

/* The same, with a timestamp. A sequence's clock cannot go back, so an earlier time is written as an absolute
 * one. */
ALWAYS_INLINE char *begin_timed_packet(const struct perfetto_writer *writer, struct packet_sequence *sequence,
                                       uint64_t ns, char **at)
{
    char *packet = begin_packet(writer, sequence, at);
    if (LIKELY(ns >= sequence->ns)) {
        *at = proto_number(*at, PACKET_TIME, ns - sequence->ns);
        sequence->ns = ns;
    } else {
        *at = proto_number(proto_number(*at, PACKET_TIME, ns), PACKET_CLOCK, BOOT_CLOCK);
    }
    return packet;
}
