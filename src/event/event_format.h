/* A checked view of an event's format, as the catalog holds it, and of the fields in its records. */
#pragma once

#include "base/span.h"
#include "shm/catalog.h"

#include <ftrail/abi.h>

#define EVENT_FORMAT_MAX_BYTES (60 * KB)

struct event_format {
    const struct catalog_event *head;
    const struct catalog_field *fields;
    const char *strings;
    const char *system;
    const char *name;
    const char *print;
    size_t size;
};

/*
 * Checks a catalog entry, and points `format` into it. Returns -EINVAL if the entry is malformed. Its bytes
 * must be aligned, and must not change while `format` is in use.
 */
int event_format_open(struct event_format *format, struct cursor payload);
const struct catalog_field *event_format_field(const struct event_format *format, struct span name);

static inline bool event_is_printk(const struct event_format *format)
{
    return format->head->flags & EVENT_IS_PRINTK;
}

/* Whether the event has a name by which users can list it and switch it on. */
static inline bool event_is_selectable(const struct event_format *format)
{
    return !(format->head->flags & (EVENT_IS_PRINTK | EVENT_IS_TRACERS | EVENT_IS_MISSED_SPAN));
}

/* Whether the settings define it, so that it may be removed, and defined again with other fields. */
static inline bool event_is_dynamic(const struct event_format *format)
{
    return format->head->flags & (EVENT_IS_PROBE | EVENT_IS_SYNTHETIC | EVENT_IS_SPAN | EVENT_IS_MISSED_SPAN);
}

/*
 * The event whose triggers a write to trace_marker fires. It is not selectable, so only this very pattern
 * selects it.
 */
#define MARKER_SYSTEM "ftrace"
#define MARKER_NAME "print"
#define MARKER_EVENT MARKER_SYSTEM ":" MARKER_NAME

/* The system of a USDT probe is this and its provider's name. */
#define USDT_PREFIX "sdt_"

/* Whether its fields are fetches (event/probe/fetch.h), after a mask of those that faulted. */
static inline bool event_has_fetches(const struct event_format *format)
{
    return format->head->flags & (EVENT_IS_PROBE | EVENT_IS_USDT);
}

/* The system of every kernel event starts with this, as does every pattern that selects such events. */
#define KERNEL_PREFIX "kernel/"
/* The extra field in which a kernel event carries its printed text. */
#define KERNEL_TEXT_FIELD "kernel_text"

static inline bool is_for_kernel(struct span system_or_pattern)
{
    return span_starts_with(system_or_pattern, KERNEL_PREFIX);
}

static inline struct span without_kernel_prefix(struct span text)
{
    return span_after(text, is_for_kernel(text) ? sizeof KERNEL_PREFIX - 1 : 0);
}

static inline bool event_formats_share_name(const struct event_format *a, const struct event_format *b)
{
    return !event_is_printk(a) && !event_is_printk(b) && span_is(span_of(a->name), b->name) &&
           span_is(span_of(a->system), b->system);
}

static inline bool field_is_text(const struct catalog_field *field)
{
    return field->shape != FTRAIL_SHAPE_SINGLE && field->item_size == 1;
}

/* Whether it is a synthetic event's long[], which holds return addresses. */
static inline bool field_is_stack(const struct event_format *format, const struct catalog_field *field)
{
    return (format->head->flags & EVENT_IS_SYNTHETIC) && field->shape == FTRAIL_SHAPE_DYNAMIC &&
           field->item_size == sizeof(uint64_t);
}

/* Whether each item is an integer or a pointer of up to 64 bits. */
static inline bool field_holds_integers(const struct catalog_field *field)
{
    return field->kind != FTRAIL_KIND_REAL && field->kind != FTRAIL_KIND_OTHER &&
           field->item_size <= sizeof(uint64_t) && (field->item_size & (field->item_size - 1)) == 0;
}

/* A record, of which only the bytes from FTRAIL_COMMON_BYTES on may be read. */
struct event_record {
    const uint8_t *bytes;
    size_t size;
};

/*
 * Copies the record's fields into a struct that starts with the common bytes. If the record is shorter than
 * the struct, the rest of the struct is left as it was.
 */
static inline void record_copy(struct event_record record, void *to, size_t size)
{
    __builtin_memcpy((uint8_t *)to + FTRAIL_COMMON_BYTES, record.bytes + FTRAIL_COMMON_BYTES,
                     min_u64(size, record.size) - FTRAIL_COMMON_BYTES);
}

/*
 * Returns the field's bytes, or for a dynamic field the bytes that it points at. The result is empty if they
 * are not within the record.
 */
static inline struct span record_field(struct event_record record, size_t offset, size_t size,
                                       bool is_dynamic)
{
    if (is_dynamic && range_fits(offset, sizeof(uint32_t), record.size)) {
        uint32_t location;
        __builtin_memcpy(&location, record.bytes + offset, sizeof location);
        offset = location & UINT16_MAX;
        size = location >> 16;
    }
    bool fits = offset >= FTRAIL_COMMON_BYTES && range_fits(offset, size, record.size);
    return fits ? (struct span){(const char *)record.bytes + offset, size} : (struct span){"", 0};
}

/* Reads an integer of 1, 2, 4 or 8 bytes, at any alignment, and extends it to 64 bits. */
ALWAYS_INLINE uint64_t integer_at(const void *bytes, size_t size, bool is_signed)
{
    union {
        uint16_t half;
        uint32_t word;
        uint64_t whole;
    } value;
    if (LIKELY(size == sizeof value.word)) {
        __builtin_memcpy(&value.word, bytes, sizeof value.word);
        return is_signed ? (uint64_t)(int32_t)value.word : value.word;
    }
    if (LIKELY(size == sizeof value.whole)) {
        __builtin_memcpy(&value.whole, bytes, sizeof value.whole);
        return value.whole;
    }
    if (size == sizeof value.half) {
        __builtin_memcpy(&value.half, bytes, sizeof value.half);
        return is_signed ? (uint64_t)(int16_t)value.half : value.half;
    }
    return is_signed ? (uint64_t)(int64_t) * (const int8_t *)bytes : *(const uint8_t *)bytes;
}
