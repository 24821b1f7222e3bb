/*
 * liblzma is mapped as a private library, just for the unpacking. Its checksum code depends on its
 * constructors, which are not run for a private library. So the .xz container is parsed here, and only the
 * raw decoder is called, which checks its own input.
 */
#include "elf/debug/xz.h"

#include "base/pages.h"
#include "elf/private_library.h"

#include <errno.h>
#include <lzma.h>
#include <string.h>

#define UNPACKED_MAX_BYTES (1024 * MB)
#define ALIGNMENT 4

/* liblzma's allocator. Each allocation is preceded by its size, which release() needs. */
static void *allocate(void *unused, size_t count, size_t size)
{
    (void)unused;
    size_t bytes = sizeof(max_align_t) + count * size;
    max_align_t *head = pages_create(bytes);
    return head ? (max_align_t *)memcpy(head, &bytes, sizeof bytes) + 1 : NULL;
}

static void release(void *unused, void *bytes)
{
    (void)unused;
    if (!bytes)
        return;
    max_align_t *head = (max_align_t *)bytes - 1;
    size_t size;
    memcpy(&size, head, sizeof size);
    pages_destroy(head, size);
}

/* The index lies before the footer, and has two sizes for each block. */
struct xz_index {
    struct cursor records;
    uint32_t count;
};

static struct xz_index read_index(struct cursor stream)
{
    static const uint8_t magic[] = {0xfd, '7', 'z', 'X', 'Z', 0};
    const void *header = cursor_take(&stream, LZMA_STREAM_HEADER_SIZE);
    if (!header || memcmp(header, magic, sizeof magic) != 0 || cursor_left(&stream) < LZMA_STREAM_HEADER_SIZE)
        return (struct xz_index){0};
    struct cursor footer = cursor_over(stream.end - LZMA_STREAM_HEADER_SIZE, LZMA_STREAM_HEADER_SIZE);
    cursor_take(&footer, sizeof(uint32_t));
    size_t bytes = ((size_t)cursor_u32(&footer) + 1) * ALIGNMENT;
    if (bytes > cursor_left(&stream) - LZMA_STREAM_HEADER_SIZE)
        return (struct xz_index){0};
    struct xz_index index = {cursor_over(stream.end - LZMA_STREAM_HEADER_SIZE - bytes + 1, bytes - 1), 0};
    index.count = cursor_varint(&index.records);
    return index;
}

/* Returns 0 if the index is damaged. */
static size_t unpacked_size(struct xz_index index)
{
    size_t size = 0;
    for (uint32_t i = 0; i < index.count && !index.records.failed; i++) {
        cursor_varint(&index.records);
        size += cursor_varint(&index.records);
    }
    return index.records.failed ? 0 : size;
}

static bool unpack_block(__typeof__(lzma_raw_buffer_decode) *decode, struct cursor block, uint8_t *out,
                         size_t size)
{
    enum {
        MORE_FILTERS = 3
    };
    /* A block's header starts with one byte for its own size, and one of flags. */
    const uint8_t *header = cursor_take(&block, 2);
    if (!header || (header[1] & MORE_FILTERS) || !cursor_take(&block, (header[0] + 1U) * ALIGNMENT - 2))
        return false;
    lzma_options_lzma options = {.dict_size = (uint32_t)max_u64(size, LZMA_DICT_SIZE_MIN)};
    lzma_filter filters[] = {{LZMA_FILTER_LZMA2, &options}, {LZMA_VLI_UNKNOWN, NULL}};
    size_t read = 0;
    size_t written = 0;
    return decode(filters, &(lzma_allocator){allocate, release, NULL}, block.at, &read, cursor_left(&block),
                  out, &written, size) == LZMA_OK &&
           written == size;
}

static int unpack_blocks(struct cursor stream, struct xz_index index, uint8_t *out)
{
    struct private_library library;
    int result = private_library_search(&library, "liblzma.so.5", IMPORTS_UNREACHED);
    if (result < 0)
        return result;
    __typeof__(lzma_raw_buffer_decode) *decode = private_library_find(&library, "lzma_raw_buffer_decode");
    bool works = decode && cursor_take(&stream, LZMA_STREAM_HEADER_SIZE);
    for (uint32_t i = 0; works && i < index.count; i++) {
        size_t packed = cursor_varint(&index.records);
        size_t size = cursor_varint(&index.records);
        const void *block = cursor_take(&stream, round_up(packed, ALIGNMENT));
        works = block && unpack_block(decode, cursor_over(block, packed), out, size);
        out += size;
    }
    private_library_close(&library);
    return works ? 0 : -EINVAL;
}

int xz_unpack(struct cursor stream, uint8_t **bytes, size_t *size)
{
    struct xz_index index = read_index(stream);
    *size = unpacked_size(index);
    if (!*size || *size > UNPACKED_MAX_BYTES)
        return -EINVAL;
    if (!(*bytes = pages_create(*size)))
        return -ENOMEM;
    int result = unpack_blocks(stream, index, *bytes);
    if (result < 0)
        pages_destroy(*bytes, *size);
    return result;
}
