/* The .trail file: a header, then chunks. docs/file-format.md describes it. All numbers are little-endian. */
#pragma once

#include "ring/record.h"
#include "shm/call_level.h"
#include "shm/layout.h"

#define FILE_MAGIC "\211FTRAIL\n"
#define FILE_VERSION 2

struct file_header {
    char magic[8];
    uint32_t version;
    uint32_t unused;
};

enum chunk_type {
    CHUNK_INFO,    /* struct file_info, then the kernel release and the command, each NUL-terminated */
    CHUNK_CATALOG, /* catalog entries */
    CHUNK_CLOCK,   /* struct clock_point */
    CHUNK_RECORDS, /* columns, for one piece of one stream */
    CHUNK_STACK,   /* struct shadow_stack_head, then its frames: a thread that ended with calls open */
    CHUNK_END,     /* struct file_end */
    CHUNK_START, /* for each CPU, and then for the unknown one, the time before which records are not shown */
    CHUNK_REMARK,      /* a sentence for the header of a report, NUL-terminated */
    CHUNK_MAX_LATENCY, /* struct max_latency */
    CHUNK_HOST,        /* struct file_host */
    CHUNK_EPOCH,       /* struct file_epoch */
    CHUNK_CLOCK_COST, /* the ticks that a read of the clock takes, in 32 bits; only if calls may be untimed */
    CHUNK_CALIBRATION, /* struct file_calibration */
    CHUNK_COUNTS,      /* a struct file_count for each function that has been at LEVEL_COUNTED */
    CHUNK_CONTENTS,    /* see contents.h */
    CHUNK_IDENTITY,    /* struct file_identity, then a struct file_extent for some streams */
    CHUNK_RECORDING,   /* struct file_recording, then its command: one of the recordings in a merged file */
    CHUNK_HIST,        /* the table of a hist trigger; see event/hist/saved.h */
    CHUNK_TYPES,
};

#define CHUNK_MARK 0x4b4e4843
#define CHUNK_MAX_BYTES CATALOG_MAX_BYTES

/* The payload follows: one zstd frame, with its checksum. */
struct chunk_header {
    uint32_t mark;
    uint16_t type;
    uint16_t stream;
    uint32_t stored_bytes;
    uint32_t raw_bytes;
    uint64_t first_record; /* the stream's records before this chunk; a jump means that some were lost */
    uint32_t records;
    uint32_t check; /* of the members above */
};

static inline uint32_t chunk_header_check(const struct chunk_header *header)
{
    uint64_t hash = hash_bytes(HASH_SEED, header, offsetof(struct chunk_header, check));
    return (uint32_t)(hash ^ hash >> 32);
}

struct file_info {
    uint32_t tracer;
    uint32_t clock;
    uint16_t tick_source;
    uint16_t high_options; /* bits 32 to 47. Use info_options() */
    uint32_t low_options;
    uint32_t cpus; /* streams below this number are CPUs */
    uint32_t max_graph_depth;
    uint64_t buffer_kb;
    uint64_t thresh_ns;
};

static inline uint64_t info_options(const struct file_info *info)
{
    return (uint64_t)info->high_options << 32 | info->low_options;
}

static inline void info_set_options(struct file_info *info, uint64_t options)
{
    info->high_options = (uint16_t)(options >> 32);
    info->low_options = (uint32_t)options;
}

struct file_host {
    int64_t to_unix_ns; /* added to the trail's nanoseconds, it gives the wall clock */
    char name[72];
    char architecture[16]; /* ARCH_NAME. Older files end before it; see format/first_architecture.h */
};

/* A part of the trace between two suspends, or steps of the wall clock. It lasts until the next epoch. */
struct file_epoch {
    uint64_t from;         /* in ticks */
    int64_t to_unix_ns;    /* it overrides the host's */
    uint64_t suspended_ns; /* the suspend just before it, which the ticks leave out */
};

/* What the hooks add to a call, between its own two timestamps and around them, in these parts of a tick. */
#define CALL_COST_PARTS 256
#define CALL_COST_MAX_TICKS (1U << 20)

struct call_cost {
    uint32_t inside;
    uint32_t outside;
};

/* Writers without rseq use the pool, and their hooks cost more. */
enum ring_kind {
    RINGS_OF_CPUS,
    RINGS_OF_POOL,
    RING_KINDS,
};

static inline enum ring_kind ring_kind_of(uint32_t stream, uint32_t cpus)
{
    return stream < cpus ? RINGS_OF_CPUS : RINGS_OF_POOL;
}

/* The levels whose calls have records, and so a place from which to take their cost. */
#define COSTED_LEVELS (LEVEL_UNTIMED + 1)

enum values_kind {
    ARGUMENTS_IN_REGISTERS,
    RESULT_IN_REGISTER,
    ARGUMENTS_FETCHED,
    RESULT_FETCHED,
    VALUES_KINDS,
};

static inline enum values_kind values_kind_of(uint16_t record_type)
{
    return (record_type & VALUES_WERE_FETCHED ? ARGUMENTS_FETCHED : ARGUMENTS_IN_REGISTERS) +
           !!(record_type & VALUES_OF_RESULT);
}

/* Costs are zero where they were not measured. */
struct file_calibration {
    struct call_cost costs[RING_KINDS][COSTED_LEVELS];
    /* What a record of values adds, besides the ticks that it states. A chunk may end before these. */
    struct call_cost value_costs[RING_KINDS][VALUES_KINDS];
};

/* Takes each part of `other` that `calibration` lacks. */
static inline void calibration_complete(struct file_calibration *calibration,
                                        const struct file_calibration *other)
{
    static const struct file_calibration none;
    if (__builtin_memcmp(calibration->costs, none.costs, sizeof none.costs) == 0)
        __builtin_memcpy(calibration->costs, other->costs, sizeof none.costs);
    if (__builtin_memcmp(calibration->value_costs, none.value_costs, sizeof none.value_costs) == 0)
        __builtin_memcpy(calibration->value_costs, other->value_costs, sizeof none.value_costs);
}

static inline bool calibration_is_empty(const struct file_calibration *calibration)
{
    return __builtin_memcmp(calibration, &(struct file_calibration){0}, sizeof *calibration) == 0;
}

/* The calls that have no records, over the whole trace. */
struct file_count {
    uint32_t function;
    uint32_t unused;
    uint64_t calls;
};

enum program_ending {
    ENDING_UNKNOWN, /* saved from a live trail, or before the command had ended */
    ENDING_EXIT,
    ENDING_SIGNAL,
};

struct file_end {
    uint32_t ending;
    uint32_t code; /* the exit status or the signal */
    uint64_t dropped;
    uint64_t loss_counters[LOSS_COUNTER_ROOM];
};

/*
 * A recording may be spread over several files. A record's *position* is its number in its stream of the
 * whole recording, so files with the same `recording` hold the same record at the same position.
 */
struct file_identity {
    uint64_t recording;
    uint64_t dropped_before;  /* the drops that earlier files of the recording report */
    uint64_t counted_records; /* if not 0, the Counts chunk is true only of a trace with this many records */
};

enum extent_flag {
    EXTENT_IS_CUT = 1,    /* a run may have been cut in two at its start, or after a loss */
    EXTENT_IS_SPARSE = 2, /* runs were left out on purpose, so each of the others states its position */
};

/* The positions of one stream that a file accounts for. A stream without an extent starts at position 0. */
struct file_extent {
    uint64_t first; /* the position of the record that the file's chunks number 0 */
    uint64_t end;   /* needed only with EXTENT_IS_SPARSE */
    uint32_t stream;
    uint32_t flags;
};

/* It follows the sync_payload of a run that has been through a cut. */
struct sync_extension {
    uint64_t position;   /* of the run's first record */
    uint32_t is_resumed; /* the cut made this sync record, for a run that began earlier */
    uint32_t unused;
};

/* Its streams and its images reach up to those of the next recording. */
struct file_recording {
    uint64_t origin;     /* equal for all files that were saved from one trace buffer */
    uint64_t first_time; /* of its records, in the merged file's ticks */
    uint64_t last_time;
    uint32_t first_stream;
    uint32_t first_pool_stream;
    uint32_t first_image;
    uint32_t pid_offset;     /* has been added to its pids and tids, to keep them apart from others' */
    uint16_t ending;         /* this and `code` are as in struct file_end */
    uint16_t lacks_switches; /* 1 if it has calls, and sched_switch was not recorded */
    uint32_t code;
    struct call_cost costs[RING_KINDS][COSTED_LEVELS]; /* all recordings share the costs of values */
    char host[72];
    char architecture[16];
};

/* Tells one trace buffer from any other, by where and when it was made. */
static inline uint64_t recording_origin(const char *host, struct clock_point created)
{
    return hash_bytes(hash_bytes(HASH_SEED, host, __builtin_strlen(host)), &created, sizeof created);
}

_Static_assert(sizeof(struct file_identity) == 24 && sizeof(struct file_extent) == 24 &&
                   sizeof(struct sync_extension) == 16 && sizeof(struct file_recording) == 168,
               "file layout");
_Static_assert(sizeof(struct file_header) == 16 && sizeof(struct chunk_header) == 32 &&
                   sizeof(struct file_info) == 40 && sizeof(struct file_epoch) == 24 &&
                   sizeof(struct file_calibration) == 96 && sizeof(struct file_end) == 144 &&
                   sizeof(struct shadow_stack_head) == 72 && sizeof(struct frame) == 24,
               "file layout");
