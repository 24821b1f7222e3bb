#include "event/conversion.h"

#include <string.h>

static bool is_one_of(char c, const char *set)
{
    return c && strchr(set, c);
}

static int take_number(const char **at, int absent)
{
    if (**at == '*') {
        ++*at;
        return NUMBER_IS_ARGUMENT;
    }
    int number = is_digit(**at) ? 0 : absent;
    for (; is_digit(**at); ++*at)
        number = (int)min_u64((uint64_t)number * 10 + digit_value(**at), CONVERSION_NUMBER_MAX);
    return number;
}

static enum conversion_type type_of(char letter, size_t size)
{
    if (is_one_of(letter, "di"))
        return CONVERTS_SIGNED;
    if (is_one_of(letter, "ouxXbB"))
        return CONVERTS_UNSIGNED;
    if (is_one_of(letter, "cC"))
        return CONVERTS_CHARACTER;
    if (is_one_of(letter, "aAeEfFgG"))
        return CONVERTS_REAL;
    if (letter == 's' && size == sizeof(int))
        return CONVERTS_STRING;
    return is_one_of(letter, "pnsS") ? CONVERTS_POINTER : CONVERTS_NOTHING;
}

bool conversion_next(const char **format, struct conversion *conversion)
{
    struct span rest = span_of(*format);
    *conversion = (struct conversion){.before = {*format, span_find(rest, '%')}, .size = sizeof(int)};
    const char *start = *format += conversion->before.length;
    if (!*start)
        return false;

    const char *at = start + 1;
    while (is_one_of(*at, "-+ #0'I"))
        at++;
    conversion->flags = span_between(start + 1, at);
    conversion->width = take_number(&at, NUMBER_ABSENT);
    conversion->precision = NUMBER_ABSENT;
    if (*at == '.') {
        at++;
        conversion->precision = take_number(&at, 0);
    }
    for (; is_one_of(*at, "hlLqjzZt"); at++)
        conversion->size = *at == 'h' ? (uint8_t)max_u64(conversion->size / 2U, 1) : sizeof(long);
    conversion->letter = *at;
    conversion->type = type_of(*at, conversion->size);
    at += *at != '\0';
    /* %ps and %pS are the kernel's conversions for a code address. */
    at += conversion->letter == 'p' && is_one_of(*at, "sS") && !is_word_character(at[1]);
    conversion->whole = span_between(start, at);
    *format = at;
    return true;
}
