/* Finding a live trail and mapping it. Shared by the runtime and the tools; it never allocates or prints. */
#pragma once

#include "shm/layout.h"

#include <limits.h>

#define TRAIL_NAME_MAX 64

struct trail {
    struct trail_header *header;
    struct shadow_stack *shadow_stacks;
    uint8_t *catalog; /* moves when it grows */
    size_t catalog_mapped;
};

/* Letters, digits and "._-", not starting with a dot: a name cannot leave its directory. */
bool trail_name_valid(const char *name);
/* A format, for the id of the user. */
#define TRAIL_DEFAULT_DIRECTORY "/dev/shm/ftrail-%u"
/* $FTRAIL_DIR, or this user's directory in /dev/shm. */
void trail_directory(char path[PATH_MAX]);
/* Identifies this process's pid namespace; 0 if that cannot be known. */
uint64_t trail_pid_namespace(void);

/* Maps the trail open on `fd`, which may then be closed. -EPROTO if it is not a trail of this layout. */
int trail_map(struct trail *trail, int fd);
void trail_unmap(struct trail *trail);
/* Maps only TRAIL_FRONT_BYTES of it. NULL if that fails, or it is not a trail of this layout. */
struct trail_header *trail_map_front(int fd);

/* NULL if it is not within the trail. With -1 for `fd`, it is reached from what is mapped already. */
void *trail_map_extent(const struct trail *trail, int fd, uint64_t offset, size_t size);

/*
 * Without `whole_pool`, only the rings that have memory from the start are mapped. -EPROTO if `place` is
 * invalid.
 */
int buffer_map(struct trace_buffer *buffer, const struct trail *trail, int fd, struct buffer_place place,
               bool whole_pool);
void buffer_unmap(struct trace_buffer *buffer);

static inline struct settings *trail_settings(const struct trail *trail, uint32_t instance, uint32_t version)
{
    return (struct settings *)((uint8_t *)trail->header + TRAIL_SETTINGS_OFFSET +
                               (2 * instance + version % 2) * TRAIL_SETTINGS_BYTES);
}

/* Takes a consistent copy, even during a change. Returns its version, or 0 if there is nothing to copy. */
uint32_t trail_read_settings(const struct trail *trail, uint32_t instance, struct settings *settings);

static inline counter_row *trail_counters(const struct trail *trail)
{
    return (counter_row *)((uint8_t *)trail->header + TRAIL_COUNTERS_OFFSET);
}

static inline struct call_counters *trail_call_counters(const struct trail *trail)
{
    return (struct call_counters *)((uint8_t *)trail->header + TRAIL_CALL_COUNTERS_OFFSET);
}

/* The entries so far. Like the next function, it invalidates earlier pointers into the catalog. */
struct cursor trail_catalog(struct trail *trail);
/* Zeroed room for an entry's payload, or NULL (counted) if the catalog or shared memory is full. */
void *trail_catalog_reserve(struct trail *trail, size_t size);
void trail_catalog_publish(void *payload, enum catalog_type type);
/*
 * Adds an event's format, unless it is there already. Returns its id; -ENOSPC if all are taken, or -ENOMEM.
 */
int trail_publish_event(struct trail *trail, const struct catalog_event *format, size_t size);

/* For a file that trail_map() has refused: the layout of the ftrail that made it; 0 if it is only damaged. */
unsigned trail_other_layout(int fd);
/*
 * The runtime never prints, so it stores its own magic in `refused_magic`, for that trail's tools to report.
 */
void trail_note_refusal(int fd);
