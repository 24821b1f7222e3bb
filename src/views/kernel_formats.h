/* The formats, in the kernel's notation, with which a reader decodes the pages of kernel_pages.h. */
#pragma once

#include "read/trace.h"

#include <stdio.h>

#define KERNEL_PAGE_HEADER_BYTES 16

/* The contents of the files events/header_page, which the caller frees, and events/header_event. */
char *kernel_header_page(size_t page_bytes);
extern const char kernel_header_event[];

/* The ids that the kernel gives to its records of calls. */
enum {
    KERNEL_ID_FUNCTION = 1,
    KERNEL_ID_GRAPH_EXIT = 10,
    KERNEL_ID_GRAPH_ENTRY = 11,
};

/* An event of the kernel's system "ftrace". */
struct ftrace_event {
    const char *name;
    uint16_t id;
    const char *fields;
    const char *print;
};

#define KERNEL_EVENT_COUNT 6
extern const struct ftrace_event kernel_events[KERNEL_EVENT_COUNT];

/* Only an export has this event, which stands for the repeated calls of an imported log. */
extern const struct ftrace_event kernel_repeats_event;

static inline bool kernel_export_has_results(const struct trace *trace)
{
    return info_options(&trace->info) & OPTION_GRAPH_RETVAL;
}

/* Returns the variant of `event` that an export of this trace uses, which is usually `event` itself. */
const struct ftrace_event *kernel_event_for_export(const struct ftrace_event *event,
                                                   const struct trace *trace);

void kernel_event_print_format(const struct ftrace_event *event, FILE *out);

/* In an export, a field that locates an event's printed text comes before its own fields. This size keeps
 * those aligned. */
#define KERNEL_TEXT_LOCATION_BYTES 8

/* Prints the format of a program's event as it is exported, with that field. */
void kernel_format_print_with_text(const struct event_format *format, FILE *out);
