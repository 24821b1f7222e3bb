/* Gives an event's fields one by one, as numbers and texts, for the formats that keep fields apart. */
#pragma once

#include "read/event.h"
#include "read/field_value.h"
#include "read/symbols.h"

struct event_title {
    const char *system;
    const char *name;
};

struct event_title event_title(const struct symbols *symbols, uint32_t id);

/* Calls `visit` for each field. A call site is given by name. A trace_printk() has the single field "text";
 * with `with_text`, every other event gets that field too. */
void event_visit_fields(struct symbols *symbols, const struct event *event, bool with_text,
                        void (*visit)(void *context, const struct field_value *field), void *context);
