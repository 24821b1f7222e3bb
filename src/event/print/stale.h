/*
 * The marks of values that may be stale. A fetch that ends in a question mark is marked in every record,
 * except that a string is not where the runtime has found it to be a constant or a null pointer. Such a
 * string ends in two NULs.
 */
#pragma once

#include "event/event_format.h"
#include "event/probe/definition.h"

#define STALE_NAMES_BYTES (FETCH_LIMIT * (FETCH_NAME_BYTES + sizeof ", "))

/* Those of the fields in `names`, a list with commas, which may be stale in this record. They are written
 * into `room`. */
struct span stale_fields_of_record(const struct event_format *format, struct span names,
                                   struct event_record record, char room[STALE_NAMES_BYTES]);

/* `text` is the record as its print format has it. Corrects the mark at its end, and returns its new length.
 */
size_t stale_mark_correct(const struct event_format *format, struct event_record record, char *text,
                          size_t length);
