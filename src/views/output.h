/* Buffered output with quick formatting, since a report can have a hundred million lines. The first error in
 * writing is kept, and later output is discarded. */
#pragma once

#include "base/base.h"

#include <string.h>

/* More than the longest line: two escaped names and a call's values, or an event's text; the deepest
 * indentation and the columns.
 */
#define OUTPUT_LINE_MAX (80 * KB)
#define OUTPUT_BATCH (192 * KB)

struct output {
    int fd;
    bool colour;
    int failure; /* a negative errno, or 0 */
    /* If set, it is called in place of write_all(). */
    int (*write)(void *context, const char *bytes, size_t size);
    void *context;
    char *end;
    char bytes[OUTPUT_BATCH + OUTPUT_LINE_MAX];
};

struct output *output_create(int fd, bool colour);
/* Flushes, and returns the failure. */
int output_destroy(struct output *output);

void output_flush(struct output *output);
void output_bytes(struct output *output, const char *bytes, size_t size);
/* Cuts what is longer than OUTPUT_LINE_MAX. */
void output_format(struct output *output, const char *format, ...) PRINTF_LIKE(2, 3);

/* Where to write up to OUTPUT_LINE_MAX bytes. Store the new end in output->end. */
static inline char *output_line(struct output *output)
{
    if (UNLIKELY(output->end - output->bytes >= (ptrdiff_t)OUTPUT_BATCH))
        output_flush(output);
    return output->end;
}

/* Each of these returns the new end. */

#define PUT_LITERAL(at, literal) ((char *)__builtin_mempcpy(at, literal, sizeof(literal) - 1))

static inline char *put_bytes(char *at, const char *bytes, size_t size)
{
    return (char *)memcpy(at, bytes, size) + size;
}

/* May write up to 32 spaces past the new end, where the next text overwrites them. */
static inline char *put_spaces(char *at, size_t count)
{
    size_t done = 0;
    do
        memset(at + done, ' ', 32);
    while ((done += 32) < count);
    return at + count;
}

static inline unsigned digit_count(uint64_t value)
{
    unsigned count = 1;
    for (; value >= 10; value /= 10)
        count++;
    return count;
}

/* The last `count` digits, with leading zeros. */
static inline char *put_digits(char *at, uint64_t value, unsigned count)
{
    for (unsigned i = count; i > 0; i--, value /= 10)
        at[i - 1] = (char)('0' + value % 10);
    return at + count;
}

/* Right-aligned in at least `width` columns. */
static inline char *put_number(char *at, uint64_t value, unsigned width)
{
    unsigned count = digit_count(value);
    return put_digits(put_spaces(at, excess_over(width, count)), value, count);
}

#define TIME_TEXT_BYTES 32
/* Writes a duration such as "12.345 ms", and returns `text`. */
char *time_text(uint64_t ns, char text[TIME_TEXT_BYTES]);

#define COLOUR_DIM "\033[2m"
#define COLOUR_BOLD "\033[1m"
#define COLOUR_RED "\033[31m"
#define COLOUR_YELLOW "\033[33m"
#define COLOUR_OFF "\033[0m"

static inline const char *colour_if(const struct output *output, const char *colour)
{
    return output->colour ? colour : "";
}

static inline char *put_colour(const struct output *output, char *at, const char *colour)
{
    return UNLIKELY(output->colour) ? stpcpy(at, colour) : at;
}
