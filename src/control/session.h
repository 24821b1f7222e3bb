/* Records a command and its children from start to end. */
#pragma once

#include "attach/launch.h"
#include "control/keeper.h"
#include "store/recorder.h"

/* Set everything up to `child`, and zero the rest. */
struct session {
    struct launch *launch;
    struct live_instance *instance;
    int output; /* -1 to run the command without recording it */
    enum trail_use use;
    /* Called a few times a second. `lingering` is true while only the command's descendants are left. May be
     * NULL. */
    void (*tick)(const struct recorder_totals *totals, bool lingering);
    const char *snapshot_path; /* what snapshots are named after, if the settings have them saved */
    caveat_callback *say;      /* hears of each */

    pid_t child;
    struct keeper *keeper;
    bool has_lost_snapshot; /* its file could not be written */
    int status;             /* as wait() gives it */
    bool left_descendants;
    struct recorder_totals totals;
};

/*
 * Holds back the signals that would end this process, so that it can always finish the file and remove the
 * trail. Call it after launch_init(), and before there is anything to clean up.
 */
void session_hold_signals(void);

/* What a shell would give for the command. */
int session_exit_status(const struct session *session);

/* Fails only if the command cannot be started. */
int session_run(struct session *session, struct error *error);
