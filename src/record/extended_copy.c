#include "record/extended_copy.h"

#include "base/io.h"
#include "format/chunk_reader.h"
#include "format/chunk_writer.h"

#include <errno.h>
#include <string.h>

#define COPY_BYTES (256 * KB)

/* The kernel may share the blocks between the two files. Where it cannot copy at all, this process does. */
static int copy_range(int from, int to, uint64_t start, uint64_t end)
{
    off_t offset = (off_t)start;
    while ((uint64_t)offset < end && copy_file_range(from, &offset, to, NULL, end - (uint64_t)offset, 0) > 0)
        continue;
    AUTO_FREE char *bytes = allocate_zeroed(COPY_BYTES, 1);
    int result = 0;
    for (uint64_t at = (uint64_t)offset; at < end && result == 0; at += COPY_BYTES) {
        size_t size = min_u64(COPY_BYTES, end - at);
        if ((result = read_all_at(from, at, size, bytes)) == 0)
            result = write_all(to, bytes, size);
    }
    return result;
}

/* Damaged bytes at the end stay before the new chunk, so that readers report them at the same offset. */
static uint64_t end_of_chunks(const struct chunk_reader *reader)
{
    struct chunk_header header;
    uint64_t offset = sizeof(struct file_header);
    uint64_t expected = offset;
    while (chunk_find(reader, &offset, &header))
        expected = offset += sizeof header + header.stored_bytes;
    return offset == expected || range_fits(offset, sizeof header, reader->size) ? offset : reader->size;
}

static int copy_chunks(const struct chunk_reader *from, int to, const void *entries, size_t size)
{
    if (size > CHUNK_MAX_BYTES)
        return -EFBIG;
    uint64_t end = end_of_chunks(from);
    int result = copy_range(from->fd, to, 0, end);
    if (result == 0 && size) {
        struct chunk_packer packer;
        chunk_packer_init(&packer, size);
        chunk_pack(&packer, PACKING_SMALL, (struct chunk_header){.type = CHUNK_CATALOG}, entries, size);
        result = packer.chunk.count ? write_all(to, packer.chunk.items, packer.chunk.count) : -ENOMEM;
        chunk_packer_deinit(&packer);
    }
    return result < 0 ? result : copy_range(from->fd, to, end, from->size);
}

int copy_with_catalog(int from, int to, const char *name, const void *entries, size_t size,
                      struct error *error)
{
    struct chunk_reader reader;
    int result = chunk_reader_init(&reader, from, "the trail", error);
    if (result < 0)
        return result;
    result = copy_chunks(&reader, to, entries, size);
    chunk_reader_deinit(&reader);
    if (result < 0)
        return FAIL(error, -result, "cannot write %.800s: %s; name another file with -o", name,
                    strerror(-result));
    return 0;
}
