/* Records a command and its children from start to end, or a running process for a while. */
#pragma once

#include "attach/target.h"
#include "launch/launch.h"
#include "record/diagnostics/crashes.h"
#include "record/recorder.h"
#include "record/relay/relay.h"
#include "record/relay/shared_stderr.h"
#include "record/snapshot_writer.h"

/* Set everything up to `child`, and zero the rest. */
struct session {
    struct launch *launch; /* NULL to attach instead */
    const struct target *target;
    uint64_t duration_ns; /* of an attachment; 0 for no limit */
    struct live_instance *instance;
    int output; /* -1 to run the command without recording it */
    enum trail_use use;
    enum sampling sampling;
    /* Called a few times a second. `lingering` is true while only the command's descendants are left. */
    void (*tick)(const struct recorder_totals *totals, bool lingering);
    const char *snapshot_path; /* what snapshots are named after, if the settings have them saved */
    caveat_callback *say;      /* gets a sentence on each snapshot, and on a failure to detach */
    /* Only without an output. It is called before standard error is released, since a result that is printed
     * later may reach nobody.
     */
    void (*report_early)(void *context);
    void *context;

    pid_t child;
    bool lacks_processes; /* the limit on processes kept the command from starting */
    struct relay *relay;
    struct shared_stderr shared_stderr;
    struct snapshot_writer *snapshot_writer;
    struct saved_snapshots snapshots;
    struct sampler *sampler;
    struct crash_monitor *crashes;
    uint64_t next_tick_ns;
    bool has_lost_snapshot; /* a snapshot's file could not be written */
    int status;             /* as wait() gives it */
    bool left_descendants;
    bool has_new_program; /* the process that was attached to has made an exec */
    uint64_t cpu_ns;      /* that the traced processes used, as far as is known */
    struct recorder_totals totals;
};

/*
 * Fails only if the command cannot be started, or the process cannot be attached to. The caller has called
 * relay_block_signals(), after launch_init() and before there was anything to clean up, so that it can always
 * finish the file and remove the trail.
 */
int session_run(struct session *session, struct error *error);
/* Frees what a finished session has kept for the diagnostics. */
void session_deinit(struct session *session);
