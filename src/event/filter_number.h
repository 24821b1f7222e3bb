/* Compiles a filter's comparison of a field with a number. */
#pragma once

#include "event/filter.h"

/* A mark comes before any mark that it starts with. */
enum comparison {
    IS_EQUAL,
    IS_NOT_EQUAL,
    IS_AT_MOST,
    IS_AT_LEAST,
    IS_LESS,
    IS_MORE,
    HAS_BITS,
    MATCHES_GLOB,
    COMPARISON_COUNT,
};

/* Returns the kernel's message, or NULL. With `inverted`, the test holds when the comparison does not. */
const char *filter_compare_number(struct filter_test *test, const struct catalog_field *field,
                                  enum comparison comparison, struct span number, bool *inverted);
