#define ZSTD_STATIC_LINKING_ONLY /* for the name of one parameter */
#include "format/chunk_writer.h"

#include "base/io.h"
#include "format/contents.h"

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
static void write_bytes(struct chunk_writer *writer, const void *bytes, size_t size)
{
    if (!writer->failure)
        STORE(writer->failure, size ? write_all(writer->fd, bytes, size) : -ENOMEM);
    if (!writer->failure)
        STORE(writer->bytes, writer->bytes + size);
}

void chunk_writer_init(struct chunk_writer *writer, int fd)
{
    *writer = (struct chunk_writer){.fd = fd,
                                    .lock = PTHREAD_MUTEX_INITIALIZER,
                                    .list.count = sizeof(struct contents_head),
                                    .outline = allocate_zeroed(1, sizeof *writer->outline)};
    chunk_packer_init(&writer->packer, 0);
    chunk_packer_init(&writer->list_packer, 0);
    struct file_header header = {.version = FILE_VERSION};
    memcpy(header.magic, FILE_MAGIC, sizeof header.magic);
    write_bytes(writer, &header, sizeof header);
}

void chunk_writer_deinit(struct chunk_writer *writer)
{
    chunk_packer_deinit(&writer->packer);
    chunk_packer_deinit(&writer->list_packer);
    free(writer->list.items);
    free(writer->outline);
}

static void list_chunk(struct chunk_writer *writer, const uint8_t *chunk, struct cursor outline)
{
    struct contents_entry entry = {.outline_bytes = outline.failed ? 0 : cursor_left(&outline)};
    memcpy(&entry.header, chunk, sizeof entry.header);
    entry.header.mark = entry.header.check = 0;
    ARRAY_APPEND(writer->list, &entry, sizeof entry);
    ARRAY_APPEND(writer->list, outline.at, entry.outline_bytes);
    writer->listed_chunks++;
}

static void write_contents(struct chunk_writer *writer)
{
    struct contents_head head = {writer->bytes, writer->last_contents};
    memcpy(writer->list.items, &head, sizeof head);
    chunk_pack(&writer->list_packer, PACKING_SMALL, (struct chunk_header){.type = CHUNK_CONTENTS},
               writer->list.items, writer->list.count);
    write_bytes(writer, writer->list_packer.chunk.items, writer->list_packer.chunk.count);
    writer->last_contents = head.offset;
    writer->list.count = sizeof head;
    writer->listed_chunks = 0;
}

int chunk_write_packed(struct chunk_writer *writer, const struct chunk_packer *packer, struct cursor outline)
{
    pthread_mutex_lock(&writer->lock);
    write_bytes(writer, packer->chunk.items, packer->chunk.count);
    int failure = writer->failure;
    if (!failure)
        list_chunk(writer, packer->chunk.items, outline);
    if (!failure && (writer->listed_chunks == CONTENTS_MOST_CHUNKS ||
                     writer->bytes - writer->last_contents >= CONTENTS_MOST_SPAN))
        write_contents(writer);
    pthread_mutex_unlock(&writer->lock);
    return failure;
}

int chunk_write(struct chunk_writer *writer, struct chunk_header header, const void *payload, size_t size)
{
    /* A trace of many short files would otherwise have few of its chunks listed. */
    if (header.type == CHUNK_END) {
        pthread_mutex_lock(&writer->lock);
        if (writer->listed_chunks)
            write_contents(writer);
        pthread_mutex_unlock(&writer->lock);
    }
    chunk_pack(&writer->packer, PACKING_SMALL, header, payload, size);
    return chunk_write_packed(writer, &writer->packer,
                              header.type == CHUNK_RECORDS
                                  ? outline_of_columns(writer->outline, payload, size)
                                  : (struct cursor){0});
}
