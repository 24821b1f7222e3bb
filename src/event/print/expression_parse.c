/* Parses a print format's arguments by recursive descent, into a tree of nodes. */
#include "event/print/expression.h"
#include "event/print/literals.h"
#include "event/tokens.h"

#include <string.h>

/* These bound the use of the stack: evaluation recurses over the nodes, and parsing over the nesting. */
#define MAX_NODES 8192
#define MAX_NESTING 64

struct expression_parser {
    struct print_format *print;
    const struct event_format *format;
    const char *rest;
    struct token token;
    unsigned nesting;
    bool failed;
    bool in_symbol;
    bool symbol_is_unknown;
};

static void advance(struct expression_parser *parser)
{
    parser->token = token_next(&parser->rest);
}

static void note_token(struct expression_parser *parser)
{
    if (!parser->print->not_understood)
        parser->print->not_understood =
            string_format("%.*s", (int)min_u64(parser->token.text.length, 100), parser->token.text.start);
}

static uint32_t fail(struct expression_parser *parser)
{
    note_token(parser);
    parser->failed = true;
    parser->rest = "";
    advance(parser);
    return NO_NODE;
}

static bool take(struct expression_parser *parser, const char *text)
{
    bool found = span_is(parser->token.text, text);
    if (found)
        advance(parser);
    return found;
}

static void expect(struct expression_parser *parser, const char *text)
{
    if (!take(parser, text))
        fail(parser);
}

static uint32_t add(struct expression_parser *parser, struct node node)
{
    if (parser->print->nodes.count >= MAX_NODES)
        return fail(parser);
    ARRAY_PUSH(parser->print->nodes, node);
    return (uint32_t)parser->print->nodes.count - 1;
}

static uint32_t parse_choice(struct expression_parser *parser);
static uint32_t parse_unary(struct expression_parser *parser);

/* Joins adjacent string literals, as C does. */
static char *parse_strings(struct expression_parser *parser)
{
    char *joined = allocate_zeroed(parser->token.text.length + strlen(parser->rest) + 1, 1);
    for (char *end = joined; parser->token.type == TOKEN_STRING; advance(parser))
        end = literal_unquote(parser->token.text, end);
    AUTO_FREE char *roomy = joined;
    char *text = string_copy(roomy);
    ARRAY_PUSH(parser->print->strings, text);
    return text;
}

static uint32_t parse_field(struct expression_parser *parser, enum node_type type)
{
    const struct catalog_field *field = event_format_field(parser->format, parser->token.text);
    if (!field)
        return fail(parser);
    advance(parser);
    return add(parser, (struct node){type, .field = field});
}

/* Parses a helper's list of {NUMBER, "name"} pairs, and returns the first of their linked nodes. */
static uint32_t parse_symbols(struct expression_parser *parser)
{
    uint32_t first = NO_NODE;
    for (uint32_t last = NO_NODE; take(parser, ",") && take(parser, "{");) {
        struct node symbol = {.type = NODE_SYMBOL};
        parser->in_symbol = true;
        parser->symbol_is_unknown = false;
        symbol.operands[0] = parse_choice(parser);
        parser->in_symbol = false;
        expect(parser, ",");
        symbol.operands[1] = parse_choice(parser);
        expect(parser, "}");
        uint32_t added = parser->symbol_is_unknown ? NO_NODE : add(parser, symbol);
        if (added) {
            *(last ? &parser->print->nodes.items[last].operands[2] : &first) = added;
            last = added;
        }
    }
    return first;
}

/*
 * Parses a call such as __get_str(name). Takes nothing and returns NO_NODE if the next word names none of the
 * kernel's helpers.
 */
static uint32_t parse_helper(struct expression_parser *parser)
{
    static const struct {
        const char *name;
        uint8_t type;
        uint8_t operands;
    } helpers[] = {
        {"__get_str", NODE_FIELD, 0},
        {"__get_stacktrace", NODE_FIELD, 0},
        {"__get_dynamic_array", NODE_FIELD, 0},
        {"__get_dynamic_array_len", NODE_FIELD_BYTES, 0},
        {"__print_symbolic", NODE_PRINT_SYMBOLIC, 1},
        {"__print_flags", NODE_PRINT_FLAGS, 2},
        {"__print_hex", NODE_PRINT_HEX, 2},
        {"__print_hex_str", NODE_PRINT_HEX_STR, 2},
        {"__print_array", NODE_PRINT_ARRAY, 3},
    };
    size_t found = 0;
    while (found < COUNT_OF(helpers) && !take(parser, helpers[found].name))
        found++;
    if (found == COUNT_OF(helpers))
        return NO_NODE;
    struct node node = {.type = helpers[found].type};
    expect(parser, "(");
    for (size_t i = 0; i < helpers[found].operands; i++) {
        if (i)
            expect(parser, ",");
        node.operands[i] = parse_choice(parser);
    }
    if (node.type == NODE_PRINT_SYMBOLIC || node.type == NODE_PRINT_FLAGS)
        node.operands[2] = parse_symbols(parser);
    uint32_t parsed = helpers[found].operands ? add(parser, node) : parse_field(parser, node.type);
    expect(parser, ")");
    return parsed;
}

static uint32_t parse_primary(struct expression_parser *parser)
{
    struct node constant = {.type = NODE_CONSTANT};
    if (parser->token.type == TOKEN_STRING) {
        constant.value =
            (struct value){{FTRAIL_KIND_SIGNED, 1}, true, .bytes = span_of(parse_strings(parser))};
        return add(parser, constant);
    }
    if (literal_value(parser->token, &constant.value)) {
        advance(parser);
        return add(parser, constant);
    }
    if (take(parser, "(")) {
        uint32_t inner = parse_choice(parser);
        expect(parser, ")");
        return inner;
    }
    if (take(parser, "REC")) {
        expect(parser, "->");
        return parse_field(parser, NODE_FIELD);
    }
    uint32_t helper = parse_helper(parser);
    if (helper || !parser->in_symbol || parser->token.type != TOKEN_WORD)
        return helper ? helper : fail(parser);
    note_token(parser);
    parser->symbol_is_unknown = true;
    advance(parser);
    return NO_NODE;
}

/*
 * Takes a type and the token `closing` after it, or else takes nothing and returns false. The type may be one
 * that a field of the event has.
 */
static bool parse_type(struct expression_parser *parser, const char *closing, struct node *cast)
{
    struct expression_parser before = *parser;
    *cast = (struct node){.type = NODE_CAST};
    struct scalar_type *type = &cast->value.type;
    for (; parser->token.type == TOKEN_WORD; advance(parser)) {
        if (span_is(parser->token.text, "enum") || span_is(parser->token.text, "struct")) {
            advance(parser);
            *type = (struct scalar_type){FTRAIL_KIND_SIGNED, sizeof(int)};
        } else if (!literal_add_type_word(parser->token.text, parser->format, type)) {
            break;
        }
    }
    while (type->kind && (take(parser, "*") || (cast->type == NODE_POINTER_CAST && take(parser, "const"))))
        cast->type = NODE_POINTER_CAST;
    if (type->kind && take(parser, closing))
        return true;
    *parser = before;
    return false;
}

/* Parses (TYPE)x, a C++ cast, or sizeof. Takes nothing and returns NO_NODE if none of them is next. */
static uint32_t parse_cast(struct expression_parser *parser)
{
    struct expression_parser before = *parser;
    struct node node;
    if (take(parser, "sizeof")) {
        before = *parser;
        if (take(parser, "(") && parse_type(parser, ")", &node)) {
            /*
             * parse_type() only guesses the sizes of these types, which is good enough for a cast but not for
             * sizeof.
             */
            struct span words = span_between(before.token.text.start, parser->token.text.start);
            if (node.type == NODE_CAST && (memmem(words.start, words.length, "struct ", 7) ||
                                           memmem(words.start, words.length, "enum ", 5) ||
                                           memmem(words.start, words.length, "long double", 11)))
                return *parser = before, fail(parser);
            uint64_t size = node.type == NODE_POINTER_CAST ? sizeof(void *) : node.value.type.size;
            return add(parser,
                       (struct node){NODE_CONSTANT, .value = {{FTRAIL_KIND_UNSIGNED, 8}, .bits = size}});
        }
        *parser = before;
        node = (struct node){.type = NODE_SIZEOF};
    } else if (span_starts_with(span_of(parser->token.text.start), "(bool)") ||
               span_starts_with(span_of(parser->token.text.start), "(_Bool)")) {
        for (int token = 0; token < 3; token++)
            advance(parser);
        node = (struct node){
            NODE_BINARY, OPERATOR('!', '='),
            .operands[1] =
                add(parser, (struct node){NODE_CONSTANT, .value.type = {FTRAIL_KIND_SIGNED, sizeof(int)}})};
    } else if (take(parser, "static_cast") || take(parser, "reinterpret_cast")) {
        if (!take(parser, "<") || !parse_type(parser, ">", &node))
            return fail(parser);
    } else if (!take(parser, "(") || !parse_type(parser, ")", &node)) {
        *parser = before;
        return NO_NODE;
    }
    node.operands[0] = parse_unary(parser);
    return add(parser, node);
}

static uint32_t parse_postfix(struct expression_parser *parser)
{
    uint32_t node = parse_primary(parser);
    while (take(parser, "[")) {
        uint32_t index = parse_choice(parser);
        expect(parser, "]");
        node = add(parser, (struct node){NODE_INDEX, .operands = {node, index}});
    }
    return node;
}

static uint32_t parse_unary(struct expression_parser *parser)
{
    if (parser->nesting == MAX_NESTING)
        return fail(parser);
    parser->nesting++;
    uint32_t node;
    char op = parser->token.text.start[0];
    if (parser->token.text.length == 1 && parser->token.type == TOKEN_PUNCTUATOR && strchr("+-!~*&", op)) {
        advance(parser);
        uint32_t operand = parse_unary(parser);
        node = add(parser, (struct node){NODE_UNARY, (uint16_t)op, .operands = {operand}});
    } else if (!(node = parse_cast(parser))) {
        node = parse_postfix(parser);
    }
    parser->nesting--;
    return node;
}

/* Returns 1 for the operator that binds least tightly, and 0 if the token is not a binary operator. */
static size_t precedence_of(struct token token)
{
    static const char *const levels[][4] = {
        {"||"},       {"&&"},     {"|"},           {"^"}, {"&"}, {"==", "!="}, {"<", ">", "<=", ">="},
        {"<<", ">>"}, {"+", "-"}, {"*", "/", "%"},
    };
    for (size_t level = 0; level < COUNT_OF(levels) && token.type == TOKEN_PUNCTUATOR; level++)
        for (size_t i = 0; i < COUNT_OF(*levels) && levels[level][i]; i++)
            if (span_is(token.text, levels[level][i]))
                return level + 1;
    return 0;
}

static uint32_t parse_binary(struct expression_parser *parser, size_t looser)
{
    uint32_t left = parse_unary(parser);
    for (size_t level; (level = precedence_of(parser->token)) > looser;) {
        struct span text = parser->token.text;
        advance(parser);
        uint32_t right = parse_binary(parser, level);
        left =
            add(parser, (struct node){NODE_BINARY,
                                      (uint16_t)OPERATOR(text.start[0], text.length > 1 ? text.start[1] : 0),
                                      .operands = {left, right}});
    }
    return left;
}

static uint32_t parse_choice(struct expression_parser *parser)
{
    struct node choice = {NODE_CHOICE, .operands = {parse_binary(parser, 0)}};
    if (!take(parser, "?"))
        return choice.operands[0];
    if (parser->nesting == MAX_NESTING)
        return fail(parser);
    parser->nesting++;
    choice.operands[1] = span_is(parser->token.text, ":") ? choice.operands[0] : parse_choice(parser);
    expect(parser, ":");
    choice.operands[2] = parse_choice(parser);
    parser->nesting--;
    return add(parser, choice);
}

void print_format_init(struct print_format *print, const struct event_format *format)
{
    *print = (struct print_format){.is_of_probe =
                                       event_has_fetches(format) || (format->head->flags & EVENT_IS_SPAN)};
    struct expression_parser parser = {.print = print, .format = format, .rest = format->print};
    add(&parser, (struct node){.type = NODE_CONSTANT});
    advance(&parser);
    char *text = parse_strings(&parser);
    while (take(&parser, ",")) {
        uint32_t argument = parse_choice(&parser);
        ARRAY_PUSH(print->arguments, argument);
    }
    if (parser.token.type != TOKEN_END)
        fail(&parser);
    print->text = parser.failed ? NULL : text;
}

void print_format_deinit(struct print_format *print)
{
    for (size_t i = 0; i < print->strings.count; i++)
        free(print->strings.items[i]);
    free(print->strings.items);
    free(print->nodes.items);
    free(print->arguments.items);
    free(print->not_understood);
}
