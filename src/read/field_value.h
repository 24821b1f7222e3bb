/* One named value of a trace: a field of an event, or an argument or the result of a call. */
#pragma once

#include "base/span.h"

enum field_kind {
    FIELD_SIGNED,
    FIELD_UNSIGNED,
    FIELD_POINTER,
    FIELD_REAL,
    FIELD_TEXT, /* not yet safe to print. An array is "{1,2}" */
};

struct field_value { // NOLINT(clang-analyzer-optin.performance.Padding): initializers rely on the order
    const char *name;
    enum field_kind kind;
    uint64_t bits;
    double real;
    struct span text;
    bool is_boolean;     /* it is FIELD_UNSIGNED, and a format that has true and false should use those */
    bool is_hexadecimal; /* it is FIELD_UNSIGNED, and was fetched as an address or as bits */
};

typedef void field_callback(void *context, const struct field_value *field);
