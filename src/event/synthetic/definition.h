/*
 * A synthetic event has no site in any program: a user defines its fields, and the action of a hist trigger
 * generates it. This file parses a definition, in the kernel's syntax, and builds the event's format.
 */
#pragma once

#include "event/format_builder.h"

#define SYNTHETIC_SYSTEM "synthetic"
#define SYNTHETIC_LIMIT 64
#define SYNTHETIC_MAX_FIELDS 64
#define SYNTHETIC_NAME_BYTES 64
/* These two are the kernel's limits. A longer string or stack is cut. */
#define SYNTHETIC_STRING_BYTES 256
#define SYNTHETIC_STACK_FRAMES 31

enum synthetic_kind {
    SYNTHETIC_NUMBER,
    SYNTHETIC_STRING, /* char[N] or char[] */
    SYNTHETIC_STACK,  /* long[] */
};

struct synthetic_field {
    struct span name;
    const char *type; /* without any brackets: "u64", "unsigned int", "char" */
    uint16_t size;    /* 0 for a field of variable length */
    uint8_t kind;
    bool is_signed;
};

/* The spans point into the parsed line. */
struct synthetic_definition {
    struct span name;
    uint64_t key; /* a hash of the name and the fields, by which synthetic_generate() finds the event */
    size_t field_count;
    struct synthetic_field fields[SYNTHETIC_MAX_FIELDS];
};

struct synthetic_failure {
    const char *reason; /* worded as the kernel words it */
    const char *advice;
    const char *at; /* in the line */
};

/* Parses "NAME TYPE FIELD[; TYPE FIELD]...". Returns -EINVAL, and fills `failure`, if that is not valid. */
int synthetic_parse(struct synthetic_definition *definition, struct span line,
                    struct synthetic_failure *failure);

/*
 * `list` is the top instance's setting `synthetic_events`, which has a line for each definition. The first
 * function parses its next line, and returns false at the end.
 */
bool synthetic_list_next(const char **list, struct synthetic_definition *definition);
bool synthetic_find(const char *list, struct span name, struct synthetic_definition *definition);

/* Returns -EINVAL if the fields do not fit a record. */
int synthetic_format(const struct synthetic_definition *definition, struct format_buffer *buffer,
                     struct event_format *format);
/* The size of a record whose strings and stacks are as long as they can be. It is a multiple of 8. */
size_t synthetic_most_bytes(const struct event_format *format);
/* Returns a format with only its system, name and flags, which is enough to match patterns and rules. */
struct event_format synthetic_name(const struct synthetic_definition *definition,
                                   char room[SYNTHETIC_NAME_BYTES]);
