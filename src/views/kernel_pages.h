/*
 * Events as the pages of the kernel's ring buffer, which is what trace_pipe_raw holds. Their functions have
 * made-up addresses, since those of several processes would collide.
 */
#pragma once

#include "read/event.h"
#include "read/trace.h"
#include "views/output.h"

#define KERNEL_PAGE_BYTES 4096

/*
 * With `is_export`, events carry their printed text too, since libtraceevent misprints negative and real
 * numbers and escapes nothing; exits carry their results, if the trace was recorded with those; and a marker
 * follows each exit whose duration is not exact.
 */
struct sink *kernel_pages_create(struct trace *trace, struct output *output, bool is_export);
/* The format of such an event. */
void kernel_format_print_with_text(const struct event_format *format, FILE *out);
/* A loss is told with the next record. If none has come, this adds a marker to tell it with. */
void kernel_pages_tell_last_loss(struct sink *sink, uint64_t ticks);
/* Adds a marker that says how good the whole trace is, unless it is exact. */
void kernel_pages_tell_quality(struct sink *sink, uint64_t ticks, struct mark mark);
/* Ends the page that is being filled, if there is one. */
void kernel_pages_flush(struct sink *sink);
void kernel_pages_destroy(struct sink *sink);

/* The names for those addresses, as /proc/kallsyms would have them. */
void kernel_symbols_print(struct symbols *symbols, FILE *out);

extern const char kernel_header_page[];
extern const char kernel_header_event[];

/* The events of the kernel's system "ftrace" that the pages use. */
struct kernel_event {
    const char *name;
    uint16_t id;
    const char *fields;
    const char *print;
};

#define KERNEL_EVENT_COUNT 6
extern const struct kernel_event kernel_events[KERNEL_EVENT_COUNT];

/* An export has this one too, for the repeats of an imported log. */
extern const struct kernel_event kernel_repeats_event;

/* The one that an export of this trace has in its place. */
const struct kernel_event *kernel_event_for_export(const struct kernel_event *event,
                                                   const struct trace *trace);

void kernel_event_print_format(const struct kernel_event *event, FILE *out);
