/* Turns the sites that <ftrail.h> compiles into a module into event formats. It never allocates. */
#pragma once

#include "elf/elf_file.h"
#include "event/event_format.h"

/* The sites of one module, in memory or in its file. */
struct site_table {
    const struct ftrail_site *sites;
    size_t count;
    const struct elf_file *file; /* NULL for a module in memory */
    uint64_t address;            /* the link-time address of the file's sites */
};

struct site_table site_table_of_file(const struct elf_file *file);

/* Follows `offset`, which is a self-relative member of one of the table's sites. */
struct cursor site_part(const struct site_table *table, const int32_t *offset);

struct format_buffer {
    _Alignas(uint64_t) uint8_t bytes[EVENT_FORMAT_MAX_BYTES];
};

static inline bool site_is_event(const struct ftrail_site *site)
{
    return site->type >= FTRAIL_SITE_EVENT && site->type <= FTRAIL_SITE_PRINTK;
}

/*
 * Builds the format of an event or a marker in `buffer`, with no id yet. Returns -EINVAL if the site is
 * malformed, or its format is too large.
 */
int site_describe(const struct site_table *table, const struct ftrail_site *site,
                  struct format_buffer *buffer, struct event_format *format);
