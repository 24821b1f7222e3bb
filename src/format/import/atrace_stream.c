#include "format/import/atrace_stream.h"

#include <errno.h>
#include <string.h>

/* Room for what adb and atrace say before the trace. */
#define HEAD_BYTES (4 * KB)
#define BATCH_BYTES (64 * KB)
#define DEFLATE_MOST_GROWTH 1032

static int hold(struct atrace_stream *stream, size_t wanted, struct error *error)
{
    for (ssize_t got = 1; got && stream->held.count < wanted; stream->held.count += (size_t)got) {
        ARRAY_RESERVE(stream->held, stream->held.count + BATCH_BYTES);
        got = stream->from->read(stream->from, stream->held.items + stream->held.count, BATCH_BYTES, error);
        if (got < 0)
            return (int)got;
    }
    return 0;
}

/* "x^" is the header of zlib's levels 2 to 5. atrace does not use them, and a task may be called so. */
static bool starts_zlib(struct span bytes)
{
    return span_starts_with(bytes, "x\x9c") || span_starts_with(bytes, "x\x01") ||
           span_starts_with(bytes, "x\xda");
}

/* Finds where the stream starts, and the line end that a terminal has made of each newline. */
static bool find_stream(struct span head, size_t *start, struct span *line_end)
{
    static const char label[] = "TRACE:";
    *start = 0;
    *line_end = span_of("\n");
    const char *found = memmem(head.start, head.length, label, strlen(label));
    if (starts_zlib(head) || !found)
        return starts_zlib(head);
    struct span rest = span_after(head, (size_t)(found - head.start) + strlen(label));
    static const char *const ends[] = {"\n", "\r\n", "\r\r\n"};
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        *line_end = span_of(ends[i]);
        *start = (size_t)(rest.start - head.start) + line_end->length;
        if (span_starts_with(rest, ends[i]))
            return starts_zlib(span_after(rest, line_end->length));
    }
    return false;
}

/*
 * Keeps only the zlib stream. Old versions of `adb shell`, and those for Windows, put carriage returns before
 * every newline, even among compressed bytes, so those are removed.
 */
static void keep_stream(struct atrace_stream *stream, size_t start, struct span line_end)
{
    char *bytes = stream->held.items;
    size_t kept = 0;
    for (size_t at = start; at < stream->held.count; at++) {
        if (bytes[at] == '\r' &&
            span_starts_with((struct span){bytes + at, stream->held.count - at}, line_end.start))
            at += line_end.length - 1;
        bytes[kept++] = bytes[at];
    }
    stream->held.count = kept;
}

static void rewind_inflater(struct atrace_stream *stream)
{
    inflateReset(&stream->inflater);
    stream->inflater.next_in = (Bytef *)stream->held.items;
    stream->inflater.avail_in = (uInt)stream->held.count;
    stream->has_ended = false;
}

static ssize_t read_packed(struct atrace_stream *stream, void *bytes, size_t size, struct error *error)
{
    if (stream->has_ended)
        return 0;
    z_stream *inflater = &stream->inflater;
    inflater->next_out = bytes;
    inflater->avail_out = (uInt)size;
    int code = inflate(inflater, Z_NO_FLUSH);
    if (code != Z_OK && code != Z_STREAM_END && code != Z_BUF_ERROR)
        return FAIL(error, EINVAL, "atrace's packed text is damaged (%s); fetch it with 'adb exec-out'",
                    inflater->msg ? inflater->msg : zError(code));
    stream->has_ended = code != Z_OK;
    stream->is_cut = code == Z_BUF_ERROR;
    return (ssize_t)(size - inflater->avail_out);
}

static ssize_t read_text(struct byte_source *source, void *bytes, size_t size, struct error *error)
{
    struct atrace_stream *stream = (struct atrace_stream *)source;
    if (stream->is_packed) {
        ssize_t got;
        while ((got = read_packed(stream, bytes, size, error)) == 0 && !stream->has_ended)
            continue;
        return got;
    }
    if (stream->given == stream->held.count)
        return stream->from->read(stream->from, bytes, size, error);
    size = min_u64(size, stream->held.count - stream->given);
    memcpy(bytes, stream->held.items + stream->given, size);
    stream->given += size;
    return (ssize_t)size;
}

/*
 * A zlib stream does not state its unpacked size, so it is unpacked once just to check that. This is quick
 * compared with parsing, and needs no memory.
 */
static int check_size(struct atrace_stream *stream, struct error *error)
{
    char bytes[BATCH_BYTES];
    while (!stream->has_ended) {
        ssize_t got = read_packed(stream, bytes, sizeof bytes, error);
        if (got < 0)
            return (int)got;
        if (stream->inflater.total_out > INPUT_MAX_BYTES)
            return refuse_input_size(error);
    }
    rewind_inflater(stream);
    return 0;
}

int atrace_stream_init(struct atrace_stream *stream, struct byte_source *from, struct error *error)
{
    *stream = (struct atrace_stream){.source.read = read_text, .from = from};
    int result = hold(stream, HEAD_BYTES, error);
    size_t start;
    struct span line_end;
    if (result < 0 || !find_stream((struct span){stream->held.items, min_u64(stream->held.count, HEAD_BYTES)},
                                   &start, &line_end))
        return result;
    if ((result = hold(stream, SIZE_MAX, error)) < 0)
        return result;
    keep_stream(stream, start, line_end);
    if (inflateInit(&stream->inflater) != Z_OK)
        return FAIL(error, ENOMEM, "out of memory");
    stream->is_packed = true;
    rewind_inflater(stream);
    return stream->held.count > INPUT_MAX_BYTES / DEFLATE_MOST_GROWTH ? check_size(stream, error) : 0;
}

void atrace_stream_deinit(struct atrace_stream *stream)
{
    if (stream->is_packed)
        inflateEnd(&stream->inflater);
    free(stream->held.items);
}
