/*
 * A struct control is one change to an instance's settings: any number of writes, which take effect together
 * or not at all. A draft is a control that has no trail yet. It collects the settings that a new trail will
 * start with.
 */
#pragma once

#include "read/symbols.h"
#include "shm/change.h"
#include "tracers/tracer.h"

#include <signal.h>

/* What a change does besides storing settings. */
struct effects {
    bool switches; /* tracing_on becomes `on` */
    bool on;
    bool masks_cpus; /* tracing_cpumask becomes the complement of `excluded_cpus` */
    uint64_t excluded_cpus[BUFFER_MAX_CPUS / 64];
    bool clears; /* the trace of `cleared_cpu`, which may be ALL_CPUS, is cleared */
    uint32_t cleared_cpu;
    bool takes_snapshot;
    bool clears_snapshot;
    bool sets_latency; /* tracing_max_latency becomes `latency_ns` */
    uint64_t latency_ns;
    uint64_t switched_targets; /* the triggers whose target event is set to their `target_starts_on` */
    uint64_t cleared_hists;    /* the triggers whose tables are emptied */
};

struct control {
    struct live_trail *live;        /* NULL in a draft */
    struct live_instance *instance; /* NULL in a draft */
    struct settings *settings;      /* with the writes so far */
    struct settings *before;        /* as they are stored; NULL in a draft, and when only reading */
    struct effects effects;
    /* The writes come from flags, which accept more forms, and may name what does not exist yet. */
    bool from_flags;
    bool is_locked;
    sigset_t signal_mask; /* the caller's, since signals are blocked while the trail is locked */
    uint32_t writer;      /* the thread that a write to trace_marker is attributed to */
    /* Is told of processes that lag behind a change, and of changes that may surprise. May be NULL. */
    void (*warn)(const char *sentence);
    /* If this is set, it receives the first reason why a change is not in force, and `warn` gets the rest. */
    struct error *shortfall;
    const char *program; /* a program that is about to join, whose events count as known; or NULL */
    bool has_warned_of_kernel;
    bool knows_program_events; /* those of `program` have been added to the catalog */
    char error_source[128];    /* for the `source` of an error that names an event */
    struct symbols *catalog;   /* use control_catalog(), which loads it */
    struct settings *top;      /* use control_top_settings(), likewise */
};

/* Fills in the settings that a new instance has. */
void control_defaults(struct settings *settings);

/* Sets up a draft with the default settings. */
void control_init_draft(struct control *control);

/*
 * `instance` is a name, or empty for the top instance. With `change`, this takes the trail's lock, and holds
 * it until control_deinit().
 */
int control_init(struct control *control, struct live_trail *live, struct span instance, bool change,
                 struct error *error);
void control_deinit(struct control *control);

#define AUTO_CONTROL __attribute__((cleanup(control_deinit)))

/* Chooses the tracer, and makes the other changes that its descriptor and the old one's ask for. */
int control_set_tracer(struct control *control, const struct tracer *tracer, struct error *error);
/* Sets tracing_max_latency when the change is committed. */
void control_set_latency(struct control *control, uint64_t ns);

/* Refuses settings that are each valid, but cannot work together. */
int control_check(const struct settings *settings, struct error *error);
/*
 * Stores the writes, and waits for every process to apply them. On failure nothing has changed. A process
 * that does not apply them causes only a warning.
 */
int control_commit(struct control *control, struct error *error);
/*
 * Like control_commit(), but returns -EINPROGRESS if the writes are stored and a process or a collector does
 * not follow them. With `confirms` it checks that even if no setting has changed, so repeating such a write
 * tells whether it is in force by now.
 */
int control_commit_strictly(struct control *control, bool confirms, struct error *error);
/* Tells every process of the stored settings, and logs those that do not apply them. */
void control_announce(struct control *control);
/* Gives the trail's event counters their memory. Call it before any event is on for LISTENER_COUNTERS. */
int control_prepare_counters(struct live_trail *live, struct error *error);
/* Makes a trail from a draft. */
int control_create_trail(struct control *draft, struct live_trail *live, const char *name, enum trail_use use,
                         struct error *error);

/* The trail's functions and events, and ftrail's own. */
struct symbols *control_catalog(struct control *control);
/* The top instance's settings, which define the probes and the synthetic events of all instances. */
const struct settings *control_top_settings(struct control *control);
/* For a control of the top instance: whether any instance records or counts the event, or has it in a
 * trigger. */
bool control_wants_event(const struct control *control, const struct event_format *format);
/* Whether a glob or an event that matches nothing is kept for later, rather than refused. */
bool control_keeps_unmatched(const struct control *control);

/* Adds to the instance's error_log. `command` is what was written; it may be NULL. */
void control_log(struct control *control, const char *file, const struct error *error, const char *command);

/* The index of the instance with this name, or -ENOENT. An empty name finds the top one. */
int control_find_instance(const struct live_trail *live, struct span name);
