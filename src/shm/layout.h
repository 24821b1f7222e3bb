/*
 * A live trail is one sparse file in shared memory:
 *
 *   header | shadow stacks | each instance's settings | event counters | call counters | catalog | extents
 *
 * Extents hold trace buffers and function profiles. They are added at the end, and their place is never used
 * again.
 *
 * Any process that maps the file might scribble on it by mistake. So each takes private copies of sizes and
 * counts, and checks them first. Damage can then spoil a trace, but cannot crash a program or a reader.
 */
#pragma once

#include "clock/steady_clock.h"
#include "shm/call_counters.h"
#include "shm/catalog.h"
#include "shm/control_starts.h"
#include "shm/deep_stack.h"
#include "shm/instance.h"
#include "shm/limit_padding.h"
#include "shm/pid_lists.h"
#include "shm/registry.h"
#include "shm/sent_signals.h"
#include "shm/shadow_stack.h"
#include "shm/snapshot.h"
#include "shm/waiters.h"
#include "shm/waits.h"

/* The last byte is the layout's version. A runtime joins only a trail of its own layout. */
#define TRAIL_MAGIC UINT64_C(0x0f6576696c727466)

static inline unsigned layout_of_magic(uint64_t magic)
{
    return (magic ^ TRAIL_MAGIC) << 8 ? 0 : (unsigned)(magic >> 56);
}

#define TRAIL_NAME_VARIABLE "FTRAIL_NAME"
#define TRAIL_DIRECTORY_VARIABLE "FTRAIL_DIR"
/* The pid of the command that the user named, as against its descendants. */
#define TRAIL_COMMAND_VARIABLE "FTRAIL_COMMAND_PID"

/* What was left untraced. Saved in .trail files: only add to the list. */
enum loss_counter {
    PROCESSES_JOINED,     /* programs that joined */
    LOSS_NO_STUB,         /* calls recorded without their exit */
    LOSS_NO_SHADOW_STACK, /* threads that got no shadow stack */
    LOSS_TOO_DEEP,        /* calls beyond the shadow stack, which tracing_thresh cannot time */
    LOSS_CATALOG_FULL,    /* catalog entries that found no room */
    LOSS_CONFINED_LOAD,   /* times that a process loaded libraries after it had restricted its system calls */
    LOSS_NOT_FOLLOWED,    /* programs that were started in a way that keeps them from joining */
    LOSS_NOT_LOCKED,      /* bytes that the option prefault could not lock */
    LOSS_NOT_GROWN,       /* bytes of rings and shadow stacks that shared memory had no room for */
    LOSS_RESUMED,         /* calls that a threshold or a graph filter lost to a missed switch of stacks */
    LOSS_NAMESPACES,      /* calls of dlmopen */
    LOSS_OVERSIZED,       /* events whose dynamic arrays did not fit a record */
    LOSS_NOT_PROFILED,    /* calls of functions that the function profile has no room for */
    LOSS_NO_SNAPSHOT,     /* calls of tracing_snapshot() that found no spare trace buffer */
    LOSS_INFERRED,        /* calls whose return address had to stay, so that their ends are inferred */
    LOSS_UNSEEN_SWITCH,   /* switches of stacks that no wrapper saw, and only the stack pointer showed */
    LOSS_COUNTER_COUNT,
};

#define LOSS_COUNTER_ROOM 16

/* Set in an event's key once its format is in the catalog. */
#define EVENT_KEY_PUBLISHED 1

struct trail_header { // NOLINT(clang-analyzer-optin.performance.Padding): cache lines are kept apart
    /* These two stay where they are in every layout. */
    uint64_t magic;
    uint64_t refused_magic; /* of a runtime that could not join, having another layout; else 0 */

    uint32_t owner_pid; /* the command that made it for one run, or 0 for a trail whose settings can change */
    uint32_t lossless;  /* writers wait for the recorder, rather than lose records */
    uint32_t lossy;     /* a recorder drains the rings, and writers do not wait for it */
    uint64_t pid_namespace;   /* the inode of the one that pids here belong to */
    uint32_t seccomp_filters; /* how many its maker had, which evidently allow creating a file */

    /* Changed under the trail's lock. */
    uint32_t generation;     /* counts changes of settings; control threads wait on it */
    uint32_t is_unannounced; /* settings have been stored since the generation last moved */
    uint32_t buffers_named;
    uint32_t needs_pool;   /* a process without rseq has joined; it sets this itself */
    uint32_t is_over;      /* its recording has ended, so attached processes leave */
    uint32_t counting_pid; /* the "ftrail stat -a" that owns the counters */

    _Alignas(64) struct recorder_waits waits;
    uint64_t closing_until; /* see live_note_closing() */
    uint64_t catalog_bytes;
    /* These four, like `buffers_named`, hand out trail-wide ids. */
    uint32_t threads_named;
    uint32_t functions_named;
    uint32_t images_named;
    uint32_t stacks_named;
    uint32_t answers; /* counts the times that a process has applied settings; live_announce() waits on it */
    uint64_t loss_counters[LOSS_COUNTER_ROOM];
    struct untraced_list untraced;
    struct padding_log paddings;
    uint32_t shadow_stack_owners[SHADOW_STACK_COUNT]; /* a pid; 0 for a free shadow stack */

    struct instance_head instances[INSTANCE_LIMIT];
    struct steady_log clock;
    struct snapshot_log snapshots;
    struct deep_stacks deep_stacks;
    struct sent_signals sent_signals;
    struct registered_process registry[REGISTRY_SIZE];
    struct control_starts control_starts;
    struct descendants descendants;
    struct call_counter_index call_counters;
    struct waiters waiters;
    uint64_t event_keys[EVENT_ID_LIMIT]; /* a hash table, in which an event's place is its id */
};

/* The part of the header that a program maps when it runs untraced. */
#define TRAIL_FRONT_BYTES offsetof(struct trail_header, shadow_stack_owners)

/* Each CPU counts in a row of its own, up to this many. */
#define COUNTER_ROWS 32
typedef uint64_t counter_row[EVENT_ID_LIMIT];

#define TRAIL_SETTINGS_BYTES (864 * KB)
#define TRAIL_CALL_COUNTERS_BYTES (16 * MB + 64 * KB)
#define TRAIL_SHADOW_STACKS_OFFSET (512 * KB)
#define TRAIL_SETTINGS_OFFSET (TRAIL_SHADOW_STACKS_OFFSET + SHADOW_STACK_COUNT * SHADOW_STACK_BYTES)
#define TRAIL_COUNTERS_OFFSET (TRAIL_SETTINGS_OFFSET + TRAIL_SETTINGS_BYTES * 2 * INSTANCE_LIMIT)
#define TRAIL_CALL_COUNTERS_OFFSET (TRAIL_COUNTERS_OFFSET + COUNTER_ROWS * sizeof(counter_row))
#define TRAIL_CATALOG_OFFSET (TRAIL_CALL_COUNTERS_OFFSET + TRAIL_CALL_COUNTERS_BYTES)
#define TRAIL_EXTENTS_OFFSET (TRAIL_CATALOG_OFFSET + CATALOG_MAX_BYTES)
#define TRAIL_MAX_BYTES (4 * MB * MB)

_Static_assert(sizeof(struct trail_header) <= TRAIL_SHADOW_STACKS_OFFSET, "the header fits");
_Static_assert(TRAIL_CATALOG_OFFSET % LARGEST_PAGE_BYTES == 0 &&
                   TRAIL_EXTENTS_OFFSET % LARGEST_PAGE_BYTES == 0,
               "the parts that are mapped separately start on a page");
_Static_assert(sizeof(struct settings) <= TRAIL_SETTINGS_BYTES, "settings fit");
_Static_assert(sizeof(struct call_counters) <= TRAIL_CALL_COUNTERS_BYTES, "the call counters fit");
_Static_assert(LOSS_COUNTER_COUNT <= LOSS_COUNTER_ROOM, "the loss counters fit");
