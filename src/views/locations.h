/* Turns addresses of code into names: alone, in a recorded stack, and in the text of an event. */
#pragma once

#include "read/event.h"
#include "read/late_names.h"
#include "views/output.h"

#define LOCATION_MAX_BYTES OUTPUT_LINE_MAX

/* Returns the new end. Of the `options`, only sym-offset and sym-addr have an effect. */
char *put_location_name(char *at, struct symbols *symbols, const struct location *location, uint64_t options);
/* The same, and then " (FILE:LINE)" if lines are shown and that one is known. */
char *put_location(char *at, struct symbols *symbols, const struct location *location, uint64_t options);
/* "FILE:LINE", with the short path. The source must be known. */
char *put_source(char *at, struct source source);

/* For an address in a field of one of ftrail's own events, which is a signal handler's or else a return
 * address. */
struct location locate_builtin_code(const struct symbols *symbols, const struct event *event,
                                    uint64_t address);

/* The crash's text, with any name that has been found since, and its line if those are shown. The caller
 * frees it. */
char *crash_place_text(struct symbols *symbols, const struct crash *crash);

/* Whether it is in a function that TRACE_EVENT has made. */
bool location_is_generated(struct symbols *symbols, const struct location *location);

struct stack_locations {
    size_t count;
    bool is_cut;
    bool is_users;
    struct location items[STACK_RECORD_FRAMES + 1];
};

/* For a record of EVENT_ID_STACK. The functions that TRACE_EVENT makes are left out. */
void locate_stack(struct symbols *symbols, const struct event *event, struct stack_locations *stack);

/* event_text(), with names for the addresses in the event's process. */
struct span located_event_text(struct symbols *symbols, struct event_type *type, const struct event *event,
                               char text[EVENT_TEXT_MAX_BYTES]);
/* The same for stack_field_text(). */
struct span located_stack_text(struct symbols *symbols, const struct catalog_field *field,
                               const struct event *event, char text[EVENT_TEXT_MAX_BYTES]);
