/*
 * A live trail is one sparse file in shared memory:
 *
 *   header | thread slots | catalog | bank
 *
 * Whoever maps it takes private copies of sizes and counts and checks them first, so a scribbled trail can
 * spoil a trace but cannot steer a program or a reader.
 */
#pragma once

#include "trail/bank.h"
#include "trail/catalog.h"
#include "trail/clock.h"
#include "trail/slot.h"

/* The last byte is the layout's version. A runtime joins only a trail of its own layout. */
#define TRAIL_MAGIC UINT64_C(0x016576696c727466)

#define TRAIL_NAME_VARIABLE "FTRAIL_NAME"
#define TRAIL_DIRECTORY_VARIABLE "FTRAIL_DIR"

#define FIRST_BANK 1

/* What was left untraced. Saved in .trail files: only add to the list. */
enum tally {
    TALLY_PROCESSES,     /* programs that joined */
    TALLY_NO_STUB,       /* calls recorded without their exit */
    TALLY_NO_SLOT,       /* threads that got no stored stack */
    TALLY_TOO_DEEP,      /* calls beyond the stored stack, which tracing_thresh cannot time */
    TALLY_CATALOG_FULL,  /* catalog entries that found no room */
    TALLY_CONFINED_LOAD, /* times that a process loaded libraries after it had restricted its system calls */
    TALLY_NOT_FOLLOWED,  /* programs that were started in a way that keeps them from joining */
    TALLY_NOT_LOCKED,    /* bytes that the option prefault could not lock */
    TALLY_NOT_GROWN,     /* bytes of rings and slots that shared memory had no room for */
    TALLY_RESUMED,       /* calls resumed after a stack switch, of which a setting needed the whole */
    TALLY_NAMESPACES,    /* calls of dlmopen */
    TALLY_COUNT,
};

#define TALLY_ROOM 16

struct trail_header { // NOLINT(clang-analyzer-optin.performance.Padding): cache lines are kept apart
    uint64_t magic;
    struct bank_shape shape;
    struct clock_plan clock;
    uint32_t owner_pid;     /* the recorder, if it has one */
    uint64_t pid_namespace; /* the inode of the one that pids here belong to */
    struct clock_point created;
    uint64_t thresh_ticks;
    uint32_t lossless; /* writers wait for the recorder while its heartbeat moves */

    /* Slow paths read this line, so nothing that changes often may share it. */
    _Alignas(64) uint32_t gate; /* the bank to write to; 0 while tracing is off */

    _Alignas(64) uint64_t counter_clock;

    _Alignas(64) uint64_t heartbeat;
    uint64_t catalog_bytes;
    uint32_t threads_named;
    uint32_t functions_named;
    uint32_t images_named;
    uint64_t tallies[TALLY_ROOM];
    uint32_t slot_owners[SLOT_COUNT]; /* a pid; 0 for a free slot */

    struct settings settings;
};

#define TRAIL_SLOTS_OFFSET (512 * KB)
#define TRAIL_CATALOG_OFFSET (TRAIL_SLOTS_OFFSET + SLOT_COUNT * SLOT_BYTES)
#define TRAIL_BANK_OFFSET (TRAIL_CATALOG_OFFSET + CATALOG_MAX_BYTES)

_Static_assert(sizeof(struct trail_header) <= TRAIL_SLOTS_OFFSET, "the header fits before the slots");
_Static_assert(TALLY_COUNT <= TALLY_ROOM, "tallies fit");
