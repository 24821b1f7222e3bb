/* A failing function returns a negative errno and leaves one line for the user: the cause and the cure. */
#pragma once

#include "base/base.h"

struct error {
    char text[1024];
};

void error_format(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* Sets the text and yields -code. `code` is read first, so it may be errno. */
#define FAIL(error, code, ...)                                                                               \
    ({                                                                                                       \
        int failure_ = (code);                                                                               \
        error_format(error, __VA_ARGS__);                                                                    \
        failure_ > 0 ? -failure_ : -1;                                                                       \
    })
