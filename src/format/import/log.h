/*
 * A log is what another tracer wrote, as a list of items. A parser fills it, log_lay_out() gives the items
 * their nesting and their times, and log_save() writes it as a trail.
 */
#pragma once

#include "base/error.h"
#include "base/name_table.h"
#include "event/event_format.h"
#include "ring/imported.h"
#include "ring/record.h"

#define LOG_MAX_ITEMS 50000000
#define LOG_MAX_NAMES 8000000U
#define LOG_MAX_DEPTH 500
#define LOG_MAX_REPEATS UINT32_MAX
#define LOG_MAX_LOSS (UINT64_C(1) << 36)
#define LOG_MAX_NS (UINT64_C(1) << 52)
#define UNKNOWN_TIME UINT64_MAX
#define NO_NAME UINT32_MAX
/* In a stack, the kernel has this number for a frame of its own tracer, and prints this name. */
#define TRAMPOLINE_ADDRESS INT32_MAX
#define TRAMPOLINE_NAME "[FTRACE TRAMPOLINE]"

enum item_kind {
    ITEM_ENTRY,
    ITEM_EXIT,     /* `value` is the duration; `name` may be NO_NAME */
    ITEM_FUNCTION, /* `value` is the caller's name */
    ITEM_EVENT,    /* `name` is its id, and `value` the place of its payload */
    ITEM_HANDLER_BEGIN,
    ITEM_HANDLER_END,
    ITEM_LOST, /* `value` is how many; 0 if they are counted elsewhere */
    /* Only log_nest() makes these. */
    ITEM_ABANDONED, /* stands in for an exit that is missing */
    ITEM_LONE_EXIT, /* an exit whose entry is missing */
    /* Only log_lay_out() makes this. */
    ITEM_UNTIMED_EXIT, /* a lone exit with no duration, and with no open call around it */
};

struct item {
    uint64_t time; /* in nanoseconds */
    uint64_t value;
    uint64_t result; /* of an exit with `has_result` */
    uint32_t thread;
    uint32_t name;
    uint32_t stretch; /* numbers a series of one thread's items with no loss among them */
    uint16_t cpu;
    uint16_t context;
    uint16_t depth; /* a parser gives the indentation, in levels */
    uint8_t kind;
    bool has_result;
};

/* A thread under one of its names. */
struct log_thread {
    uint32_t identity; /* the same under each of the thread's names */
    uint32_t tid;
    uint32_t pid;
    char name[THREAD_NAME_BYTES];
};

/* A zeroed struct is empty. */
struct log {
    ARRAY(struct item) items;
    ARRAY(struct log_thread) threads;
    struct name_table thread_keys;
    struct id_map identities;
    struct name_table functions; /* "name", "name [module]", or for a slice "name []" */
    struct name_table event_keys;
    ARRAY(struct event_format) formats; /* in the order of their keys and ids; the bytes are their own */
    ARRAY(uint32_t) payloads;           /* each is its size, and its words */
    ARRAY(uint32_t) first_depths;       /* by stretch: how many calls were open when it began */
    ARRAY(char *) remarks;
    ARRAY(uint64_t) overruns;   /* by identity: calls that were too deep for the kernel's stack */
    uint64_t unplaced_losses;   /* records that it lacks, at places that are not known */
    uint64_t uncounted_losses;  /* places where the log does not say how many records it lacks */
    uint64_t dropped_arguments; /* calls of a graph that had some */
    ARRAY(uint32_t)
    last_callers;              /* by CPU: the identity of the function tracer's last thread there, plus 1 */
    uint64_t doubtful_repeats; /* calls that were counted across a task switch */
    uint64_t thresh_ns;        /* if it has exits alone: no call below this can be in it */
    uint32_t cpus;
    bool has_durations; /* or timestamps, from which they follow */
    bool has_entries;
    bool has_results;
    bool has_slices; /* all of its calls and durations come from markers */
    bool is_full;
};

void log_deinit(struct log *log);

/* Returns the thread's number. Each CPU has its own thread 0. `pid` may be 0 if it is not known. */
uint32_t log_thread(struct log *log, uint32_t tid, uint32_t pid, struct span name, uint32_t cpu);
void log_add(struct log *log, struct item item);
/* NULL if there is none. */
struct item *log_last_item(const struct log *log);
/* `count` is the thread's running total. */
void log_note_overruns(struct log *log, uint32_t thread, uint64_t count);
/* Notes that the log's end is missing, because `container` is cut short. */
void log_note_cut(struct log *log, const char *container);
/* Adds a remark, unless `count` is 0. */
void log_remark_count(struct log *log, uint64_t count, const char *what);

/* Both give 0 if there are too many events. */
uint16_t log_event_id(struct log *log, const struct event_format *format);
/* For an event of which only the text is known. `flags` are those of the catalog. */
uint16_t log_text_event_id(struct log *log, struct span name, uint16_t flags);
/* `item` has all but its kind, name and value. `fields` are those after the common ones. */
void log_add_event(struct log *log, struct item item, uint16_t id, const void *fields, size_t size);
void log_add_text_event(struct log *log, struct item item, struct span name, uint16_t flags,
                        struct span text);
/* NULL unless the item is an event of which only the text is known. */
const struct event_format *log_text_format(const struct log *log, const struct item *item);
/* The text of such an event. It is valid until the next event is added. */
const char *log_event_text(const struct log *log, const struct item *item);
/* In these two, functions are given by the numbers of their names. */
void log_add_call(struct log *log, struct item item, struct call_details details, struct span arguments);
void log_add_marker(struct log *log, struct item item, struct marker_payload payload, struct span text);
/* Adds a caller to the last item, if that is a stack. */
bool log_extend_stack(struct log *log, struct span function);

/* Turns Android's markers into calls, spans and counters. */
void log_convert_markers(struct log *log);
/* Gives every exit its entry, and every item its stretch. */
int log_nest(struct log *log, struct error *error);
/* Calls those two, and then gives every item a depth, and a time that keeps each call's duration. */
int log_lay_out(struct log *log, struct error *error);
/* Writes the log to `fd` as a .trail file. */
int log_save(const struct log *log, const char *name, int fd);
