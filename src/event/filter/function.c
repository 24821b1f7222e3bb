/* The operands of tests such as "call_site.function == parse". */
#include "event/filter/filter.h"

struct span filter_take_function(struct span *rest)
{
    if (span_starts_with(*rest, "\"") || span_starts_with(*rest, "'")) {
        struct span quoted = span_after(*rest, 1);
        quoted.length = span_find(quoted, *rest->start);
        *rest = span_after(*rest, min_u64(quoted.length + 2, rest->length));
        return quoted;
    }
    struct span word = {rest->start, 0};
    for (size_t open = 0; word.length < rest->length; word.length++) {
        char c = word.start[word.length];
        struct span ahead = span_after(*rest, word.length);
        if (is_blank(c) || (c == ')' && !open) || span_starts_with(ahead, "&&") ||
            span_starts_with(ahead, "||"))
            break;
        open += c == '(';
        open -= c == ')';
    }
    *rest = span_after(*rest, word.length);
    return word;
}

static void skip_blanks(struct span *rest)
{
    while (rest->length && is_blank(*rest->start))
        *rest = span_after(*rest, 1);
}

bool filter_next_function(struct span *rest, struct span *operand)
{
    while (rest->length) {
        char first = *rest->start;
        bool is_suffix = span_starts_with(*rest, FILTER_FUNCTION_SUFFIX);
        *rest = span_after(*rest, is_suffix ? sizeof FILTER_FUNCTION_SUFFIX - 1 : 1);
        if (first == '"' || first == '\'')
            *rest = span_after(*rest, min_u64(span_find(*rest, first) + 1, rest->length));
        skip_blanks(rest);
        if (is_suffix && (span_starts_with(*rest, "==") || span_starts_with(*rest, "!="))) {
            *rest = span_after(*rest, 2);
            skip_blanks(rest);
            *operand = filter_take_function(rest);
            return true;
        }
    }
    return false;
}

bool filter_function_address(struct span operand, uint64_t *address)
{
    unsigned base = span_starts_with(operand, "0x") ? 16 : 10;
    operand = span_after(operand, base == 16 ? 2 : 0);
    *address = 0;
    for (size_t i = 0; i < operand.length; i++)
        if (digit_value(operand.start[i]) >= base || __builtin_mul_overflow(*address, base, address) ||
            __builtin_add_overflow(*address, digit_value(operand.start[i]), address))
            return false;
    return operand.length > 0;
}
