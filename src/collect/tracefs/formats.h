/*
 * A kernel event as one of the trail's. It keeps its fields, for filters and exports, and gains one with its
 * text: the kernel's print formats need its symbols, which a saved trail does not have.
 */
#pragma once

#include "base/memory.h"
#include "event/format_builder.h"

struct tep_event;
struct tep_handle;

struct kernel_format {
    struct tep_event *event;
    struct event_format format; /* its bytes are its own */
};

/* kernel_reach() must have succeeded. NULL if its format file cannot be read. */
struct tep_event *kernel_event_parse(struct tep_handle *tep, const char *system, const char *name);

/* `system` is the name that it gets. False if `event` is NULL, or does not fit a record. */
bool kernel_format_init(struct kernel_format *converted, struct tep_event *event, const char *system);
void kernel_format_deinit(struct kernel_format *converted);

/* What is too long is cut. */
struct event_record kernel_record_convert(const struct kernel_format *converted, struct span raw,
                                          bool with_text, uint8_t out[FTRAIL_RECORD_MAX_BYTES]);

/* Visits the converted format of each event that the pattern selects. */
void kernel_visit_formats(struct span pattern,
                          void (*visit)(void *context, const struct event_format *format), void *context);
