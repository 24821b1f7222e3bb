/* Chooses among a trace's events by their names and fields, as -e and -f of a recording would have. */
#pragma once

#include "base/name_table.h"
#include "read/caveats.h"
#include "read/event.h"

/* One -e, with the -f after it. */
struct event_request {
    const char *patterns; /* separated by commas or blanks; one that starts with ! takes events out */
    const char *filter;   /* may be NULL */
};

struct event_choice;

/* Fails if a pattern selects no event of the trace, or if a filter fits none of its events. */
int event_choice_create(const struct trace *trace, const struct event_request *requests, size_t count,
                        struct event_choice **choice, struct error *error);
void event_choice_destroy(struct event_choice *choice);

/* Chooses every record of this event, whatever was requested. */
void event_choice_add(struct event_choice *choice, uint32_t id);
/* For an EVENT_RECORD. */
bool event_choice_accepts(const struct event_choice *choice, const struct event *event);

/* Names the chosen events that a filter was not applied to. */
void event_choice_say_unfiltered(const struct event_choice *choice, caveat_callback *say);

/* Adds the name by which -e chooses the event. It is not yet safe to print. */
void event_names_add(struct name_table *names, const struct event_format *format);
