#include "event/hist/terms.h"

#include <errno.h>

/* The kernel's limit. A longer sum can be split over several variables. */
#define MOST_OPERATORS 3
#define MOST_NESTING 8

const char *hist_modifier_name(enum hist_modifier modifier)
{
    static const char *const names[MODIFIER_COUNT] = {
        "",           "hex",  "sym",     "sym-offset", "execname", "syscall",
        "stacktrace", "log2", "buckets", "usecs",      "percent",  "graph",
    };
    return names[modifier];
}

struct span hist_trim(struct span text)
{
    while (text.length && is_blank(text.start[0]))
        text = span_after(text, 1);
    while (text.length && is_blank(text.start[text.length - 1]))
        text.length--;
    return text;
}

struct span hist_take_item(struct span *rest, char separator)
{
    struct span item = {rest->start, 0};
    for (size_t depth = 0; item.length < rest->length && (depth || item.start[item.length] != separator);
         item.length++) {
        depth += item.start[item.length] == '(';
        depth -= depth && item.start[item.length] == ')';
    }
    *rest = item.length < rest->length ? span_after(*rest, item.length + 1) : (struct span){0};
    return hist_trim(item);
}

bool hist_is_name(struct span text)
{
    for (size_t i = 0; i < text.length; i++)
        if (!is_word_character(text.start[i]))
            return false;
    return text.length > 0;
}

bool hist_parse_number(struct span text, uint64_t *number)
{
    unsigned base = span_starts_with(text, "0x") ? 16 : 10;
    text = span_after(text, base == 16 ? 2 : 0);
    *number = 0;
    for (size_t i = 0; i < text.length; i++)
        if (digit_value(text.start[i]) >= base || __builtin_mul_overflow(*number, base, number) ||
            __builtin_add_overflow(*number, digit_value(text.start[i]), number))
            return false;
    return text.length > 0;
}

static int add_term(const struct hist_parser *parser, struct hist_term term)
{
    struct hist_definition *definition = parser->definition;
    if (definition->term_count == HIST_MAX_TERMS)
        return hist_refuse(parser->failure, term.at, "Too many fields and operators",
                           "divide the work between two triggers");
    definition->terms[definition->term_count] = term;
    return definition->term_count++;
}

/* The text may go on with "=SIZE". */
static enum hist_modifier modifier_named(struct span text)
{
    for (unsigned modifier = MODIFIER_NONE + 1; modifier < MODIFIER_COUNT; modifier++)
        if (span_is((struct span){text.start, span_find(text, '=')}, hist_modifier_name(modifier)))
            return modifier;
    return MODIFIER_NONE;
}

static int parse_modifier(const struct hist_parser *parser, struct span text, struct hist_term *term)
{
    struct span word = {text.start, span_find(text, '=')};
    term->modifier = (uint8_t)modifier_named(text);
    const char *advice = NULL;
    if (term->modifier == MODIFIER_BUCKETS) {
        if (word.length == text.length ||
            !hist_parse_number(span_after(text, word.length + 1), &term->number) || !term->number ||
            term->number > INT64_MAX)
            advice = "give the buckets a size above 0, as in .buckets=100";
    } else if (!term->modifier || word.length < text.length) {
        advice = "the modifiers are hex, sym, sym-offset, execname, syscall, stacktrace, log2, buckets=SIZE, "
                 "usecs, percent and graph";
    } else if (term->modifier == MODIFIER_EXECNAME && !span_is(term->name, "common_pid")) {
        advice = "only common_pid takes .execname";
    } else if (term->modifier == MODIFIER_USECS && !span_is(term->name, HIST_TIMESTAMP)) {
        advice = "only common_timestamp takes .usecs; divide anything else by 1000";
    }
    return advice ? hist_refuse(parser->failure, text.start, "Invalid field modifier", advice) : 0;
}

/* A probe names its field for `request->kind` after the last member, so a trigger may say either. */
static struct span last_member(struct span name)
{
    for (size_t end = name.length; end >= 2; end--)
        if (name.start[end - 2] == '-' && name.start[end - 1] == '>')
            return span_after(name, end);
    return name;
}

int hist_parse_atom(const struct hist_parser *parser, struct span text)
{
    struct hist_term term = {.type = TERM_CONSTANT, .at = text.start};
    if (text.length && is_digit(text.start[0]))
        return hist_parse_number(text, &term.number)
                   ? add_term(parser, term)
                   : hist_refuse(parser->failure, text.start, "Expecting numeric literal", "");
    size_t dots = 0;
    for (size_t i = 0; i < text.length; i++)
        dots += text.start[i] == '.';
    struct span rest = text;
    if (dots >= 2) {
        term.system = hist_take_item(&rest, '.');
        term.event = rest.start ? hist_take_item(&rest, '.') : term.event;
        if (rest.start && modifier_named(term.event) && modifier_named(rest))
            return hist_refuse(parser->failure, rest.start, "Invalid field modifier",
                               "a field takes only one; arithmetic can do the work of .usecs");
        if (!rest.start || !hist_is_name(term.system) || !hist_is_name(term.event))
            return hist_refuse(parser->failure, text.start, "Invalid subsystem or event name",
                               "a full name is SYSTEM.EVENT.$VARIABLE");
    }
    term.name = hist_take_item(&rest, '.');
    term.type = span_starts_with(term.name, "$") ? TERM_REFERENCE : TERM_FIELD;
    term.name = term.type == TERM_REFERENCE ? span_after(term.name, 1) : last_member(term.name);
    if (!hist_is_name(term.name) || is_digit(term.name.start[0]))
        return hist_refuse(parser->failure, term.name.start,
                           term.type == TERM_FIELD ? "Couldn't find field" : "Couldn't find variable",
                           "a name is needed there, of letters, digits and _");
    if (term.type == TERM_FIELD && span_is(term.name, "stacktrace"))
        term.name = span_of(HIST_STACKTRACE);
    return rest.start && parse_modifier(parser, hist_trim(rest), &term) < 0 ? -EINVAL
                                                                            : add_term(parser, term);
}

/* A minus sign may also start a negation, or be part of "->" or of ".sym-offset". */
static bool is_subtraction(struct span text, size_t at)
{
    struct span before = hist_trim((struct span){text.start, at});
    if (!before.length || span_find(span_of(HIST_OPERATORS), before.start[before.length - 1]) < 4)
        return false;
    return !span_starts_with(span_after(text, at), "->") &&
           !(at >= 4 && span_starts_with(span_after(text, at - 4), ".sym-offset"));
}

/* Where the operator stands that is applied last, or the text's length if there is none. */
static size_t find_last_operator(struct span text)
{
    size_t additive = text.length;
    size_t multiplicative = text.length;
    for (size_t at = 0, depth = 0; at < text.length; at++) {
        char c = text.start[at];
        depth += c == '(';
        depth -= depth && c == ')';
        if (!depth && (c == '+' || (c == '-' && is_subtraction(text, at))))
            additive = at;
        else if (!depth && (c == '*' || c == '/'))
            multiplicative = at;
    }
    return additive < text.length ? additive : multiplicative;
}

/* Two constants become one, which is also how the kernel lists them. */
static int add_operation(const struct hist_parser *parser, struct hist_term term)
{
    struct hist_definition *definition = parser->definition;
    struct hist_term *left = &definition->terms[term.operands[0]];
    const struct hist_term *right = &definition->terms[term.operands[1]];
    if (term.type == TERM_QUOTIENT && right->type == TERM_CONSTANT && !right->number)
        return hist_refuse(parser->failure, right->at, "Division by zero", "");
    if (left->type != TERM_CONSTANT || right->type != TERM_CONSTANT)
        return add_term(parser, term);
    if (term.type == TERM_SUM)
        left->number += right->number;
    else if (term.type == TERM_DIFFERENCE)
        left->number -= right->number;
    else if (term.type == TERM_PRODUCT)
        left->number *= right->number;
    else
        left->number /= right->number;
    definition->term_count--;
    return term.operands[0];
}

struct expression_limits {
    unsigned operators;
    unsigned nesting;
};

static int parse_within(const struct hist_parser *parser, struct span text, struct expression_limits *limits);

static int parse_operand(const struct hist_parser *parser, struct span text, struct expression_limits *limits)
{
    bool negates = span_starts_with(text, "-");
    if (!negates && !span_starts_with(text, "("))
        return hist_parse_atom(parser, text);
    if (!negates && text.start[text.length - 1] != ')')
        return hist_refuse(parser->failure, text.start, "No closing paren found", "");
    limits->nesting++;
    int inner = parse_within(parser, (struct span){text.start + 1, text.length - (negates ? 1 : 2)}, limits);
    if (inner < 0)
        return inner;
    struct hist_term *term = &parser->definition->terms[inner];
    term->has_parentheses = !negates && term->type >= TERM_NEGATION;
    return negates ? add_term(parser, (struct hist_term){.type = TERM_NEGATION,
                                                         .operands = {(uint8_t)inner},
                                                         .at = text.start})
                   : inner;
}

static int parse_within(const struct hist_parser *parser, struct span text, struct expression_limits *limits)
{
    text = hist_trim(text);
    if (limits->operators > MOST_OPERATORS || limits->nesting > MOST_NESTING)
        return hist_refuse(parser->failure, text.start, "Too many subexpressions (3 max)",
                           "put a part of it in a variable");
    size_t at = find_last_operator(text);
    if (at == text.length)
        return parse_operand(parser, text, limits);
    if (text.start[0] == '-')
        return hist_refuse(parser->failure, text.start + (span_starts_with(text, "-(") ? 2 : 1),
                           "Unary minus not supported in sub-expressions", "subtract it from 0 instead");
    limits->operators++;
    int left = parse_within(parser, (struct span){text.start, at}, limits);
    int right = left < 0 ? left : parse_within(parser, span_after(text, at + 1), limits);
    uint8_t type = (uint8_t)(TERM_SUM + span_find(span_of(HIST_OPERATORS), text.start[at]));
    return right < 0 ? right
                     : add_operation(parser, (struct hist_term){.type = type,
                                                                .operands = {(uint8_t)left, (uint8_t)right},
                                                                .at = text.start});
}

int hist_parse_expression(const struct hist_parser *parser, struct span text)
{
    return parse_within(parser, text, &(struct expression_limits){0});
}
