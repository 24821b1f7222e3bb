#include "base/error.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

void error_format(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->text, sizeof error->text, format, arguments);
    va_end(arguments);
    error->reason = error->source = NULL;
}

void error_point(struct error *error, const char *reason, struct span subject, size_t at)
{
    /* Of a long text, the part around the caret is shown. */
    size_t room = (sizeof error->subject - 1) / 4;
    size_t skipped = subject.length > room ? excess_over(at, room / 2) : 0;
    subject = (struct span){subject.start + skipped, min_u64(subject.length - skipped, room)};
    char *end =
        text_put_escaped(error->subject, (struct span){subject.start, min_u64(at - skipped, subject.length)});
    error->caret = 0;
    for (const char *c = error->subject; c < end; c++)
        error->caret += (*c & 0xc0) != 0x80;
    *text_put_escaped(error->subject, subject) = '\0';
    error->reason = reason;
}
