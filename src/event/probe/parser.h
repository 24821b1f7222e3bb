/* The steps that the parsers of a definition's head and of its fetches share. */
#pragma once

#include "event/probe/fetch.h"

struct probe_parser {
    struct probe_failure *failure;
    struct span rest; /* what is left of the current word */
    bool is_return;
    bool is_for_usdt;
};

static inline bool refuse(struct probe_parser *parser, const char *reason)
{
    *parser->failure = (struct probe_failure){reason, parser->rest.start};
    return false;
}

static inline bool take(struct probe_parser *parser, const char *text)
{
    bool is_next = span_starts_with(parser->rest, text);
    parser->rest = span_after(parser->rest, is_next ? __builtin_strlen(text) : 0);
    return is_next;
}

static inline struct span take_name(struct probe_parser *parser)
{
    struct span name = {parser->rest.start, 0};
    while (name.length < parser->rest.length && is_word_character(name.start[name.length]))
        name.length++;
    parser->rest = span_after(parser->rest, name.length);
    return name;
}

static inline bool take_number(struct probe_parser *parser, uint64_t *number)
{
    bool is_negative = take(parser, "-");
    unsigned base = take(parser, "0x") ? 16 : 10;
    size_t digits = 0;
    bool overflows = false;
    for (*number = 0; digits < parser->rest.length && digit_value(parser->rest.start[digits]) < base;
         digits++)
        overflows |= __builtin_mul_overflow(*number, base, number) ||
                     __builtin_add_overflow(*number, digit_value(parser->rest.start[digits]), number);
    *number = is_negative ? -*number : *number;
    parser->rest = span_after(parser->rest, digits);
    return digits && !overflows;
}
