/*
 * Starts and ends the collectors, which are detached ftrail processes that record from outside. An instance
 * can have three. The event collector, which records sched and kernel events, follows changes of settings, so
 * that it misses nothing. A tracer's own collector keeps the settings that it started with, and each change
 * replaces it. The collector of signatures reads debug information for the runtime (shm/signature.h).
 */
#pragma once

#include "base/error.h"
#include "shm/live_instance.h"

typedef int collector_body(struct live_instance *instance, uint32_t serial, struct error *error);

struct tracer_collector {
    const char *name; /* of up to 15 characters */
    /* Refuses settings that it could not run with. May be NULL. */
    int (*check)(const struct settings *settings, struct error *error);
    /* Runs in the new process before the tool that started it goes on. May be NULL. */
    void (*prepare)(struct live_instance *instance);
    /*
     * Sets `has_started` in its collector_process, and records until the serial there differs from `serial`.
     */
    collector_body *run;
};

/* The name of a running collector, safe to print. The caller frees it. */
char *collector_name(const struct live_trail *live, unsigned index, enum collector_kind kind);

/* `own`, here and below, is the current tracer's collector, or NULL. */

/* Fails if a collector that the settings need could not start. */
int collectors_check(const struct settings *settings, const struct tracer_collector *own,
                     struct error *error);

/*
 * Makes the collectors agree with the stored settings: it starts each that is needed and is not running, and
 * ends the others. If tracing goes on with only the sched events left out, `warning` says why. Otherwise it
 * is empty.
 */
int collectors_update(struct live_instance *instance, const struct tracer_collector *own,
                      struct error *warning, struct error *error);

/* Has the catalog hold the signatures that the stored settings need, so that no process has to wait for them.
 */
void collectors_prepare_signatures(struct live_instance *instance);

/* These return once the collectors have ended. */
void collector_stop(struct live_instance *instance, enum collector_kind kind);
void collectors_stop(struct live_instance *instance);

/* Returns the collector's pid, or 0 if it is not running. */
uint32_t collector_pid(const struct live_trail *live, unsigned index, enum collector_kind kind);

typedef const struct tracer_collector *collector_finder(const struct settings *settings);

/*
 * Implements "ftrail COLLECTOR_FLAG KIND NAME INDEX". It forks: the parent returns at once, and the child
 * returns when it has finished collecting.
 */
#define COLLECTOR_FLAG "--source"
int collector_serve(const char *kind, const char *name, unsigned index, collector_finder *find_own,
                    collector_body *serve_signatures, struct error *error);
