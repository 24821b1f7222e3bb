/* What another tracer wrote, as its parser found it. It is laid out in time, and then saved as a trail. */
#pragma once

#include "base/error.h"
#include "base/name_table.h"
#include "select/event_format.h"
#include "trail/record.h"

#define LOG_MAX_ITEMS 50000000
#define LOG_MAX_DEPTH 500
#define LOG_MAX_NS (UINT64_C(1) << 52)
#define UNKNOWN_TIME UINT64_MAX
#define NO_NAME UINT32_MAX

enum item_kind {
    ITEM_ENTRY,
    ITEM_EXIT,     /* `value` is the duration; `name` may be NO_NAME */
    ITEM_FUNCTION, /* `value` is the caller's name */
    ITEM_EVENT,    /* `name` is its id, and `value` the place of its payload */
    ITEM_HANDLER_BEGIN,
    ITEM_HANDLER_END,
    ITEM_LOST, /* `value` is how many */
    /* Only log_pair() makes these. */
    ITEM_ABANDONED, /* the exit of a call whose own is missing */
    ITEM_LONE_EXIT, /* one whose entry is */
};

struct item {
    uint64_t time; /* in nanoseconds */
    uint64_t value;
    uint64_t result; /* of an exit with `has_result` */
    uint32_t thread;
    uint32_t name;
    uint32_t stretch; /* of a thread's items with no loss among them */
    uint16_t cpu;
    uint16_t context;
    uint16_t depth; /* a parser gives the indentation, in levels */
    uint8_t kind;
    bool has_result;
};

/* A thread under one of its names. */
struct log_thread {
    uint32_t identity; /* the same under each of them */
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
    struct name_table functions; /* "name", or "name [module]" */
    struct name_table event_keys;
    ARRAY(struct event_format) formats; /* in the order of their keys and ids; the bytes are their own */
    ARRAY(uint32_t) payloads;           /* each is its size, and its words */
    ARRAY(uint32_t) first_depths;       /* of each stretch */
    ARRAY(char *) remarks;
    uint32_t cpus;
    bool has_durations; /* or timestamps, from which they follow */
    bool has_entries;
    bool has_results;
    bool is_full;
};

void log_deinit(struct log *log);

/* Thread 0 is another on each CPU. `pid` may be 0 if it is not known. */
uint32_t log_thread(struct log *log, uint32_t tid, uint32_t pid, struct span name, uint32_t cpu);
void log_add(struct log *log, struct item item);

/* Both give 0 if there are too many events. */
uint16_t log_event_id(struct log *log, const struct event_format *format);
/* For an event of which only the text is known. `flags` are those of the catalog. */
uint16_t log_text_event_id(struct log *log, struct span name, uint16_t flags);
/* `item` has all but its kind, name and value. `fields` are those after the common ones. */
void log_add_event(struct log *log, struct item item, uint16_t id, const void *fields, size_t size);
void log_add_text_event(struct log *log, struct item item, struct span name, uint16_t flags,
                        struct span text);
/* Adds a caller to the last item, if that is a stack. */
bool log_extend_stack(struct log *log, struct span function);

/* Gives every exit its entry, and every item its stretch. */
int log_pair(struct log *log, struct error *error);
/* Does that, and gives every item a depth, and a time that keeps each call's duration. */
int log_lay_out(struct log *log, struct error *error);
/* Returns 0 or -errno. */
int log_save(const struct log *log, const char *name, int fd);
