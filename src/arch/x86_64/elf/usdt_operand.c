/*
 * Parses operands as GCC and Clang print them, in AT&T's syntax and under -masm=intel:
 *
 *    %esi   $-5   -8(%rbp,%rax,4)   8+totals(%rip)                %fs:depth@tpoff
 *    esi    -5    QWORD PTR -8[rbp+rax*4]   qword ptr [rip + totals+8]   DWORD PTR fs:depth@tpoff
 */
#include "arch/usdt.h"

#include "base/span.h"

#define IS_VECTOR 0x40

struct operand_parser {
    struct span rest;
    struct usdt_operand operand;
    bool is_intel;
    bool is_from_rip;
    bool failed;
};

static bool take(struct operand_parser *parser, const char *text)
{
    while (parser->rest.length && is_blank(*parser->rest.start))
        parser->rest = span_after(parser->rest, 1);
    bool is_next = span_starts_with(parser->rest, text);
    parser->rest = span_after(parser->rest, is_next ? span_of(text).length : 0);
    return is_next;
}

static struct span take_word(struct operand_parser *parser)
{
    take(parser, "");
    struct span word = {parser->rest.start, 0};
    while (word.length < parser->rest.length &&
           (is_word_character(word.start[word.length]) || word.start[word.length] == '.'))
        word.length++;
    parser->rest = span_after(parser->rest, word.length);
    return word;
}

static bool read_number(struct span word, uint64_t *number)
{
    unsigned base = span_starts_with(word, "0") ? 8 : 10;
    if (span_starts_with(word, "0x")) {
        word = span_after(word, 2);
        base = 16;
    }
    *number = 0;
    for (size_t i = 0; i < word.length; i++)
        if (digit_value(word.start[i]) >= base || __builtin_mul_overflow(*number, base, number) ||
            __builtin_add_overflow(*number, digit_value(word.start[i]), number))
            return false;
    return word.length;
}

/* The number in a name such as r12d or xmm3, which starts with `prefix`; or UINT64_MAX. */
static uint64_t number_in_name(struct span name, const char *prefix)
{
    uint64_t number;
    if (!span_starts_with(name, prefix))
        return UINT64_MAX;
    char last = name.start[name.length - 1];
    name.length -= *prefix == 'r' && (last == 'd' || last == 'w' || last == 'b' || last == 'l');
    return read_number(span_after(name, span_of(prefix).length), &number) ? number : UINT64_MAX;
}

/* Returns a DWARF number, IS_VECTOR plus a vector register's number, or USDT_NO_REGISTER. */
static uint8_t register_named(struct span name, uint8_t *shift)
{
    static const char names[][5][4] = {
        {"rax", "eax", "ax", "al", "ah"}, {"rdx", "edx", "dx", "dl", "dh"}, {"rcx", "ecx", "cx", "cl", "ch"},
        {"rbx", "ebx", "bx", "bl", "bh"}, {"rsi", "esi", "si", "sil"},      {"rdi", "edi", "di", "dil"},
        {"rbp", "ebp", "bp", "bpl"},      {"rsp", "esp", "sp", "spl"},
    };
    for (size_t number = 0; name.length && number < COUNT_OF(names); number++) {
        for (size_t width = 0; width < COUNT_OF(*names); width++) {
            if (span_is(name, names[number][width])) {
                *shift = width == COUNT_OF(*names) - 1 ? 8 : 0;
                return (uint8_t)number;
            }
        }
    }
    if (span_is(name, "rip"))
        return DWARF_PROGRAM_COUNTER;
    uint64_t number = number_in_name(name, "r");
    if (number >= COUNT_OF(names) && number < GENERAL_REGISTERS)
        return (uint8_t)number;
    number = number_in_name(name, "xmm");
    return number < VECTOR_REGISTERS ? (uint8_t)(IS_VECTOR + number) : USDT_NO_REGISTER;
}

/* Takes nothing if no register is next. */
static uint8_t take_register(struct operand_parser *parser, uint8_t *shift)
{
    struct span before = parser->rest;
    uint8_t number =
        parser->is_intel || take(parser, "%") ? register_named(take_word(parser), shift) : USDT_NO_REGISTER;
    parser->rest = number == USDT_NO_REGISTER ? before : parser->rest;
    return number;
}

/* `scale` is 0 for a register that may be the base. */
static void add_register(struct operand_parser *parser, uint8_t number, uint64_t scale)
{
    struct usdt_operand *operand = &parser->operand;
    if (number == DWARF_PROGRAM_COUNTER && !scale) {
        parser->is_from_rip = true;
    } else if (number >= GENERAL_REGISTERS || scale > sizeof(uint64_t) || (scale && operand->scale)) {
        parser->failed = true;
    } else if (!scale && operand->base == USDT_NO_REGISTER) {
        operand->base = number;
    } else {
        parser->failed |= operand->scale != 0;
        operand->index = number;
        operand->scale = (uint8_t)max_u64(scale, 1);
    }
}

static uint64_t take_scale(struct operand_parser *parser, const char *separator, uint64_t usual)
{
    uint64_t scale = usual;
    if (take(parser, separator))
        parser->failed |= !read_number(take_word(parser), &scale) || !scale;
    return scale;
}

static void take_symbol(struct operand_parser *parser, struct span word)
{
    parser->failed |= !word.length || parser->operand.symbol;
    parser->operand.symbol = word.start;
    parser->operand.symbol_length = word.length;
    if (!take(parser, "@"))
        return;
    word = take_word(parser);
    parser->operand.symbol_is_thread_local = true;
    parser->failed |= !span_is(word, "tpoff") && !span_is(word, "TPOFF") && !span_is(word, "dtpoff") &&
                      !span_is(word, "DTPOFF");
}

static void take_term(struct operand_parser *parser, bool is_negative)
{
    uint8_t number = parser->is_intel ? take_register(parser, &(uint8_t){0}) : USDT_NO_REGISTER;
    uint64_t value = 0;
    if (number != USDT_NO_REGISTER) {
        add_register(parser, number, take_scale(parser, "*", 0));
    } else {
        struct span word = take_word(parser);
        if (!read_number(word, &value)) {
            take_symbol(parser, word);
        } else if (parser->is_intel && take(parser, "*")) {
            add_register(parser, take_register(parser, &(uint8_t){0}), value);
        } else {
            parser->operand.offset =
                (int64_t)((uint64_t)parser->operand.offset + (is_negative ? -value : value));
            return;
        }
    }
    parser->failed |= is_negative;
}

static void take_sum(struct operand_parser *parser)
{
    take_term(parser, take(parser, "-"));
    for (bool is_negative; !parser->failed && ((is_negative = take(parser, "-")) || take(parser, "+"));)
        take_term(parser, is_negative != take(parser, "-"));
}

static void take_att_address(struct operand_parser *parser)
{
    if (!take(parser, "(")) {
        take_sum(parser);
        if (!take(parser, "("))
            return;
    }
    uint8_t base = take_register(parser, &(uint8_t){0});
    if (base != USDT_NO_REGISTER)
        add_register(parser, base, 0);
    if (take(parser, ",")) {
        uint8_t index = take_register(parser, &(uint8_t){0});
        add_register(parser, index, take_scale(parser, ",", 1));
    }
    parser->failed |= !take(parser, ")");
}

static void take_intel_address(struct operand_parser *parser)
{
    if (!take(parser, "[")) {
        take_sum(parser);
        if (!take(parser, "["))
            return;
    }
    take_sum(parser);
    parser->failed |= !take(parser, "]");
}

/* Takes the QWORD PTR, or the like, that starts an address in Intel's syntax. */
static bool take_intel_width(struct operand_parser *parser)
{
    struct span before = parser->rest;
    take_word(parser);
    struct span word = take_word(parser);
    bool is_there = span_is(word, "PTR") || span_is(word, "ptr");
    parser->rest = is_there ? parser->rest : before;
    return is_there;
}

static void take_address(struct operand_parser *parser)
{
    struct usdt_operand *operand = &parser->operand;
    operand->kind = USDT_IN_MEMORY;
    operand->adds_thread_pointer = take(parser, parser->is_intel ? "fs:" : "%fs:");
    if (parser->is_intel)
        take_intel_address(parser);
    else
        take_att_address(parser);
    /* No instruction is there for a plain distance to count from. */
    parser->failed |=
        parser->is_from_rip && (!operand->symbol || operand->base != USDT_NO_REGISTER || operand->scale);
}

static void take_operand(struct operand_parser *parser)
{
    struct usdt_operand *operand = &parser->operand;
    bool has_width = take_intel_width(parser);
    /* A number alone is a constant in Intel's syntax. In AT&T's it would be an address that no program has.
     */
    parser->is_intel = has_width || (span_find(parser->rest, '%') == parser->rest.length &&
                                     span_find(parser->rest, '$') == parser->rest.length);
    uint8_t number = has_width ? USDT_NO_REGISTER : take_register(parser, &operand->shift);
    if (number != USDT_NO_REGISTER) {
        operand->kind = number >= IS_VECTOR ? USDT_IN_VECTOR : USDT_IN_REGISTER;
        operand->base = number % IS_VECTOR;
        parser->failed |= number == DWARF_PROGRAM_COUNTER;
    } else if (take(parser, "$")) {
        operand->kind = USDT_CONSTANT;
        take_sum(parser);
    } else {
        bool has_brackets = span_find(parser->rest, '[') < parser->rest.length;
        take_address(parser);
        if (parser->is_intel && !has_width && !has_brackets && !operand->symbol &&
            !operand->adds_thread_pointer) {
            operand->kind = USDT_CONSTANT;
            parser->failed |= operand->base != USDT_NO_REGISTER || operand->scale;
        }
    }
}

struct usdt_operand arch_parse_usdt_operand(struct span text)
{
    struct operand_parser parser = {text, .operand.base = USDT_NO_REGISTER};
    take_operand(&parser);
    take(&parser, "");
    return parser.failed || parser.rest.length ? (struct usdt_operand){.kind = USDT_UNREADABLE}
                                               : parser.operand;
}
