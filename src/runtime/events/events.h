/* The events of this process: their ids, and who listens to each. */
#pragma once

#include "event/builtin_events.h"
#include "event/dispatch.h"
#include "event/probe/definition.h"
#include "event/usdt/events.h"
#include "shm/instance.h"

/* An event's listeners are the rings of each instance, and the counters. */
#define COUNTERS_LISTEN INSTANCE_LIMIT
#define LISTENERS (INSTANCE_LIMIT + 1)
/* This listener has no filter, since each role has its own. It comes last. */
#define SPANS_LISTEN LISTENERS

struct marker_string {
    uint8_t argument;
    int16_t precision; /* as in struct conversion */
};

/* How a marker's arguments get into its fields. */
struct marker_plan {
    uint8_t argument_count;
    uint8_t string_count;
    bool has_precision; /* one of its strings has */
    uint16_t offsets[FTRAIL_MARKER_MAX_ARGUMENTS];
    struct marker_string strings[FTRAIL_MARKER_MAX_ARGUMENTS];
    uint64_t masks[FTRAIL_MARKER_MAX_ARGUMENTS]; /* the bits of each word that its field keeps */
};

/*
 * A filter that writers read without a lock. A change is copied into the half of `pair` that is not in use,
 * and published by the release of `current`, which pairs with a writer's acquire. A writer could see a
 * half-written filter only by staying preempted through two changes.
 */
struct kept_filter {
    const struct filter *current; /* NULL if there is none */
    struct filter *pair;
    uint64_t hash;
};

/* What one instance wants of an event, if that is more than a record. */
struct event_extras {
    struct event_plan plan;
    struct kept_filter conditions[TRIGGER_LIMIT]; /* these own the filters that `plan` points to */
    /* The event's only trigger, if that is a plain histogram and nothing else needs the dispatcher; or NULL.
     */
    const struct hist_program *plain_hist;
};

/* All sites of one event share this. It is never freed, so writers need no lock. */
struct runtime_event {
    ftrail_writer *write; /* takes a finished record */
    uint16_t id;
    uint16_t listeners; /* a bit for each listener */
    uint16_t fixed_bytes;
    struct kept_filter filters[LISTENERS];
    struct marker_plan marker;
    uint16_t with_extras; /* a bit for each instance */
    struct event_extras *extras[INSTANCE_LIMIT];
    const struct span_role *roles; /* see span_roles.h */
    uint64_t roles_hash;           /* of the spans that they were made for */
    struct event_format format;
    struct runtime_event *next;
};

/* Under the runtime's lock, after the join: gives a module's sites their events, and the current settings. */
void events_connect(const struct ftrail_module *module);
/*
 * Under the runtime's lock, after the join: gives every event and every site the current settings. Returns
 * whether a USDT event has gone on or off, so that its sites must be patched.
 */
bool events_apply(void);
/* Under the runtime's lock: whether any USDT event is on. */
bool events_want_usdt(void);
/* Whether one of the program's events prints an address with %ps or %pS, so that modules must be named. */
bool events_name_code(void);
/* Under the runtime's lock: these make one of ftrail's own events, a probe's, or a USDT site's. NULL if there
 * is no room. */
struct runtime_event *events_connect_builtin(enum builtin_event builtin);
struct runtime_event *events_connect_probe(const struct probe_definition *definition);
struct runtime_event *events_connect_usdt(const struct usdt_note *note, const struct usdt_shape *shape);
/* The same for any other event that the settings define. */
struct runtime_event *events_connect_format(const struct event_format *format);
/* Gives the events from an earlier trail their ids in this one. */
void events_rejoin(void);
