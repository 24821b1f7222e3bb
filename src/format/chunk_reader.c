#include "format/chunk_reader.h"

#include "base/io.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#define SEARCH_WINDOW (64 * KB)

int chunk_reader_init(struct chunk_reader *reader, int fd, const char *name, struct error *error)
{
    *reader = (struct chunk_reader){.fd = fd};
    struct stat status = {0};
    struct file_header header = {0};
    int result = fstat(fd, &status) < 0 ? -errno : read_all_at(fd, 0, sizeof header, &header);
    if (result < 0 && result != -ENODATA)
        return FAIL(error, -result, "cannot read %s: %s", name, strerror(-result));
    if (result < 0 || memcmp(header.magic, FILE_MAGIC, sizeof header.magic) != 0)
        return FAIL(error, EINVAL, "%s is not a trail%s; 'ftrail record' makes one", name,
                    status.st_size ? "" : " (it is empty)");
    if (!header.version || header.version > FILE_VERSION)
        return FAIL(error, ENOTSUP,
                    "%s has format version %u, and this ftrail reads up to %d; use a newer one", name,
                    header.version, FILE_VERSION);
    reader->size = (uint64_t)status.st_size;
    reader->version = header.version;
    return 0;
}

struct chunk_reader chunk_reader_twin(const struct chunk_reader *reader)
{
    return (struct chunk_reader){.fd = reader->fd, .size = reader->size, .version = reader->version};
}

void chunk_reader_deinit(struct chunk_reader *reader)
{
    ZSTD_freeDCtx(reader->zstd);
    free(reader->stored.items);
}

bool chunk_has_sound_sizes(const struct chunk_header *header)
{
    return header->raw_bytes <= CHUNK_MAX_BYTES &&
           header->stored_bytes <= ZSTD_compressBound(header->raw_bytes);
}

static bool is_sound(const struct chunk_header *header)
{
    return header->mark == CHUNK_MARK && header->check == chunk_header_check(header) &&
           chunk_has_sound_sizes(header);
}

bool chunk_is_at(const struct chunk_reader *reader, uint64_t offset, struct chunk_header *header)
{
    return read_all_at(reader->fd, offset, sizeof *header, header) == 0 && is_sound(header) &&
           range_fits(offset + sizeof *header, header->stored_bytes, reader->size);
}

/* Moves `offset` to the next sound header. */
static bool search_header(const struct chunk_reader *reader, uint64_t *offset, struct chunk_header *header)
{
    uint8_t window[SEARCH_WINDOW];
    while (range_fits(*offset, sizeof *header, reader->size)) {
        size_t size = min_u64(sizeof window, reader->size - *offset);
        if (read_all_at(reader->fd, *offset, size, window) < 0)
            return false;
        for (size_t at = 0; at + sizeof *header <= size; at++, ++*offset) {
            memcpy(header, window + at, sizeof *header);
            if (is_sound(header))
                return true;
        }
    }
    return false;
}

bool chunk_find(const struct chunk_reader *reader, uint64_t *offset, struct chunk_header *header)
{
    if (read_all_at(reader->fd, *offset, sizeof *header, header) < 0)
        return false;
    if (!is_sound(header) && !search_header(reader, offset, header))
        return false;
    return range_fits(*offset + sizeof *header, header->stored_bytes, reader->size);
}

int chunk_unpack(struct chunk_reader *reader, uint64_t offset, const struct chunk_header *header, void *out)
{
    ARRAY_RESERVE(reader->stored, header->stored_bytes);
    int result = read_all_at(reader->fd, offset + sizeof *header, header->stored_bytes, reader->stored.items);
    if (result < 0)
        return result;
    if (!reader->zstd && !(reader->zstd = ZSTD_createDCtx()))
        memory_exhausted();
    size_t size =
        ZSTD_decompressDCtx(reader->zstd, out, header->raw_bytes, reader->stored.items, header->stored_bytes);
    return size == header->raw_bytes ? 0 : -EBADMSG;
}
