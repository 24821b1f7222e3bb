/*
 * Event filters, in the kernel's language. A filter compiles to a list of tests. For each of its two
 * outcomes, a test names the next test to run, or else the filter's result. Nothing here allocates.
 */
#pragma once

#include "event/event_format.h"

#define FILTER_MAX_TESTS 64
#define FILTER_TEXT_BYTES 2048
#define FILTER_MAX_NESTING 32

enum filter_result {
    FILTER_REJECT = FILTER_MAX_TESTS,
    FILTER_ACCEPT,
};

enum filter_check {
    CHECK_RANGE, /* value - low <= span, which serves every comparison of integers */
    CHECK_REAL_RANGE,
    CHECK_BITS,
    CHECK_TEXT,
    CHECK_GLOB,
    CHECK_FUNCTION, /* the value is an address within the function that the text names */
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
    uint64_t low;  /* or the mask of CHECK_BITS, or the text's offset in the filter's `text` */
    uint64_t span; /* or the text's length */
    uint16_t offset;
    uint16_t size;
    uint8_t check;
    uint8_t source;
    bool is_signed;
    uint8_t next[2]; /* a test's index or a filter_result: [0] if this test fails, [1] if it holds */
};

struct filter {
    uint32_t count;
    bool needs_context;
    bool is_one_range; /* filter_field_in_range() is enough */
    struct filter_test tests[FILTER_MAX_TESTS];
    char text[FILTER_TEXT_BYTES];
};

struct filter_failure {
    const char *message; /* worded as the kernel words it */
    size_t caret;        /* the column that the kernel points at */
    bool lacks_field;
};

/*
 * Returns -EINVAL, and fills `failure`, if `text` is not a valid filter. If `format` is NULL, only the syntax
 * is checked.
 */
int filter_compile(struct filter *filter, struct span text, const struct event_format *format,
                   struct filter_failure *failure);

struct filter_context;

/* Whether the address lies in the function that the operand of a FIELD.function stands for. */
typedef bool function_tester(const struct filter_context *context, struct span operand, uint64_t address);

/* The values of the common fields, such as common_pid, which a record does not hold itself. */
struct filter_context {
    uint32_t event;
    uint32_t tid;
    uint32_t cpu;
    const char *comm;
    function_tester *is_in_function; /* NULL for a record that has no addresses of a program */
};

/* This is safe in a signal handler. `context` may be NULL unless the filter has `needs_context` set. */
bool filter_accepts(const struct filter *filter, struct event_record record,
                    const struct filter_context *context);

#define FILTER_FUNCTION_SUFFIX ".function"
#define FILTER_NO_FUNCTION "Function not found"

/* Takes the operand of a FIELD.function off the start of `rest`. It may be in quotes. */
struct span filter_take_function(struct span *rest);
/* Finds the next such operand in the text of any number of filters. Returns false if there is none. */
bool filter_next_function(struct span *rest, struct span *operand);
/* Whether the operand is an address, which stands for the function that it lies in, and not a name. */
bool filter_function_address(struct span operand, uint64_t *address);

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
