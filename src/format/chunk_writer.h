/* Writes a .trail file, chunk by chunk. After a failure it remembers the cause and writes nothing more. */
#pragma once

#include "base/memory.h"
#include "format/format.h"

#include <zstd.h>

struct chunk_writer {
    int fd;
    int failure; /* a negative errno, or 0 */
    uint64_t bytes;
    ZSTD_CCtx *zstd;
    ARRAY(uint8_t) buffer;
};

/* Writes the file's header. The caller still owns `fd`. */
void chunk_writer_init(struct chunk_writer *writer, int fd);
void chunk_writer_deinit(struct chunk_writer *writer);

/* `header` gives the type and, for records, their stream and counts. Returns `failure`. */
int chunk_write(struct chunk_writer *writer, struct chunk_header header, const void *payload, size_t size);
