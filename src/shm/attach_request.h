/*
 * How the command and the runtime talk while attaching. The request lies in the process's own memory, and the
 * command reads and writes it from outside. Either side may give up or die at any step, and the program
 * carries on.
 */
#pragma once

#include "base/base.h"

#include <limits.h>

/* The runtime's function that a new thread runs, with the request. */
#define ATTACH_ENTRY "ftrail_attach_thread"
/* That thread's name, by which the runtime's constructor knows to leave the environment alone. */
#define ATTACH_THREAD_NAME "ftrail-attach"

/*
 * A section of the runtime with one uint32_t. It holds the process's own pid if the process has left its
 * trail and still has jumps that only a stop can remove.
 */
#define ATTACH_LEFTOVER_SECTION "ftrail_leftover"

enum attach_step {
    ATTACH_STARTING,
    ATTACH_EDITS_READY, /* stored by the runtime */
    ATTACH_EDITS_DONE,  /* stored by the command */
    ATTACH_FINISHED,    /* stored by the runtime, with a result */
    ATTACH_DISMISSED,   /* stored by the command: the request may be unmapped */
};

/*
 * The command may make the edit only while no thread is within the `guarded` bytes, other than at the first.
 */
struct code_edit {
    uint64_t address;
    uint8_t before[JUMP_BYTES];
    uint8_t after[JUMP_BYTES];
    uint8_t guarded;
};

struct attach_request {
    /* These three stay where they are in every version. */
    uint64_t magic; /* TRAIL_MAGIC */
    uint32_t step;
    int32_t result; /* 0 or a negative errno */

    uint32_t command_pid;
    uint32_t only_restores;   /* the process has left its trail, and a few jumps remain */
    uint32_t runtime_is_idle; /* no thread was in the runtime at a stop */
    uint64_t pages;           /* the mapping that holds the request */
    uint64_t page_bytes;

    /* The runtime fills in these. The edits of each module are in order of address. */
    uint64_t edits;
    uint64_t edit_count;
    uint64_t runtime_start;
    uint64_t runtime_end;
    uint64_t main_stack_top;
    uint64_t continuation_code;

    char trail_path[PATH_MAX];
};
