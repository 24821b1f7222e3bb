#include "format/import/lines.h"

#include "base/memory.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>

#define BATCH_BYTES (64 * KB)

struct splitter {
    line_callback *take;
    void *context;
    bool follows_return;
    size_t length;
    char line[LINE_MAX_BYTES + 1];
    char raw[BATCH_BYTES];
    char decoded[2 * BATCH_BYTES];
};

int refuse_input_size(struct error *error)
{
    return FAIL(error, EFBIG, "it comes to more than %zu MB, which is the limit; cut it",
                INPUT_MAX_BYTES / MB);
}

/* Drops escape sequences and byte order marks, and makes blanks of the spaces that web pages leave. */
static size_t clean(char *line, size_t length)
{
    size_t kept = 0;
    for (size_t at = 0; at < length; at++) {
        if (line[at] == '\033' && line[at + 1] == '[')
            at += 2 + strspn(line + at + 2, "0123456789;?");
        else if (line[at] == '\xef' && strncmp(line + at, "\xef\xbb\xbf", 3) == 0)
            at += 2;
        else if (line[at] == '\xc2' && line[at + 1] == '\xa0')
            line[kept++] = (at++, ' ');
        else
            line[kept++] = (char)(line[at] ? line[at] : ' ');
    }
    while (kept && is_blank(line[kept - 1]))
        kept--;
    return kept;
}

static int end_line(struct splitter *splitter, bool is_cut, struct error *error)
{
    splitter->line[splitter->length] = '\0';
    size_t length = clean(splitter->line, splitter->length);
    splitter->line[length] = '\0';
    splitter->length = 0;
    return splitter->take(splitter->context, splitter->line, is_cut, error);
}

/* adb can end a line with two returns and a newline. */
static int split(struct splitter *splitter, const char *bytes, size_t size, struct error *error)
{
    int result = 0;
    for (size_t at = 0; at < size && result == 0; at++) {
        bool is_end = bytes[at] == '\n' || bytes[at] == '\r';
        if (is_end && !splitter->follows_return)
            result = end_line(splitter, false, error);
        else if (!is_end && splitter->length == LINE_MAX_BYTES)
            result = end_line(splitter, true, error);
        if (!is_end)
            splitter->line[splitter->length++] = bytes[at];
        splitter->follows_return = bytes[at] == '\r';
    }
    return result;
}

static const char *wide_encoding(const char *bytes, size_t size)
{
    if (size < 4)
        return NULL;
    if (memcmp(bytes, "\xff\xfe", 2) == 0 || (bytes[0] && !bytes[1] && bytes[2] && !bytes[3]))
        return "UTF-16LE";
    return memcmp(bytes, "\xfe\xff", 2) == 0 || (!bytes[0] && bytes[1] && !bytes[2] && bytes[3]) ? "UTF-16BE"
                                                                                                 : NULL;
}

/* Converts `raw` to UTF-8 and splits it. An incomplete last character stays in `raw`, its size in `held`. */
static int decode(struct splitter *splitter, iconv_t decoder, size_t *held, struct error *error)
{
    char *from = splitter->raw;
    char *to = splitter->decoded;
    size_t room = sizeof splitter->decoded;
    while (iconv(decoder, &from, held, &to, &room) == (size_t)-1 && errno == EILSEQ && *held >= 2) {
        from += 2;
        *held -= 2;
    }
    memmove(splitter->raw, from, *held);
    return split(splitter, splitter->decoded, (size_t)(to - splitter->decoded), error);
}

int lines_read(struct byte_source *source, line_callback *take, void *context, struct error *error)
{
    AUTO_FREE struct splitter *splitter = allocate_zeroed(1, sizeof *splitter);
    splitter->take = take;
    splitter->context = context;
    ssize_t got = source->read(source, splitter->raw, sizeof splitter->raw, error);
    const char *encoding = got > 0 ? wide_encoding(splitter->raw, (size_t)got) : NULL;
    iconv_t decoder = encoding ? iconv_open("UTF-8", encoding) : NULL;
    if (encoding && decoder == (iconv_t)-1)
        return FAIL(error, EINVAL, "it is %s, which this system's iconv lacks; convert it to UTF-8",
                    encoding);
    int result = 0;
    for (size_t held = 0; got > 0;) {
        held += (size_t)got;
        result =
            encoding ? decode(splitter, decoder, &held, error) : split(splitter, splitter->raw, held, error);
        held = encoding ? held : 0;
        got = result < 0 ? result
                         : source->read(source, splitter->raw + held, sizeof splitter->raw - held, error);
    }
    if (encoding)
        iconv_close(decoder);
    if (got < 0)
        return (int)got;
    return splitter->length ? end_line(splitter, false, error) : 0;
}
