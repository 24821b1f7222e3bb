/* The field that --by names, and its value for each call of a replay. */
#pragma once

#include "base/name_table.h"
#include "read/call_fields.h"
#include "read/trace.h"

#include <string.h>

/*
 * Further values of a function all count as OTHER_VALUES. Each function may have a few beyond the limit, so
 * that one that returns pointers leaves room for another's error codes.
 */
#define CHOSEN_VALUE_LIMIT 50000
#define LEAST_VALUES_OF_FUNCTION 16
#define OTHER_VALUES "(other values)"

struct field_choice {
    struct call_fields fields; /* give every event to call_fields_take() */
    const char *expression;
    char *name;
    const char *last_member;    /* of the expression, for a call that has no field of that name */
    struct name_table others;   /* the names of the other fields, until this one has been found */
    struct name_table keys;     /* each a function's label, a newline, and a value that is safe to print */
    ARRAY(uint32_t) key_counts; /* by function */
    bool has_other_values;
};

/* `expression` is a field's name, or what a probe fetched it by, such as "r->kind". It is not copied. */
void field_choice_init(struct field_choice *choice, struct symbols *symbols, const char *expression);
void field_choice_deinit(struct field_choice *choice);

/*
 * Returns whether the call has the field, and then sets the number of its key. Keys are numbered from 0, as
 * they appear. `event` is as for call_fields_visit(), and `function` is that of the call or the span.
 */
bool field_choice_find(struct field_choice *choice, const struct event *event, uint32_t function,
                       uint32_t *key);

static inline const char *field_choice_value(const struct field_choice *choice, uint32_t key)
{
    return strrchr(choice->keys.names.items[key], '\n') + 1;
}

/* Fails with -ENOENT, and names the fields that there are, if no call has had this one. */
int field_choice_check(const struct field_choice *choice, const struct trace *trace, struct error *error);
