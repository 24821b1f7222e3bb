/* Finding a live trail and mapping it. Shared by the runtime and the tools; it never allocates or prints. */
#pragma once

#include "trail/layout.h"

#include <limits.h>

#define TRAIL_NAME_MAX 64

struct trail {
    struct trail_header *header;
    struct slot *slots;
    uint8_t *catalog; /* moves when it grows */
    size_t catalog_mapped;
    uint8_t *bank;
    uint32_t streams; /* how many of the bank's streams are mapped */
    struct bank_shape shape;
};

/* Letters, digits and "._-", not starting with a dot: a name cannot leave its directory. */
bool trail_name_valid(const char *name);
/* $FTRAIL_DIR, or this user's directory in /dev/shm. */
void trail_directory(char path[PATH_MAX]);
/* Identifies this process's pid namespace; 0 if that cannot be known. */
uint64_t trail_pid_namespace(void);

/*
 * Maps the trail open on `fd`, which may then be closed. Without `whole_pool`, only the streams that have
 * memory from the start are mapped. -EPROTO if it is not a trail of this layout.
 */
int trail_map(struct trail *trail, int fd, bool whole_pool);
void trail_unmap(struct trail *trail);

static inline struct ring trail_ring(const struct trail *trail, uint32_t stream)
{
    return bank_ring(&trail->shape, FIRST_BANK, trail->bank, stream);
}

/* The entries so far. Like the next function, it invalidates earlier pointers into the catalog. */
struct cursor trail_catalog(struct trail *trail);
/* Zeroed room for an entry's payload, or NULL (counted) if the catalog or shared memory is full. */
void *trail_catalog_reserve(struct trail *trail, size_t size);
void trail_catalog_publish(void *payload, enum catalog_type type);
