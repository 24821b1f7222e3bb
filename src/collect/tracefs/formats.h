/*
 * Converts a kernel event's format and records into ftrail's. The event keeps its fields, for filters and
 * exports. It also gains a field with its printed text, because the kernel's print formats need the kernel's
 * symbols, which a saved trail does not have.
 */
#pragma once

#include "base/memory.h"
#include "event/format_builder.h"

struct tep_event;
struct tep_handle;

struct kernel_format {
    struct tep_event *event;
    struct event_format format; /* this struct owns the format's bytes */
};

/* kernel_reach() must have succeeded. Returns NULL if the event's format file cannot be read. */
struct tep_event *kernel_event_parse(struct tep_handle *tep, const char *system, const char *name);

/*
 * `system` is the system of the converted event. Returns -ENOENT if `event` is NULL, and -E2BIG if its fields
 * do not fit in a record.
 */
int kernel_format_init(struct kernel_format *converted, struct tep_event *event, const char *system);
void kernel_format_deinit(struct kernel_format *converted);

/* Converts one of the kernel's records into `out`. A dynamic field that does not fit is cut short. */
struct event_record kernel_record_convert(const struct kernel_format *converted, struct span raw,
                                          bool with_text, uint8_t out[FTRAIL_RECORD_MAX_BYTES]);

/* Visits the converted format of each event that the pattern selects. */
void kernel_visit_formats(struct span pattern,
                          void (*visit)(void *context, const struct event_format *format), void *context);
