/* Compiles a filter's comparison of a field with a number. */
#pragma once

#include "event/filter/filter.h"

/* The parser tries the operators in this order, so "<=" must come before "<", and ">=" before ">". */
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

/*
 * Fills in `test`. Returns the kernel's error message, or NULL on success. It sets `inverted` if the test
 * holds exactly when the comparison is false.
 */
const char *filter_compare_number(struct filter_test *test, const struct catalog_field *field,
                                  enum comparison comparison, struct span number, bool *inverted);
