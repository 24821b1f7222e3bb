/*
 * A span is recorded once, when it ends, as the event span:NAME. Its record has a struct span_record, then
 * the fixed fields of the end's event, then those of the start's, and then the strings and arrays of both. So
 * whatever works on an event's fields works on a span's.
 */
#pragma once

#include "event/format_builder.h"
#include "event/span/definition.h"

/* Saved trails contain these two records, so their layouts must not change. */
struct span_record {
    uint8_t common[FTRAIL_COMMON_BYTES];
    uint64_t duration_ns;
    int32_t start_tid;
    int32_t start_pid;
    char start_name[THREAD_NAME_BYTES];
};

/* The record of spans that were not timed. Its format has the span's name, and EVENT_IS_MISSED_SPAN. */
struct missed_span_record {
    uint8_t common[FTRAIL_COMMON_BYTES];
    uint32_t miss; /* enum span_miss */
    uint32_t count;
};

#define SPAN_RECORD_FIELDS 4

/* Whether a span's record has room for the event's fields. If not, it goes without them. */
bool span_holds_fields_of(const struct event_format *format);
/* The end's fields lie at sizeof(struct span_record). */
struct span_part span_part_of(const struct event_format *format, size_t at);

/*
 * Either event may be NULL, if it is not known. The fields of the end lie at the same offsets with any start.
 * `layout` receives all but the ids. Returns -EINVAL if the format would be too large.
 */
int span_format(struct span name, const struct event_format *start, const struct event_format *end,
                struct format_buffer *buffer, struct event_format *format, struct span_layout *layout);
struct event_format missed_span_format(struct span name, struct format_buffer *buffer);

/* What happened, as it is said of one miss or of several: "starts had no end". */
const char *span_miss_text(enum span_miss miss, uint64_t count);

/*
 * Copies an event's fields into a span's record, whose first `size` bytes are in use, and whose fixed part
 * has been zeroed. Strings are cut where they would pass `limit`. Returns the new size. `part` is not
 * trusted.
 */
size_t span_copy_part(uint8_t *record, size_t size, size_t limit, const struct span_part *part,
                      struct event_record fields);
