/* Writes a .trail file, chunk by chunk. After a failure it remembers the cause and writes nothing more. */
#pragma once

#include "base/memory.h"
#include "format/format.h"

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
    pthread_mutex_t lock; /* guards the file, and stores to the next two */
    int failure;          /* a negative errno, or 0 */
    uint64_t bytes;
    struct chunk_packer packer; /* for chunk_write() */
};

/* Writes the file's header. The caller still owns `fd`. */
void chunk_writer_init(struct chunk_writer *writer, int fd);
void chunk_writer_deinit(struct chunk_writer *writer);

/* Writes the packer's last chunk. Any thread may call it. Returns `failure`. */
int chunk_write_packed(struct chunk_writer *writer, const struct chunk_packer *packer);
/* Packs a chunk and writes it. Only one thread may call it. Returns `failure`. */
int chunk_write(struct chunk_writer *writer, struct chunk_header header, const void *payload, size_t size);
