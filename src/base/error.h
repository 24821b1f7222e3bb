/*
 * The one convention for errors:
 *
 * - A function that can fail returns a negative errno, or NULL with errno set. It never returns -1 or a
 *   positive errno for a failure. Zero and above mean success, and may carry a result.
 * - `bool` answers a question, such as whether a text matches or whether there is another item.
 * - Where the user needs words, the function also takes a struct error, last, and fills it when it fails,
 * with one line that gives the cause and the cure. Its callers pass that on unchanged.
 * - Only the command prints an error and chooses an exit status.
 * - A lack of heap memory is not returned: see memory_exhausted() in memory.h.
 */
#pragma once

#include "base/span.h"

#include <errno.h>

struct error {
    char text[1024];
    /* Some errors also point at a place in what the user wrote. */
    const char *reason; /* what is wrong there; NULL if this error points at nothing */
    char subject[512];  /* the user's text, escaped so that it is safe to print */
    size_t caret;       /* a column of `subject` */
    const char *source; /* the parser, as error_log names it; NULL for that of filters */
};

void error_format(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* Call it after the text has been set. `at` is an offset into `subject`. */
void error_point(struct error *error, const char *reason, struct span subject, size_t at);

/* Sets the text and yields -code. `code` is read first, so it may be errno; if that is 0, it yields -EIO. */
#define FAIL(error, code, ...)                                                                               \
    ({                                                                                                       \
        int failure_ = (code);                                                                               \
        error_format(error, __VA_ARGS__);                                                                    \
        failure_ > 0 ? -failure_ : -EIO;                                                                     \
    })
