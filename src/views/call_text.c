#include "views/call_text.h"

#include "base/text.h"
#include "event/print/stale.h"
#include "event/probe/definition.h"
#include "views/output.h"

/* The 8 hexadecimal digits of a number, worked out side by side, and with the first in the lowest byte. */
static uint64_t hexadecimal_digits(uint32_t value)
{
    const uint64_t ones = UINT64_MAX / UINT8_MAX;
    uint64_t digits = (value | (uint64_t)value << 16) & UINT64_C(0x0000ffff0000ffff);
    digits = (digits | digits << 8) & UINT64_C(0x00ff00ff00ff00ff);
    digits = __builtin_bswap64((digits | digits << 4) & 0xf * ones);
    return digits + '0' * ones + ((digits + 6 * ones) >> 4 & ones) * ('a' - '9' - 1);
}

/* It may write up to 15 bytes past the new end. */
static char *put_hexadecimal(char *at, uint64_t value)
{
    unsigned zeros = (unsigned)__builtin_clzll(value | 1) / 4;
    value <<= 4 * zeros;
    uint64_t digits[] = {hexadecimal_digits((uint32_t)(value >> 32)), hexadecimal_digits((uint32_t)value)};
    return (char *)memcpy(PUT_LITERAL(at, "0x"), digits, sizeof digits) + sizeof digits - zeros;
}

/* This gives what the print format would, about ten times as fast. Most calls have only such values. */
static char *put_plain_values(char *at, const struct decoded_values *decoded, bool with_names)
{
    const struct value_decoder *decoder = decoded->decoder;
    for (const struct fetch *fetch = decoder->fetches; fetch < decoder->fetches + decoder->count; fetch++) {
        uint64_t number = decoded_number(decoded, fetch);
        if (fetch > decoder->fetches)
            at = PUT_LITERAL(at, ", ");
        if (with_names)
            at = PUT_LITERAL(put_bytes(at, fetch->name.start, fetch->name.length), "=");
        if (fetch->style == FETCH_UNKNOWN)
            *at++ = '?';
        else if (fetch->style == FETCH_HEXADECIMAL)
            at = put_hexadecimal(at, number);
        else if (fetch->style == FETCH_SIGNED && (int64_t)number < 0)
            at = put_digits(PUT_LITERAL(at, "-"), -number, digit_count(-number));
        else
            at = put_digits(at, number, digit_count(number));
    }
    return at;
}

/* Writes the text, cut so that `most` bytes hold it when it has been escaped. */
static char *put_cut(char *at, struct span text, size_t most)
{
    size_t length = min_u64(text.length, most / 4 - 1);
    at = text_put_escaped(at, (struct span){text.start, length});
    return length < text.length ? PUT_LITERAL(at, "...") : at;
}

static char *put_values(char *at, const struct decoded_values *decoded, bool are_arguments)
{
    struct value_decoder *decoder = decoded->decoder;
    char room[EVENT_TEXT_MAX_BYTES];
    at = decoder->is_plain ? put_plain_values(at, decoded, are_arguments)
                           : put_cut(at, event_text(&decoder->type, decoded->record, NULL, room),
                                     CALL_TEXT_MAX_BYTES * 3 / 4);
    if (are_arguments && (decoder->flags & SIGNATURE_HAS_MORE))
        at = PUT_LITERAL(at, ", ...");
    struct span stale = UNLIKELY(decoder->stale_names) ? decoded_stale_fields(decoded, room) : span_of("");
    if (LIKELY(!stale.length))
        return at;
    at = put_cut(PUT_LITERAL(at, STALE_FIELDS_MARK), stale, CALL_TEXT_MAX_BYTES / 8);
    return PUT_LITERAL(at, "]");
}

char *put_arguments(char *at, struct symbols *symbols, const struct call_values *values)
{
    struct decoded_values decoded;
    return call_decode_arguments(symbols, values, &decoded) ? put_values(at, &decoded, true) : at;
}

char *put_typed_result(char *at, struct symbols *symbols, const struct call_values *values)
{
    struct decoded_values decoded;
    return call_decode_result(symbols, values, &decoded) ? put_values(at, &decoded, false) : at;
}
