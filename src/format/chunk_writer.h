/*
 * Writes a .trail file, chunk by chunk, and adds its Contents chunks. After a failure it remembers the cause
 * and writes nothing more.
 */
#pragma once

#include "base/memory.h"
#include "format/format.h"
#include "format/outline.h"

#include <pthread.h>
#include <zstd.h>

/* Compresses chunks, for one thread. */
struct chunk_packer {
    ZSTD_CCtx *zstd;
    ARRAY(uint8_t) chunk; /* the last one, with its header; empty if there was no memory for it */
};

enum packing {
    PACKING_SMALL,
    PACKING_QUICK, /* about half the time, for three or four times the size */
};

void chunk_packer_init(struct chunk_packer *packer, size_t usual_bytes);
void chunk_packer_deinit(struct chunk_packer *packer);
/* `header` gives the type and, for records, their stream and counts. */
void chunk_pack(struct chunk_packer *packer, enum packing packing, struct chunk_header header,
                const void *payload, size_t size);

struct chunk_writer {
    int fd;
    pthread_mutex_t lock; /* guards the file, stores to the next two, and the list */
    int failure;          /* a negative errno, or 0 */
    uint64_t bytes;
    /* The payload of the next Contents chunk, so far. */
    ARRAY(uint8_t) list;
    uint32_t listed_chunks;
    uint64_t last_contents; /* the offset of the one before it, or 0 */
    struct chunk_packer list_packer;
    /* These two are for chunk_write(). */
    struct chunk_packer packer;
    struct outline_builder *outline;
};

/* Writes the file's header. The caller still owns `fd`. */
void chunk_writer_init(struct chunk_writer *writer, int fd);
void chunk_writer_deinit(struct chunk_writer *writer);

/* Writes the packer's last chunk, whose records have this outline. Any thread may call it. Returns `failure`.
 */
int chunk_write_packed(struct chunk_writer *writer, const struct chunk_packer *packer, struct cursor outline);
/* Packs a chunk and writes it. Only one thread may call it. Returns `failure`. */
int chunk_write(struct chunk_writer *writer, struct chunk_header header, const void *payload, size_t size);
