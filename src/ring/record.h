/*
 * Records, as they lie in a ring. Saved trails keep the same payloads, so these layouts are part of the file
 * format (docs/file-format.md).
 *
 * A record is 4-byte aligned and starts with a head: its kind in the low 2 bits, and the low 30 bits of its
 * time above them. Records come in *runs*: a sync record, then what one thread wrote before anyone else wrote
 * to that ring. A run stays within one sub-buffer and within 2^30 ticks, so it can be decoded by itself.
 */
#pragma once

#define RECORD_ENTRY 0 /* + function (4 bytes) */
#define RECORD_EXIT 1  /* nothing more: its entry is in the same run */
#define RECORD_WIDE 2  /* + struct wide_record */
#define RECORD_SIZED 3 /* + struct sized_record, and a payload */

#define RECORD_KIND_BITS 2
#define RECORD_TIME_BITS 30
#define RECORD_ENTRY_BYTES 8
#define RECORD_EXIT_BYTES 4
#define RECORD_WIDE_BYTES 16

/*
 * Marks the function word of an untimed call's entry, and that of a wide record that ends such a call. The
 * entry and a short exit repeat the time of the record before them. A wide record, and any record that starts
 * a run, has the true time. The duration in a span then serves only to find the entry.
 */
#define RECORD_UNTIMED 0x80000000

/*
 * A sized record whose type has the first of these bits is a *record of values*. It holds a call's arguments
 * or its result, is not counted, and comes just before the record of the call's entry or end, with the same
 * time and in the same commit. Its payload has these parts, in this order:
 *
 *   the ticks that fetching took (4 bytes) | the gaps (4) | the return address (8) | the values
 * (shm/signature.h)
 */
#define SIZED_VALUES 0x8000
#define VALUES_OF_RESULT 0x4000
#define VALUES_HAVE_CALLER 0x2000
#define VALUES_HAVE_GAPS 0x1000
#define VALUES_WERE_FETCHED 0x800
/* A fetch that takes longer was interrupted, and the rest of that time is not tracing's. */
#define FETCH_MOST_TICKS 0xffff
#define VALUES_MAX_BYTES 504 /* of the whole record, with its head */
/*
 * The type's *tag* is a hash that tells which signature the values follow, or 0 for none. A result that is in
 * one register has these bits for a tag instead, and the payload is that register.
 */
#define VALUES_TAG_MASK 0x7ff
#define FIRST_VALUES_TAG 16
#define RESULT_TAG_WORD 1
#define RESULT_TAG_VECTOR 2
#define RESULT_TAG_NARROW 4 /* only the lower half has been kept */

#ifndef __ASSEMBLER__

#include "base/base.h"

#define RECORD_KIND_MASK ((1U << RECORD_KIND_BITS) - 1)
#define RECORD_TIME_MASK ((1U << RECORD_TIME_BITS) - 1)

/* Function ids are trail-wide. 0 is a function that is not known. */
#define FUNCTION_ID_BITS 24
#define FUNCTION_ID_MASK ((1U << FUNCTION_ID_BITS) - 1)

#define THREAD_NAME_BYTES 16
#define CPU_UNKNOWN UINT16_MAX
#define ALL_CPUS UINT32_MAX

/* Several of these hold a span, which packs a call's duration with its depth (see span_make()). */
enum wide_type {
    WIDE_CALLER,     /* the function tracer: value is the return address */
    WIDE_EXIT,       /* an exit whose entry is in another run: value is a span */
    WIDE_SLOW_CALL,  /* a call over tracing_thresh, with no entry: value is a span */
    WIDE_ABANDONED,  /* a call that was left unseen, as by longjmp: value is a span up to this record */
    WIDE_DEEP_EXIT,  /* an exit from beyond the thread's shadow stack: value is the depth */
    WIDE_STRAY_EXIT, /* an exit from a call that was not on the shadow stack */
    WIDE_ENTRY_ONLY, /* an entry whose exit will not be seen: value is the depth */
    WIDE_THREAD_END, /* not counted as a record */
    WIDE_NOTHING,    /* not counted; it is written only to make a run start */
    WIDE_RESULT,     /* value is what the call that ends next has returned */
    WIDE_INFERRED,   /* as WIDE_ABANDONED, for a call that returned with no hook to see it */
    WIDE_STACK,      /* follows a sync record, and is not counted: value is a stack_name */
    WIDE_SUSPENDED,  /* value is for how many ticks the WIDE_SLOW_CALL that comes next was suspended */
    WIDE_WAITED, /* at a run's start, and not counted: value is the ticks spent waiting for the recorder */
};

static inline bool wide_is_counted(uint32_t type)
{
    return type != WIDE_THREAD_END && type != WIDE_NOTHING && type != WIDE_STACK && type != WIDE_WAITED;
}

struct wide_record {
    uint32_t function_and_type; /* from the top: RECORD_UNTIMED, 7 bits of type, and the function */
    uint64_t value;
} __attribute__((packed));

static inline uint32_t wide_type_of(struct wide_record wide)
{
    return (wide.function_and_type & ~RECORD_UNTIMED) >> FUNCTION_ID_BITS;
}

/* Which stack a run's calls are on. A thread that has never left its own stack writes no WIDE_STACK. */
union stack_name {
    uint64_t word;
    struct {
        uint32_t id;                  /* trail-wide; 0 for the thread's own */
        uint32_t resumes : 31;        /* how often a thread has switched to it */
        uint32_t was_intercepted : 1; /* the last switch starts this run; if not, it came earlier */
    };
};

/* A span packs a call's duration in ticks with its depth. */
#define SPAN_DEPTH_BITS 10
/* The top bit of the depth: the call was entered by the parent of a fork. */
#define SPAN_INHERITED (1U << (SPAN_DEPTH_BITS - 1))

static inline uint64_t span_make(uint64_t duration, uint32_t depth)
{
    return min_u64(duration, UINT64_MAX >> SPAN_DEPTH_BITS) << SPAN_DEPTH_BITS | depth;
}

static inline uint64_t span_duration(uint64_t span)
{
    return span >> SPAN_DEPTH_BITS;
}

static inline uint32_t span_depth(uint64_t span)
{
    return span & (SPAN_INHERITED - 1);
}

/* Any other type below SIZED_VALUES is an event's id. An event's head and struct sized_record replace its
 * common fields. */
enum sized_type {
    SIZED_SYNC, /* not counted as a record */
};

/* Lower ids are kept for ftrail's own events. */
#define FIRST_EVENT_ID 384
#define EVENT_ID_STACK 4
#define EVENT_ID_HWLAT 15
#define EVENT_ID_PRINT 5 /* what is written to trace_marker */
#define EVENT_ID_LIMIT 16384

struct sized_record {
    uint16_t type;
    uint16_t payload_bytes; /* a multiple of 4 */
};

static inline bool sized_is_counted(uint32_t type)
{
    return type != SIZED_SYNC && !(type & SIZED_VALUES);
}

#define STACK_RECORD_FRAMES 128

/* The payload of EVENT_ID_STACK ends with the last address. */
struct stack_payload {
    uint32_t function; /* the one that was being entered, or 0 */
    uint16_t is_cut;   /* the outermost frame was not reached */
    uint16_t is_users; /* the option userstacktrace asked for it */
    uint64_t return_addresses[STACK_RECORD_FRAMES];
};

/* One window of the hardware latency detector. Its first members are those of the kernel's record. */
struct hwlat_payload {
    uint64_t inner_us;
    uint64_t outer_us;
    uint64_t steal_us;
    int64_t seconds; /* the wall clock at its first gap */
    int64_t nanoseconds;
    uint32_t smi_count;
    uint32_t number;
    uint32_t count;
    uint32_t unused;
};

/* Starts a run. */
struct sync_payload {
    uint64_t time;
    uint32_t thread; /* trail-wide, never reused */
    uint32_t tid;
    uint32_t pid;
    uint32_t image;   /* the catalog entry that says what is mapped where */
    uint32_t depth;   /* open calls before this run */
    uint32_t run;     /* the thread's earlier runs, plus one for each break in its records */
    uint32_t dropped; /* records that the thread could not write since its last run */
    uint16_t cpu;
    uint16_t flags;
    char name[THREAD_NAME_BYTES];
};

/* The program has forbidden reading the clock, so the times give only the order of the records. */
#define SYNC_NO_CLOCK 1
/*
 * The run was written by a collector, for whichever thread has this `tid`. Its `depth` holds the kernel's
 * common_flags, and above them its common_preempt_count.
 */
#define SYNC_BY_TID 2
/*
 * The run comes from trace_marker. It has its own `thread`, but is shown with the thread that has its `tid`.
 */
#define SYNC_IS_MARKER 4
/* The run was imported from a kernel's graph. The upper half of `depth` has its flags and preempt count. */
#define SYNC_HAS_CONTEXT 8
#define SYNC_CONTEXT_SHIFT 16
/* The flags' high byte: how many signal handlers the thread is in. */
#define SYNC_HANDLERS_SHIFT 8

/* What stands for `thread` in a run with SYNC_BY_TID. */
static inline uint32_t thread_id_from_tid(uint32_t tid)
{
    return tid | 1U << 31;
}

struct sync_record {
    uint32_t head;
    struct sized_record sized;
    struct sync_payload payload;
};

_Static_assert(sizeof(struct wide_record) + sizeof(uint32_t) == RECORD_WIDE_BYTES, "wide record layout");
_Static_assert(sizeof(struct sync_record) == 64, "sync record layout");

#endif
