#include "event/filter/number.h"

#include "arch/cpu.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

#define FLOAT_INFINITY UINT64_C(0x7f800000)
#define DOUBLE_INFINITY UINT64_C(0x7ff0000000000000)

/* Accepts decimal, hexadecimal and octal, as C does. */
static bool parse_integer(struct span text, const struct catalog_field *field, uint64_t *value)
{
    bool is_signed = field->kind == FTRAIL_KIND_SIGNED;
    bool negative = span_starts_with(text, "-");
    text = span_after(text, negative);
    unsigned base = span_starts_with(text, "0") ? 8 : 10;
    if (span_starts_with(text, "0x") || span_starts_with(text, "0X"))
        base = 16;
    text = span_after(text, base == 16 ? 2 : 0);
    *value = 0;
    for (size_t i = 0; i < text.length; i++)
        if (digit_value(text.start[i]) >= base || __builtin_mul_overflow(*value, base, value) ||
            __builtin_add_overflow(*value, digit_value(text.start[i]), value))
            return false;
    if (!text.length || (negative && !is_signed))
        return false;
    /* Hexadecimal spells a field's bits, so 0xffffffff is an int's -1. */
    if (is_signed && base == 16 && !negative && *value >> (field->size * 8 - 1) <= 1)
        *value = integer_at(value, field->size, true);
    else if (is_signed && *value > (uint64_t)INT64_MAX + negative)
        return false;
    *value = negative ? -*value : *value;
    return true;
}

/*
 * Sets `bits` to those of the nearest float or double, as `size` says. No hook calls this, so it may use
 * vector registers.
 */
static ARCH_USES_VECTORS __attribute__((noinline)) bool parse_real(struct span text, size_t size,
                                                                   uint64_t *bits)
{
    char copy[64];
    /* The C locale is built in, so this allocates nothing. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    if (text.length >= sizeof copy || !plain)
        return false;
    memcpy(copy, text.start, text.length);
    copy[text.length] = '\0';
    char *end;
    union {
        float single;
        double real;
        uint64_t bits;
    } value = {.bits = 0};
    if (size == sizeof(float))
        value.single = strtof_l(copy, &end, plain);
    else
        value.real = strtod_l(copy, &end, plain);
    *bits = value.bits;
    return !*end;
}

/*
 * `least` and `most` are the field's smallest and largest values. As unsigned numbers they may be the other
 * way round, which the range test allows for.
 */
static void set_range(struct filter_test *test, enum comparison comparison, uint64_t value, uint64_t least,
                      uint64_t most, bool *inverted)
{
    uint64_t low =
        comparison == IS_AT_MOST || comparison == IS_LESS ? least : value + (comparison == IS_MORE);
    uint64_t high =
        comparison == IS_AT_LEAST || comparison == IS_MORE ? most : value - (comparison == IS_LESS);
    bool is_empty = (comparison == IS_LESS && value == least) || (comparison == IS_MORE && value == most);
    test->low = low;
    test->span = is_empty ? UINT64_MAX : high - low;
    *inverted = comparison == IS_NOT_EQUAL || is_empty;
}

const char *filter_compare_number(struct filter_test *test, const struct catalog_field *field,
                                  enum comparison comparison, struct span number, bool *inverted)
{
    bool is_real =
        field->kind == FTRAIL_KIND_REAL && (field->size == sizeof(float) || field->size == sizeof(double));
    if (field->shape != FTRAIL_SHAPE_SINGLE ||
        (is_real ? comparison == HAS_BITS : !field_holds_integers(field)))
        return "Illegal operation for field type";
    uint64_t value;
    if (!(is_real ? parse_real(number, field->size, &value) : parse_integer(number, field, &value)))
        return "Illegal integer value";
    test->is_signed = field->kind == FTRAIL_KIND_SIGNED;
    if (is_real) {
        /* NaNs rank beyond the infinities, so they are in no range. */
        uint64_t most =
            real_rank(field->size == sizeof(float) ? FLOAT_INFINITY : DOUBLE_INFINITY, field->size);
        test->check = CHECK_REAL_RANGE;
        set_range(test, comparison, real_rank(value, field->size), -most, most, inverted);
    } else if (comparison == HAS_BITS) {
        test->check = CHECK_BITS;
        test->low = value;
    } else {
        uint64_t least = test->is_signed ? (uint64_t)INT64_MIN : 0;
        test->check = CHECK_RANGE;
        set_range(test, comparison, value, least, least - 1, inverted);
    }
    return NULL;
}
