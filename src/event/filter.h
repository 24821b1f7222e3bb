/*
 * Event filters, in the kernel's language. One compiles to a list of tests, each of which names the test to
 * run next, or the verdict. Nothing here allocates.
 */
#pragma once

#include "event/event_format.h"

#define FILTER_MAX_TESTS 64
#define FILTER_TEXT_BYTES 2048
#define FILTER_MAX_NESTING 32

enum filter_verdict {
    FILTER_REJECT = FILTER_MAX_TESTS,
    FILTER_ACCEPT,
};

enum filter_check {
    CHECK_RANGE, /* value - low <= span, which serves every comparison of integers */
    CHECK_REAL_RANGE,
    CHECK_BITS,
    CHECK_TEXT,
    CHECK_GLOB,
};

enum filter_source {
    SOURCE_FIELD,
    SOURCE_DYNAMIC_FIELD,
    SOURCE_ID,
    SOURCE_ZERO, /* a common field that means nothing in a program */
    SOURCE_TID,
    SOURCE_CPU,
    SOURCE_COMM,
};

struct filter_test {
    uint64_t low;  /* or the bits, or where the text starts */
    uint64_t span; /* or the text's length */
    uint16_t offset;
    uint16_t size;
    uint8_t check;
    uint8_t source;
    bool is_signed;
    uint8_t next[2]; /* if it fails; if it holds */
};

struct filter {
    uint32_t count;
    bool needs_context;
    bool is_one_range; /* filter_field_in_range() is enough */
    struct filter_test tests[FILTER_MAX_TESTS];
    char text[FILTER_TEXT_BYTES];
};

struct filter_failure {
    const char *message; /* the kernel's */
    size_t caret;        /* the column that the kernel points at */
    bool lacks_field;
};

/* With no `format`, it only checks the syntax. */
bool filter_compile(struct filter *filter, struct span text, const struct event_format *format,
                    struct filter_failure *failure);

/* The common fields. */
struct filter_context {
    uint32_t event;
    uint32_t tid;
    uint32_t cpu;
    const char *comm;
};

/* Safe in a signal handler. `context` may be NULL unless the filter needs it. */
bool filter_accepts(const struct filter *filter, struct event_record record,
                    const struct filter_context *context);

/* For a test whose check is CHECK_RANGE, and whose source is SOURCE_FIELD. */
ALWAYS_INLINE bool filter_field_in_range(const struct filter_test *test, const uint8_t *record)
{
    return integer_at(record + test->offset, test->size, test->is_signed) - test->low <= test->span;
}

/* Maps the bits of a float or a double to an integer of the same order. */
static inline uint64_t real_rank(uint64_t bits, size_t size)
{
    uint64_t sign = UINT64_C(1) << (size * 8 - 1);
    return (UINT64_C(1) << 63) + (bits & sign ? -(bits & ~sign) : bits);
}
