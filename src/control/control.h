/* One change to an instance's settings: any number of writes, which take effect together or not at all. */
#pragma once

#include "read/symbols.h"
#include "shm/change.h"
#include "tracers/tracer.h"

#include <signal.h>

/* What a change does besides storing settings. */
struct effects {
    bool switches;
    bool on;
    bool masks_cpus;
    uint64_t excluded_cpus[BUFFER_MAX_CPUS / 64];
    bool clears;
    uint32_t cleared_cpu;
    bool takes_snapshot;
    bool clears_snapshot;
    bool sets_latency;
    uint64_t latency_ns;
    uint64_t switched_targets; /* triggers whose event is to be as their `target_starts_on` says */
};

struct control {
    struct live_trail *live;        /* NULL for a draft, from which a trail is yet to be made */
    struct live_instance *instance; /* likewise */
    struct settings *settings;
    struct settings *before;
    struct effects effects;
    bool from_flags; /* flags take more spellings than files do, and keep what matches nothing yet */
    bool is_locked;
    sigset_t signal_mask; /* from before the lock */
    uint32_t writer;      /* the thread to credit with markers */
    /* Hears of stragglers and of a change that may surprise. May be NULL. */
    void (*warn)(const char *sentence);
    struct error
        *shortfall; /* if set, it takes the first reason why a change is not in force, in place of `warn` */
    const char *program; /* that is about to join, so that its events count as known; or NULL */
    bool has_warned_of_kernel;
    struct symbols *catalog;
};

/* The settings of a new trail. */
void control_defaults(struct settings *settings);
void control_init_draft(struct control *control);

/* `instance` is a name, or empty for the top one. To `change` it takes the trail's lock, until the deinit. */
int control_init(struct control *control, struct live_trail *live, struct span instance, bool change,
                 struct error *error);
void control_deinit(struct control *control);

#define AUTO_CONTROL __attribute__((cleanup(control_deinit)))

int control_set_tracer(struct control *control, const struct tracer *tracer, struct error *error);
void control_set_latency(struct control *control, uint64_t ns);

/* Refuses settings that are each valid, but cannot work together. */
int control_check(const struct settings *settings, struct error *error);
/* Stores the writes, and brings them to every process. On failure nothing has changed. One that lags is a
 * warning. */
int control_commit(struct control *control, struct error *error);
/*
 * The same, but -EINPROGRESS says that the writes stand, and that a process or a source does not follow them.
 * With `confirms`, that also holds for writes that change no setting, so that one which has failed so can be
 * repeated.
 */
int control_commit_strictly(struct control *control, bool confirms, struct error *error);
/* Brings what has been stored to every process, and logs those that lag. */
void control_announce(struct control *control);
/* Makes a trail from a draft. */
int control_create_trail(struct control *draft, struct live_trail *live, const char *name, enum trail_use use,
                         struct error *error);

/* The trail's functions and events, and ftrail's own. */
struct symbols *control_catalog(struct control *control);
/* Whether a glob or an event that matches nothing is kept for later, rather than refused. */
bool control_keeps_unmatched(const struct control *control);

/* Adds to the instance's error_log. `command` is what was written; it may be NULL. */
void control_log(struct control *control, const char *file, const struct error *error, const char *command);

/* The index of the instance with this name, or -ENOENT. An empty name finds the top one. */
int control_find_instance(const struct live_trail *live, struct span name);
