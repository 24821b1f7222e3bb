/*
 * A hist trigger as the user writes it, in the kernel's syntax and without its filter. Parsing needs no
 * event's format, and never allocates.
 *
 * The files of this folder, in the order in which a trigger passes through them:
 *
 *     parse.c, terms.c    text to a struct hist_definition
 *     normal_form.c       that back to text, which the settings keep
 *     variables.c         finds the trigger that owns a variable
 *     compile.c           a definition and one event's format to a struct hist_program
 *     survey.c            compiles all of an instance's triggers, so that the tools know their types
 *     table.c             the hash table in shared memory
 *     update.c, actions.c what a hit does
 *     save.c              a table to the bytes that a .trail file holds
 *     rows.c, print.c     those bytes to sorted rows, and to the text of the file `hist`
 */
#pragma once

#include "base/span.h"

#include <errno.h>

#define HIST_MAX_KEYS 3
#define HIST_MAX_VALUES 8
#define HIST_MAX_VARIABLES 16
#define HIST_MAX_SAVED 16
#define HIST_MAX_ACTIONS 8
#define HIST_MAX_SORTS 2
#define HIST_MAX_TERMS 128
#define HIST_MAX_TEXT_BYTES 2048

#define HIST_LEAST_SIZE 128
#define HIST_DEFAULT_SIZE 2048
#define HIST_MOST_SIZE 131072

enum hist_modifier {
    MODIFIER_NONE,
    MODIFIER_HEX,
    MODIFIER_SYM,
    MODIFIER_SYM_OFFSET,
    MODIFIER_EXECNAME,
    MODIFIER_SYSCALL,
    MODIFIER_STACKTRACE,
    MODIFIER_LOG2,
    MODIFIER_BUCKETS,
    MODIFIER_USECS,
    MODIFIER_PERCENT,
    MODIFIER_GRAPH,
    MODIFIER_COUNT,
};

enum hist_term_type {
    TERM_CONSTANT,
    TERM_FIELD,
    TERM_VARIABLE,  /* one of this trigger's own */
    TERM_REFERENCE, /* to another trigger's variable */
    TERM_NEGATION,
    TERM_SUM,
    TERM_DIFFERENCE,
    TERM_PRODUCT,
    TERM_QUOTIENT,
};

/* The signs of TERM_SUM and the types after it. */
#define HIST_OPERATORS "+-*/"

/* A node of an expression. Its operands come before it in `terms`. */
struct hist_term {
    uint8_t type;
    uint8_t modifier;
    uint8_t operands[2]; /* for TERM_VARIABLE, the first is the variable's index */
    bool has_parentheses;
    uint64_t number;    /* a constant, or the size of a bucket */
    const char *at;     /* where it starts in the text */
    struct span system; /* this and `event` are empty unless the name is qualified */
    struct span event;
    struct span name; /* without a $ */
};

struct hist_variable {
    struct span name;
    uint8_t term;
};

enum hist_handler {
    HANDLER_ONMATCH,
    HANDLER_ONMAX,
    HANDLER_ONCHANGE,
    HANDLER_COUNT,
};

enum hist_deed {
    DEED_TRACE,
    DEED_SAVE,
    DEED_SNAPSHOT,
};

/* HANDLER(...).DEED(...) */
struct hist_action {
    uint8_t handler;
    uint8_t deed;
    bool says_trace;         /* it was written as trace(NAME,...), and not as NAME(...) */
    uint8_t tracked;         /* the term of onmax's or onchange's variable */
    uint8_t first_parameter; /* the parameters are consecutive terms */
    uint8_t parameter_count;
    struct span system; /* of onmatch's event */
    struct span event;
    struct span synthetic;
};

enum hist_column {
    HIST_COLUMN_HITCOUNT,
    HIST_COLUMN_VALUE,
    HIST_COLUMN_KEY,
};

struct hist_sort {
    uint8_t column;
    uint8_t index; /* in `values` or `keys` */
    bool is_descending;
};

/* The spans point into the parsed text. */
struct hist_definition {
    struct span name;
    struct span clock;
    uint32_t size;
    bool pauses;
    bool continues;
    bool clears;
    bool hides_hitcount;
    uint8_t term_count;
    uint8_t key_count;
    uint8_t value_count; /* without the hitcount, which every table has */
    uint8_t variable_count;
    uint8_t action_count;
    uint8_t sort_count;
    uint8_t keys[HIST_MAX_KEYS];
    uint8_t values[HIST_MAX_VALUES];
    struct hist_sort sorts[HIST_MAX_SORTS];
    struct hist_variable variables[HIST_MAX_VARIABLES];
    struct hist_action actions[HIST_MAX_ACTIONS];
    struct hist_term terms[HIST_MAX_TERMS];
};

struct hist_failure {
    const char *reason; /* worded as the kernel words it, where the kernel has that error */
    const char *advice; /* may be empty */
    const char *at;     /* in the text */
};

/* Fills `failure`, and returns -EINVAL. */
static inline int hist_refuse(struct hist_failure *failure, const char *at, const char *reason,
                              const char *advice)
{
    *failure = (struct hist_failure){reason, advice, at};
    return -EINVAL;
}

/* Parses "hist:keys=...". Returns -EINVAL, and fills `failure`, if that is not valid. */
int hist_parse(struct hist_definition *definition, struct span text, struct hist_failure *failure);

const char *hist_modifier_name(enum hist_modifier modifier);
const char *hist_handler_name(enum hist_handler handler);

/* The index of the variable with this name, or -ENOENT. */
int hist_variable_named(const struct hist_definition *definition, struct span name);
/* Whether any term is this field. */
bool hist_uses_field(const struct hist_definition *definition, const char *name);
bool hist_uses_modifier(const struct hist_definition *definition, enum hist_modifier modifier);
/* The first action that does this, or NULL. */
const struct hist_action *hist_action_doing(const struct hist_definition *definition, enum hist_deed deed);

#define HIST_TIMESTAMP "common_timestamp"
#define HIST_STACKTRACE "common_stacktrace"
#define HIST_HITCOUNT "hitcount"
