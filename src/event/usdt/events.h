/*
 * Turns a module's USDT sites into events named sdt_PROVIDER:NAME, whose fields are arg1, arg2 and so on. It
 * never calls malloc.
 */
#pragma once

#include "elf/usdt/notes.h"
#include "event/event_sites.h"
#include "event/probe/fetch.h"
#include "event/usdt/arguments.h"

#define USDT_SYSTEM_BYTES (sizeof USDT_PREFIX + USDT_NAME_BYTES)
/* Some well-known probes also get the strings that their arguments point to. */
#define USDT_MAX_FIELDS (USDT_MAX_ARGUMENTS + 2)

/*
 * The types of an event's arguments. Each site of a probe has its own types, as when one passes a constant
 * and another a variable. They share one event if some type holds the values of all.
 */
struct usdt_shape {
    uint32_t first_note; /* of those that share the event */
    uint8_t count;
    struct usdt_type types[USDT_MAX_ARGUMENTS];
};

/* Fills one shape for each note. */
void usdt_find_shapes(const struct usdt_notes *notes, struct usdt_shape *shapes);

/* A format that has only its flags and its names, for matching patterns. */
struct event_format usdt_event_name(const struct usdt_note *note, char system[USDT_SYSTEM_BYTES]);

/* The fetches of the event's fields, which start at FETCH_ARGUMENT. Returns their count. */
size_t usdt_event_fetches(const struct usdt_note *note, const struct usdt_shape *shape,
                          struct fetch fetches[USDT_MAX_FIELDS]);

/* Returns 0 or -EINVAL. */
int usdt_event_format(const struct usdt_note *note, const struct usdt_shape *shape,
                      struct format_buffer *buffer, struct event_format *format);
