/* Finds and unpacks the chunks of a .trail file, which may be cut or damaged anywhere. */
#pragma once

#include "base/error.h"
#include "base/memory.h"
#include "format/format.h"

#include <zstd.h>

struct chunk_reader {
    int fd;
    uint64_t size;
    uint32_t version;
    ZSTD_DCtx *zstd; /* made when it is first needed */
    ARRAY(uint8_t) stored;
};

/* Checks the file's header. `name` is for messages. The caller still owns `fd`, which must be seekable. */
int chunk_reader_init(struct chunk_reader *reader, int fd, const char *name, struct error *error);
/* Another reader of the same file, for use on another thread. */
struct chunk_reader chunk_reader_twin(const struct chunk_reader *reader);
void chunk_reader_deinit(struct chunk_reader *reader);

bool chunk_has_sound_sizes(const struct chunk_header *header);
/* Whether a whole chunk starts at `offset`. */
bool chunk_is_at(const struct chunk_reader *reader, uint64_t offset, struct chunk_header *header);

/*
 * Moves `offset` to the first whole chunk at or after it, and returns whether there is one. `offset` moves
 * only if the bytes at it are damaged.
 */
bool chunk_find(const struct chunk_reader *reader, uint64_t *offset, struct chunk_header *header);

/* Unpacks the chunk at `offset` into header->raw_bytes of `out`. -EBADMSG if it is damaged. */
int chunk_unpack(struct chunk_reader *reader, uint64_t offset, const struct chunk_header *header, void *out);
