#include "read/unpacking.h"

#include "base/memory.h"

#include <dlfcn.h>
#include <lzma.h>
#include <string.h>
#include <zstd.h>

/* That is four times what "xz -9" needs. zstd has a limit of its own. */
#define XZ_MOST_MEMORY (256 * MB)

struct unpacker {
    const char *packer;
    struct byte_source *packed;
    ZSTD_inBuffer in;
    bool is_drained; /* `packed` has no more */
    bool is_whole;   /* what has been unpacked so far ends where a file may end */
    bool has_ended;
    ZSTD_DStream *zstd; /* NULL for xz */
    void *liblzma;
    lzma_stream xz;
    __typeof__(lzma_code) *xz_code;
    __typeof__(lzma_end) *xz_end;
    char buffer[64 * KB];
};

const char *packer_of(struct span start)
{
    /* pzstd starts with a frame that is to be skipped. */
    static const char *const magics[][2] = {
        {"\x28\xb5\x2f\xfd", "zstd"},
        {"\x50\x2a\x4d\x18", "zstd"},
        {"\xfd\x37zXZ", "xz"},
        {"\x1f\x8b", "gzip"},
        {"BZh", "bzip2"},
        {"\x04\x22\x4d\x18", "lz4"},
        {"LZIP", "lzip"},
        {"PK\x03\x04", "zip"},
        {"7z\xbc\xaf", "7z"},
    };
    for (size_t i = 0; i < COUNT_OF(magics); i++)
        if (span_starts_with(start, magics[i][0]))
            return magics[i][1];
    return NULL;
}

/* Nothing links liblzma, so that ftrail also runs without it. */
static bool start_xz(struct unpacker *unpacker)
{
    void *library = unpacker->liblzma = dlopen("liblzma.so.5", RTLD_NOW);
    __typeof__(lzma_stream_decoder) *start = library ? dlsym(library, "lzma_stream_decoder") : NULL;
    if (!start)
        return false;
    unpacker->xz_code = dlsym(library, "lzma_code");
    unpacker->xz_end = dlsym(library, "lzma_end");
    return unpacker->xz_code && unpacker->xz_end &&
           start(&unpacker->xz, XZ_MOST_MEMORY, LZMA_CONCATENATED) == LZMA_OK;
}

int unpacker_create(const char *packer, struct byte_source *packed, struct unpacker **unpacker,
                    struct error *error)
{
    struct unpacker *made = allocate_zeroed(1, sizeof *made);
    made->packer = packer;
    made->packed = packed;
    if (strcmp(packer, "zstd") == 0)
        made->zstd = ZSTD_createDStream();
    if (made->zstd || (strcmp(packer, "xz") == 0 && start_xz(made))) {
        *unpacker = made;
        return 0;
    }
    unpacker_destroy(made);
    return FAIL(error, ENOTSUP, "it is compressed with %s; unpack it first", packer);
}

void unpacker_destroy(struct unpacker *unpacker)
{
    if (!unpacker)
        return;
    ZSTD_freeDStream(unpacker->zstd);
    if (unpacker->xz_end)
        unpacker->xz_end(&unpacker->xz);
    if (unpacker->liblzma)
        dlclose(unpacker->liblzma);
    free(unpacker);
}

/* Each of these two returns NULL, or what is wrong. */
static const char *step_zstd(struct unpacker *unpacker, ZSTD_outBuffer *out)
{
    if (unpacker->is_drained && unpacker->is_whole)
        return NULL;
    size_t result = ZSTD_decompressStream(unpacker->zstd, out, &unpacker->in);
    unpacker->is_whole = !result;
    return ZSTD_isError(result) ? ZSTD_getErrorName(result) : NULL;
}

static const char *step_xz(struct unpacker *unpacker, ZSTD_outBuffer *out)
{
    lzma_stream *xz = &unpacker->xz;
    xz->next_in = (const uint8_t *)unpacker->in.src + unpacker->in.pos;
    xz->avail_in = unpacker->in.size - unpacker->in.pos;
    xz->next_out = (uint8_t *)out->dst + out->pos;
    xz->avail_out = out->size - out->pos;
    lzma_ret result = unpacker->xz_code(xz, unpacker->is_drained ? LZMA_FINISH : LZMA_RUN);
    unpacker->in.pos = unpacker->in.size - xz->avail_in;
    out->pos = out->size - xz->avail_out;
    unpacker->is_whole = result == LZMA_STREAM_END;
    if (result == LZMA_OK || result == LZMA_STREAM_END || result == LZMA_BUF_ERROR)
        return NULL;
    return result == LZMA_MEMLIMIT_ERROR ? "that takes too much memory" : "it is damaged";
}

ssize_t unpacker_read(struct unpacker *unpacker, void *bytes, size_t size, struct error *error)
{
    ZSTD_outBuffer out = {bytes, size, 0};
    while (out.pos < size && !unpacker->has_ended) {
        if (unpacker->in.pos == unpacker->in.size && !unpacker->is_drained) {
            ssize_t got =
                unpacker->packed->read(unpacker->packed, unpacker->buffer, sizeof unpacker->buffer, error);
            if (got < 0)
                return got;
            unpacker->in = (ZSTD_inBuffer){unpacker->buffer, (size_t)got, 0};
            unpacker->is_drained = !got;
        }
        size_t before = out.pos;
        const char *problem = unpacker->zstd ? step_zstd(unpacker, &out) : step_xz(unpacker, &out);
        if (problem)
            return FAIL(error, EIO, "it is compressed with %s, and cannot be unpacked: %s", unpacker->packer,
                        problem);
        unpacker->has_ended = unpacker->is_drained && (out.pos == before || unpacker->is_whole);
    }
    return (ssize_t)out.pos;
}

bool unpacker_is_cut(const struct unpacker *unpacker)
{
    return unpacker->has_ended && !unpacker->is_whole;
}
