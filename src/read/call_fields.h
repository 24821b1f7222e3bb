/*
 * All that a trace says of one call, as named values: its arguments, its result, and the fields of the probes
 * that it fired. A probe's record is an event of its own, so it is kept here until its call has ended.
 */
#pragma once

#include "read/event.h"
#include "read/field_value.h"
#include "read/symbols.h"

struct kept_probe;
struct probed_stack;

/* Set `symbols`, and zero the rest. */
struct call_fields {
    struct symbols *symbols;
    ARRAY(struct probed_stack) stacks;  /* by task index */
    ARRAY(struct kept_probe *) of_call; /* of the call that the last event ended */
};

void call_fields_deinit(struct call_fields *fields);

/* Give it every event of a replay. */
void call_fields_take(struct call_fields *fields, const struct event *event);

/* `event` is the one that was last taken: the end of a call, an EVENT_FUNCTION, or the record of a span. */
void call_fields_visit(const struct call_fields *fields, const struct event *event, field_callback *visit,
                       void *context);

/* The same values as `id=42 path="/x"`, safe to print; or NULL if there are none. The caller frees it. */
char *call_fields_text(const struct call_fields *fields, const struct event *event);

/* Whether the trace has any probe, whose records a replay must then not pass over. */
bool symbols_have_probes(const struct symbols *symbols);
