#include "views/output.h"

#include "base/io.h"
#include "base/memory.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

struct output *output_create(int fd, bool colour)
{
    struct output *output = allocate_zeroed(1, sizeof *output);
    output->fd = fd;
    output->colour = colour;
    output->end = output->bytes;
    return output;
}

int output_destroy(struct output *output)
{
    output_flush(output);
    int failure = output->failure;
    free(output);
    return failure;
}

void output_flush(struct output *output)
{
    size_t size = (size_t)(output->end - output->bytes);
    if (!output->failure && size)
        output->failure = output->write ? output->write(output->context, output->bytes, size)
                                        : write_all(output->fd, output->bytes, size);
    output->end = output->bytes;
}

void output_bytes(struct output *output, const char *bytes, size_t size)
{
    for (size_t done = 0; done < size; done += OUTPUT_LINE_MAX)
        output->end = put_bytes(output_line(output), bytes + done, min_u64(size - done, OUTPUT_LINE_MAX));
}

void output_format(struct output *output, const char *format, ...)
{
    char *at = output_line(output);
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(at, OUTPUT_LINE_MAX, format, arguments);
    va_end(arguments);
    output->end = at + min_u64(length > 0 ? (size_t)length : 0, OUTPUT_LINE_MAX - 1);
}

char *time_text(uint64_t ns, char text[TIME_TEXT_BYTES])
{
    static const char *const names[] = {"us", "ms", "s"};
    uint64_t unit = NS_PER_US;
    size_t name = 0;
    for (; name + 1 < COUNT_OF(names) && ns >= unit * 1000; name++)
        unit *= 1000;
    snprintf(text, TIME_TEXT_BYTES, "%" PRIu64 ".%03" PRIu64 " %s", ns / unit, ns % unit / (unit / 1000),
             names[name]);
    return text;
}
