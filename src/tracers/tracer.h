/*
 * A tracer is one constant descriptor, in a file of this folder, and one row in list.h. Code outside this
 * folder never asks which tracer is on. It reads a property from the descriptor, or calls a callback.
 *
 * Only the tools link the descriptors. The runtime and the collectors find `traits` in the settings.
 */
#pragma once

#include "base/error.h"
#include "shm/live_instance.h"

struct tracer_collector;

/* How "ftrail doctor --selftest" tries a tracer, on the program in doctor/subject.c. */
struct tracer_selftest {
    const char *shows;    /* what the test demonstrates */
    const char *flags[6]; /* for "ftrail record", besides -p */
    const char *mode;     /* the program's argument */
    const char *needle;   /* the report must have this on `count` lines, or on any if `count` is 0 */
    size_t count;
};

#define TRACER_FILE_LIMIT 8

enum tracer_file_kind {
    TRACER_FILE_NUMBER,  /* a uint32_t or a uint64_t */
    TRACER_FILE_CHOICE,  /* a uint32_t, which is read and written by name */
    TRACER_FILE_CPUMASK, /* a bit for each of BUFFER_MAX_CPUS */
};

/* A control file that holds one of a tracer's own settings. It exists whichever tracer is the current one. */
struct tracer_file {
    const char *path;
    const char *help;
    enum tracer_file_kind kind;
    size_t offset; /* within struct settings. TRACER_MEMBER gives this and the size */
    size_t size;
    uint64_t most;        /* of a number or a choice */
    const char *expected; /* what a refusal says that a number must be */
    const char *(*name_of)(uint32_t choice);
    /* Refuses the settings as a write would leave them. May be NULL. */
    int (*check)(const struct settings *settings, struct error *error);
    /* Flags may come in any order, so they skip `check`, and `check_settings` sees them all together. */
    bool depends_on_others;
};

#define TRACER_MEMBER(member)                                                                                \
    .offset = offsetof(struct settings, member), .size = sizeof((struct settings *)0)->member

/* Only `name`, `summary` and `traits.number` are required. */
struct tracer {
    const char *name;
    const char *summary; /* one line, for the docs' table */
    struct tracer_traits traits;
    /* The tracer whose state this one shares. A change between the two calls neither `stop` nor `start`. */
    const struct tracer *variant_of;

    /* A process of the tracer's own, which runs while it is the current one (collect/supervisor.h). */
    const struct tracer_collector *collector;
    /* A pattern of the events that are switched on with the tracer, and off with it. */
    const char *events;
    /* Whether choosing the tracer sets tracing_max_latency to 0, because its collector reports there. */
    bool resets_max_latency;

    /* The options (enum trace_option) that trace_options lists only while this is the current tracer. */
    uint64_t options;
    /* An option that "ftrail record" refuses, in these words, with any other tracer. */
    struct {
        uint64_t option;
        const char *refusal;
    } exclusive;

    /* With TRAIT_KEEPS_MAX_LATENCY: what one delay is called, and a hint for when none was timed. */
    const char *delay_name;
    const char *no_delay_hint;

    struct tracer_file files[TRACER_FILE_LIMIT];

    /* These two look after the tracer's own settings, and are called whichever tracer is the current one. */
    void (*init_settings)(struct settings *settings);
    int (*check_settings)(const struct settings *settings, struct error *error);

    /* Refuses settings that this tracer cannot work with. */
    int (*check)(const struct settings *settings, struct error *error);
    /* Refuses, or warns of, flags of "ftrail record" that this tracer would ignore. */
    int (*check_flags)(const struct settings *settings, const char **warning, struct error *error);

    /* These adjust settings that are not stored yet, when the tracer is chosen and when it is replaced. */
    void (*start)(struct settings *settings);
    void (*stop)(struct settings *settings);

    /* Passes on each sentence that the header of the instance's trace should have. */
    void (*remark)(const struct live_instance *instance, void (*take)(void *context, const char *sentence),
                   void *context);

    /*
     * The id of a record of the tracer's own that has no format in the catalog, and how it prints. `print`
     * writes less than a kilobyte at `at`, and returns the end. An imported log with such records, and no
     * calls, is taken to be this tracer's.
     */
    uint32_t record_id;
    char *(*print)(char *at, const void *payload, size_t size);

    struct tracer_selftest selftest;
};

enum {
#define ROW(name) TRACER_ROW_##name,
#include "tracers/list.h"
#undef ROW
    TRACER_COUNT
};

/* The tracers in the order of list.h, and then NULL. */
extern const struct tracer *const tracers[];

/* For a number that this build has no tracer for, this gives a descriptor that records nothing. */
const struct tracer *tracer_by_number(uint32_t number);
bool tracer_is_known(uint32_t number);

static inline const struct tracer *tracer_of(const struct settings *settings)
{
    return tracer_by_number(settings->tracer.number);
}

/* A collector_finder. */
const struct tracer_collector *tracer_collector_of(const struct settings *settings);

/* The tracer of a new instance, whose traits are all zeros. */
const struct tracer *tracer_default(void);

/* The plainest tracer that records calls in this way. For CALLS_NOT_RECORDED that is the default one. */
const struct tracer *tracer_for_calls(enum call_recording calls);

/* The tracer that prints the records with this id: `current` if it can. NULL if none does. */
const struct tracer *tracer_for_record(const struct tracer *current, uint32_t record_id);

/* The tracer that has this option as its own, or NULL if the option is a general one. */
const struct tracer *tracer_for_option(enum trace_option option);

/* Whether the tracer records anything by itself, apart from the events that the user switches on. */
bool tracer_records(const struct tracer *tracer);

/* Whether a change from one to the other leaves the tracer's state as it is. */
bool tracers_share_state(const struct tracer *a, const struct tracer *b);

/* Gives every tracer's own settings their defaults. */
void tracers_init_settings(struct settings *settings);

/* Runs the current tracer's `check`, and every tracer's `check_settings`. */
int tracers_check(const struct settings *settings, struct error *error);

/* Refuses other tracers' exclusive options, and runs `check_flags`. `warning` is NULL if there is none. */
int tracers_check_flags(const struct settings *settings, const char **warning, struct error *error);
