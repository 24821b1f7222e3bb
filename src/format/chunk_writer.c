#define ZSTD_STATIC_LINKING_ONLY /* for the name of one parameter */
#include "format/chunk_writer.h"

#include "base/io.h"

#include <errno.h>
#include <string.h>

/*
 * The recorder has to keep up with a program that does nothing but call. The time steps between records are
 * noise with few distinct values, so a thorough search for repeats is wasted on them, but entropy coding
 * pays. zstd turns entropy coding off at its quick levels unless it is asked for. A version of zstd that
 * lacks the parameter for that is given its ordinary level. PACKING_QUICK does without, and searches less.
 */
static void tune(ZSTD_CCtx *zstd, enum packing packing)
{
    enum {
        QUICK_LEVEL = -60,
        SMALL_LEVEL = -30,
        ORDINARY_LEVEL = 1,
        SHORTEST_REPEAT = 7
    };
    bool is_small = packing == PACKING_SMALL;
    bool is_obeyed = !ZSTD_isError(ZSTD_CCtx_setParameter(zstd, ZSTD_c_literalCompressionMode, is_small));
    int small_level = is_obeyed ? SMALL_LEVEL : ORDINARY_LEVEL;
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_compressionLevel, is_small ? small_level : QUICK_LEVEL);
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_minMatch, SHORTEST_REPEAT);
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_checksumFlag, 1);
}

static void make_room(struct chunk_packer *packer, size_t payload_bytes)
{
    ARRAY_RESERVE(packer->chunk, sizeof(struct chunk_header) + ZSTD_compressBound(payload_bytes));
}

void chunk_packer_init(struct chunk_packer *packer, size_t usual_bytes)
{
    *packer = (struct chunk_packer){.zstd = ZSTD_createCCtx()};
    make_room(packer, usual_bytes);
}

void chunk_packer_deinit(struct chunk_packer *packer)
{
    ZSTD_freeCCtx(packer->zstd);
    free(packer->chunk.items);
}

void chunk_pack(struct chunk_packer *packer, enum packing packing, struct chunk_header header,
                const void *payload, size_t size)
{
    packer->chunk.count = 0;
    if (!packer->zstd)
        return;
    tune(packer->zstd, packing);
    make_room(packer, size);
    size_t stored = ZSTD_compress2(packer->zstd, packer->chunk.items + sizeof header,
                                   ZSTD_compressBound(size), payload, size);
    if (ZSTD_isError(stored))
        return;
    header.mark = CHUNK_MARK;
    header.stored_bytes = (uint32_t)stored;
    header.raw_bytes = (uint32_t)size;
    header.check = chunk_header_check(&header);
    memcpy(packer->chunk.items, &header, sizeof header);
    packer->chunk.count = sizeof header + stored;
}

/* No bytes stand for a chunk that there was no memory to pack. */
static int write_bytes(struct chunk_writer *writer, const void *bytes, size_t size)
{
    pthread_mutex_lock(&writer->lock);
    if (!writer->failure)
        STORE(writer->failure, size ? write_all(writer->fd, bytes, size) : -ENOMEM);
    int failure = writer->failure;
    if (!failure)
        STORE(writer->bytes, writer->bytes + size);
    pthread_mutex_unlock(&writer->lock);
    return failure;
}

void chunk_writer_init(struct chunk_writer *writer, int fd)
{
    *writer = (struct chunk_writer){.fd = fd, .lock = PTHREAD_MUTEX_INITIALIZER};
    chunk_packer_init(&writer->packer, 0);
    struct file_header header = {.version = FILE_VERSION};
    memcpy(header.magic, FILE_MAGIC, sizeof header.magic);
    write_bytes(writer, &header, sizeof header);
}

void chunk_writer_deinit(struct chunk_writer *writer)
{
    chunk_packer_deinit(&writer->packer);
}

int chunk_write_packed(struct chunk_writer *writer, const struct chunk_packer *packer)
{
    return write_bytes(writer, packer->chunk.items, packer->chunk.count);
}

int chunk_write(struct chunk_writer *writer, struct chunk_header header, const void *payload, size_t size)
{
    chunk_pack(&writer->packer, PACKING_SMALL, header, payload, size);
    return chunk_write_packed(writer, &writer->packer);
}
