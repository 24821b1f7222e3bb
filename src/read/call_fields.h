/*
 * All that a trace says of one call, as named values: its arguments, its result, and the fields of the probes
 * that it fired. A probe's record is an event of its own, so it is kept here until its call has ended.
 */
#pragma once

#include "read/event.h"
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

struct call_field {
    const char *name;
    struct event_type *type;
    const struct catalog_field *field;
    struct event_record record;
    struct symbols *symbols;
    uint32_t image;
};

typedef void call_field_callback(void *context, const struct call_field *field);

/* `event` is the one that was last taken: the end of a call, an EVENT_FUNCTION, or the record of a span. */
void call_fields_visit(const struct call_fields *fields, const struct event *event,
                       call_field_callback *visit, void *context);

/* The value as the graph or the probe's event prints it. It is safe to print, and the caller frees it. */
char *call_field_text(const struct call_field *field);

struct kept_fields;

/*
 * Copies the records of those fields, or returns NULL if there are none. It decodes nothing, so unlike the
 * functions that do, several threads may call it with the same symbols.
 */
struct kept_fields *call_fields_keep(const struct call_fields *fields, const struct event *event);
/* These three take NULL too. */
void kept_fields_destroy(struct kept_fields *kept);
/* Leaves out a span's own fields, and those of its start that only repeat its end's. */
void kept_fields_visit(const struct kept_fields *kept, struct symbols *symbols, call_field_callback *visit,
                       void *context);
/* Returns `id=42 path="/x" [may be stale: path]`, safe to print; or NULL for no fields. The caller frees it.
 */
char *kept_fields_text(const struct kept_fields *kept, struct symbols *symbols);

/* Whether the trace has any probe, whose records a replay must then not pass over. */
bool symbols_have_probes(const struct symbols *symbols);
