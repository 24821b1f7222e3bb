/*
 * Builds an event's format piece by piece. A step that fails sets `failed`, so a caller need only check the
 * result of builder_end().
 */
#pragma once

#include "event/event_sites.h"

#define FORMAT_MAX_FIELDS 256

struct format_builder {
    struct format_buffer *buffer; /* holds only the strings until builder_end() */
    size_t string_bytes;
    struct catalog_event head;
    struct catalog_field fields[FORMAT_MAX_FIELDS];
    size_t alignment;
    bool failed;
};

void builder_begin(struct format_builder *builder, struct format_buffer *buffer, struct span system,
                   struct span name);
void builder_add_field(struct format_builder *builder, struct ftrail_field field, struct span type,
                       struct span name);
bool builder_has_field(const struct format_builder *builder, struct span name);

/* Starts the print format, once the last field has been added. builder_append() then adds its arguments. */
void builder_begin_print(struct format_builder *builder, struct span printf_format);
void builder_append(struct format_builder *builder, struct span text);

/* Points `format` at the finished format in the buffer. Returns -EINVAL if that is too large or malformed. */
int builder_end(struct format_builder *builder, struct event_format *format);
