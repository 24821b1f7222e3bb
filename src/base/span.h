/* Text that need not end in a NUL, and the classes of characters that do not depend on the locale. */
#pragma once

#include "base/base.h"

struct span {
    const char *start;
    size_t length;
};

static inline struct span span_of(const char *text)
{
    return (struct span){text, __builtin_strlen(text)};
}

static inline struct span span_between(const char *start, const char *end)
{
    return (struct span){start, (size_t)(end - start)};
}

static inline struct span span_after(struct span span, size_t skipped)
{
    return (struct span){span.start + skipped, span.length - skipped};
}

static inline bool spans_equal(struct span a, struct span b)
{
    return a.length == b.length && __builtin_memcmp(a.start, b.start, a.length) == 0;
}

static inline bool span_is(struct span span, const char *text)
{
    return spans_equal(span, span_of(text));
}

static inline bool span_starts_with(struct span span, const char *prefix)
{
    size_t length = __builtin_strlen(prefix);
    return span.length >= length && __builtin_memcmp(span.start, prefix, length) == 0;
}

/* The index of the first `wanted`, or the span's length if there is none. */
static inline size_t span_find(struct span span, char wanted)
{
    size_t at = 0;
    while (at < span.length && span.start[at] != wanted)
        at++;
    return at;
}

static inline bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline bool is_blank(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

/* Whether it can be part of a C identifier. */
static inline bool is_word_character(char c)
{
    return is_digit(c) || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_' || (c & 0x80);
}

/* The value of a digit in any base up to 16, or 16 if `c` is no such digit. */
static inline unsigned digit_value(char c)
{
    if (is_digit(c))
        return (unsigned)(c - '0');
    unsigned lower = (unsigned char)c | 0x20U;
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : 16;
}
