#define ZSTD_STATIC_LINKING_ONLY /* for the name of one parameter */
#include "format/chunk_writer.h"

#include "base/io.h"

#include <errno.h>
#include <string.h>

/*
 * The recorder has to keep up with a program that does nothing but call. The time steps between records are
 * noise with few distinct values, so a thorough search for repeats is wasted on them, but entropy coding
 * pays. zstd turns entropy coding off at its quick levels unless it is asked for. A version of zstd that
 * lacks the parameter for that is given its ordinary level.
 */
static void tune(ZSTD_CCtx *zstd)
{
    enum {
        QUICK_LEVEL = -30,
        ORDINARY_LEVEL = 1,
        SHORTEST_REPEAT = 7
    };
    bool codes_entropy = !ZSTD_isError(ZSTD_CCtx_setParameter(zstd, ZSTD_c_literalCompressionMode, 1));
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_compressionLevel, codes_entropy ? QUICK_LEVEL : ORDINARY_LEVEL);
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_minMatch, SHORTEST_REPEAT);
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_checksumFlag, 1);
}

static int write_bytes(struct chunk_writer *writer, const void *bytes, size_t size)
{
    writer->failure = write_all(writer->fd, bytes, size);
    if (!writer->failure)
        writer->bytes += size;
    return writer->failure;
}

void chunk_writer_init(struct chunk_writer *writer, int fd)
{
    *writer = (struct chunk_writer){.fd = fd, .zstd = ZSTD_createCCtx()};
    if (!writer->zstd) {
        writer->failure = -ENOMEM;
        return;
    }
    tune(writer->zstd);
    struct file_header header = {.version = FILE_VERSION};
    memcpy(header.magic, FILE_MAGIC, sizeof header.magic);
    write_bytes(writer, &header, sizeof header);
}

void chunk_writer_deinit(struct chunk_writer *writer)
{
    ZSTD_freeCCtx(writer->zstd);
    free(writer->buffer.items);
}

int chunk_write(struct chunk_writer *writer, struct chunk_header header, const void *payload, size_t size)
{
    if (writer->failure)
        return writer->failure;
    size_t room = ZSTD_compressBound(size);
    ARRAY_RESERVE(writer->buffer, sizeof header + room);
    size_t stored = ZSTD_compress2(writer->zstd, writer->buffer.items + sizeof header, room, payload, size);
    if (ZSTD_isError(stored))
        return writer->failure = -ENOMEM;
    header.mark = CHUNK_MARK;
    header.stored_bytes = (uint32_t)stored;
    header.raw_bytes = (uint32_t)size;
    header.check = chunk_header_check(&header);
    memcpy(writer->buffer.items, &header, sizeof header);
    return write_bytes(writer, writer->buffer.items, sizeof header + stored);
}
