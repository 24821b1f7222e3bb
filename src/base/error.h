/* A failing function returns a negative errno and leaves one line for the user: the cause and the cure. */
#pragma once

#include "base/span.h"

struct error {
    char text[1024];
    /* Some also point into what the user wrote. */
    const char *reason; /* NULL if this one does not */
    char subject[512];  /* safe to print */
    size_t caret;       /* a column in it */
};

void error_format(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* After the text has been set. `at` is an offset into `subject`. */
void error_point(struct error *error, const char *reason, struct span subject, size_t at);

/* Sets the text and yields -code. `code` is read first, so it may be errno. */
#define FAIL(error, code, ...)                                                                               \
    ({                                                                                                       \
        int failure_ = (code);                                                                               \
        error_format(error, __VA_ARGS__);                                                                    \
        failure_ > 0 ? -failure_ : -1;                                                                       \
    })
