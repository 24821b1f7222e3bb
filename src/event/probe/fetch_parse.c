#include "arch/arch.h"
#include "event/probe/parser.h"

#include <errno.h>

struct span probe_take_word(struct span *rest)
{
    while (rest->length && is_blank(*rest->start))
        *rest = span_after(*rest, 1);
    struct span word = {rest->start, 0};
    while (word.length < rest->length && !is_blank(word.start[word.length]))
        word.length++;
    *rest = span_after(*rest, word.length);
    return word;
}

static bool add_step(struct probe_parser *parser, struct fetch_path *path, uint64_t offset)
{
    if (path->step_count == FETCH_MAX_STEPS)
        return refuse(parser, "Too many nested dereferences");
    if ((int64_t)offset != (int32_t)offset)
        return refuse(parser, "Invalid dereference offset");
    path->offsets[path->step_count++] = (int32_t)offset;
    return true;
}

/* `first` is the number that the syntax gives the first register. */
static bool take_vector(struct probe_parser *parser, enum fetch_source source, unsigned first,
                        struct fetch_path *path)
{
    uint64_t number;
    if (!take_number(parser, &number) || number - first >= VECTOR_ARGUMENT_COUNT)
        return false;
    path->source = source;
    path->number = (uint8_t)(number - first);
    return true;
}

static bool parse_register(struct probe_parser *parser, struct fetch_path *path)
{
    static const char *const names[DWARF_REGISTERS] = {REGISTER_NAMES};
    struct probe_parser start = *parser;
    if (take(parser, VECTOR_REGISTER_NAME))
        return take_vector(parser, FETCH_VECTOR, 0, path) || refuse(&start, "Invalid register name");
    struct span name = take_name(parser);
    path->source = FETCH_REGISTER;
    while (path->number < DWARF_REGISTERS && !span_is(name, names[path->number]) &&
           !(span_starts_with(name, REGISTER_NAME_PREFIX) &&
             span_is(span_after(name, sizeof REGISTER_NAME_PREFIX - 1), names[path->number])))
        path->number++;
    if (path->number == DWARF_REGISTERS)
        return refuse(&start, "Invalid register name");
    if (parser->is_return && path->number != RESULT_REGISTER && path->number != SECOND_RESULT_REGISTER &&
        path->number != DWARF_STACK_POINTER && path->number != DWARF_PROGRAM_COUNTER)
        return refuse(&start, "A return has only " RETURN_REGISTER_NAMES "; $argN keeps an argument");
    return true;
}

static bool parse_variable(struct probe_parser *parser, struct fetch_path *path)
{
    struct probe_parser start = *parser;
    bool is_return = parser->is_return;
    uint64_t number;
    if (take(parser, "retval")) {
        path->source = span_starts_with(parser->rest, ":f") ? FETCH_VECTOR : FETCH_REGISTER;
        if (path->source == FETCH_REGISTER)
            path->number = RESULT_REGISTER;
        return is_return || refuse(&start, "$retval is not available on function entry");
    }
    if (parser->is_for_usdt && take(parser, "farg"))
        return refuse(&start, "$argN counts all the arguments of a USDT probe");
    if (take(parser, "farg"))
        return take_vector(parser, FETCH_REAL_ARGUMENT, 1, path) || refuse(&start, "Invalid argument number");
    if (take(parser, "comm") || take(parser, "COMM")) {
        path->source = FETCH_THREAD_NAME;
        return true;
    }
    if (take(parser, "tls")) {
        path->source = FETCH_THREAD_LOCAL;
        return true;
    }
    path->source = FETCH_REGISTER;
    path->number = DWARF_STACK_POINTER;
    if (take(parser, "stack"))
        return !take_number(parser, &number) ||
               add_step(parser, path, min_u64(number, UINT32_MAX) * sizeof(uint64_t));
    if (!take(parser, "arg"))
        return refuse(&start, "Invalid $-variable specified");
    if (!take_number(parser, &number) || number - 1 >= UINT8_MAX)
        return refuse(&start, "Invalid argument number");
    bool is_on_stack = number > ARGUMENT_REGISTER_COUNT && !parser->is_for_usdt;
    if (is_on_stack && !is_return)
        return add_step(parser, path, stack_argument_offset(number - 1 - ARGUMENT_REGISTER_COUNT));
    if (is_on_stack && number > ARGUMENT_REGISTER_COUNT + FETCH_KEPT_STACK_WORDS)
        return refuse(&start, "Only the first 8 words on the stack are kept for a return; probe the entry");
    path->source = is_on_stack ? FETCH_STACK_ARGUMENT : FETCH_ARGUMENT;
    path->number = (uint8_t)(number - 1 - (is_on_stack ? ARGUMENT_REGISTER_COUNT : 0));
    return true;
}

static bool parse_memory(struct probe_parser *parser, struct fetch_path *path)
{
    uint64_t offset = 0;
    bool is_address = parser->rest.length && is_digit(*parser->rest.start);
    path->source = is_address ? FETCH_CONSTANT : FETCH_SYMBOL;
    if (is_address ? !take_number(parser, &path->constant)
                   : !(path->symbol = take_name(parser)).length && !span_starts_with(parser->rest, "+"))
        return refuse(parser, "Invalid memory address");
    if ((take(parser, "+") || span_starts_with(parser->rest, "-")) && !take_number(parser, &offset))
        return refuse(parser, "Invalid dereference offset");
    return add_step(parser, path, offset);
}

static bool parse_shift(struct probe_parser *parser, struct fetch_path *path)
{
    struct probe_parser start = *parser;
    uint64_t bits;
    if (!take(parser, ">>"))
        return true;
    if (path->step_count || path->source > FETCH_STACK_ARGUMENT)
        return refuse(&start, "Only a register can be shifted");
    if (!take_number(parser, &bits) || bits >= 64)
        return refuse(&start, "A shift is from 0 to 63 bits");
    path->shift = (uint8_t)bits;
    return true;
}

static bool is_vector(const struct fetch_path *path)
{
    return path->source == FETCH_VECTOR || path->source == FETCH_REAL_ARGUMENT;
}

static bool parse_value(struct probe_parser *parser, struct fetch_path *path, unsigned depth)
{
    if (take(parser, "%"))
        return parse_register(parser, path) && parse_shift(parser, path);
    if (take(parser, "$"))
        return parse_variable(parser, path) && parse_shift(parser, path);
    if (take(parser, "@"))
        return parse_memory(parser, path);
    if (take(parser, "\\")) {
        path->source = FETCH_CONSTANT;
        return take_number(parser, &path->constant) || refuse(parser, "Invalid immediate value");
    }
    bool is_negative = take(parser, "-");
    if (!is_negative && !take(parser, "+"))
        return refuse(parser, "Unknown fetch argument");
    take(parser, "u");
    uint64_t offset;
    if (!take_number(parser, &offset))
        return refuse(parser, "Invalid dereference offset");
    if (!take(parser, "("))
        return refuse(parser, "Dereference needs a brace");
    if (depth == FETCH_MAX_STEPS)
        return refuse(parser, "Too many nested dereferences");
    if (!parse_value(parser, path, depth + 1))
        return false;
    if (path->source == FETCH_THREAD_NAME)
        return refuse(parser, "$comm can not be dereferenced");
    if (is_vector(path))
        return refuse(parser, "A floating-point value can not be dereferenced");
    return take(parser, ")") ? add_step(parser, path, is_negative ? -offset : offset)
                             : refuse(parser, "Dereference brace is not closed");
}

static bool take_width(struct probe_parser *parser, struct fetch *fetch)
{
    uint64_t bits;
    bool is_width = take_number(parser, &bits) && (bits == 8 || bits == 16 || bits == 32 || bits == 64);
    fetch->size = (uint8_t)(bits / 8);
    return is_width;
}

static bool parse_bit_field(struct probe_parser *parser, struct fetch *fetch)
{
    uint64_t count;
    uint64_t offset;
    if (!take_number(parser, &count) || !take(parser, "@") || !take_number(parser, &offset) ||
        !take(parser, "/") || !take_width(parser, fetch) || !count ||
        !range_fits(offset, count, fetch->size * UINT64_C(8)))
        return refuse(parser, "Invalid bitfield");
    fetch->bit_count = (uint8_t)count;
    fetch->bit_offset = (uint8_t)offset;
    return true;
}

static enum fetch_style take_style(struct probe_parser *parser)
{
    static const struct {
        const char *name;
        enum fetch_style style;
    } styles[] = {
        {"string", FETCH_STRING},
        {"ustring", FETCH_STRING},
        {LIBCXX_STRING_TYPE, FETCH_STRING},
        {NULLABLE_STRING_TYPE, FETCH_STRING},
        {"bool", FETCH_BOOLEAN},
        {"symbol", FETCH_CODE_ADDRESS},
        {"symstr", FETCH_CODE_ADDRESS},
        {"char", FETCH_CHARACTER},
        {"s", FETCH_SIGNED},
        {"x", FETCH_HEXADECIMAL},
        {"f", FETCH_REAL},
    };
    for (size_t i = 0; i < COUNT_OF(styles); i++)
        if (take(parser, styles[i].name))
            return styles[i].style;
    return FETCH_UNSIGNED;
}

static bool parse_boolean(struct probe_parser *parser, struct fetch *fetch)
{
    uint64_t bit = 0;
    if (take(parser, "@") && (!take_number(parser, &bit) || bit >= 8))
        return refuse(parser, "Invalid bitfield");
    fetch->size = fetch->bit_count = 1;
    fetch->bit_offset = (uint8_t)bit;
    return true;
}

static bool parse_enumerators(struct probe_parser *parser, struct fetch *fetch)
{
    if (!take(parser, "{"))
        return true;
    const char *start = parser->rest.start;
    do {
        struct probe_parser item = *parser;
        if (!take_name(parser).length || !take(parser, "=") || !take_number(parser, &(uint64_t){0}))
            return refuse(&item, "An enumerator is written NAME=NUMBER");
    } while (take(parser, ","));
    fetch->enumerators = span_between(start, parser->rest.start);
    return take(parser, "}") || refuse(parser, "The list of enumerators is not closed");
}

/* The type of an array's count, if it is narrower than its register or its word of memory. */
static bool parse_count_type(struct probe_parser *parser, struct fetch_path *count)
{
    struct probe_parser start = *parser;
    struct fetch type;
    count->is_signed = take(parser, "s");
    if ((!count->is_signed && !take(parser, "u")) || !take_width(parser, &type))
        return refuse(&start, "A count has a type from u8 to u64, or from s8 to s64");
    count->bytes = type.size;
    return true;
}

static bool is_argument_register(const struct fetch_path *path)
{
    return path->source == FETCH_ARGUMENT && !path->step_count && !path->shift;
}

static bool parse_count_factor(struct probe_parser *parser, struct fetch *fetch)
{
    struct probe_parser start = *parser;
    struct fetch_path factor = {0};
    if (!parse_value(parser, &factor, 0))
        return false;
    if (parser->is_for_usdt || !is_argument_register(&fetch->count) || !is_argument_register(&factor))
        return refuse(&start,
                      "Only two of a function's argument registers can be multiplied, as in $arg2*$arg3");
    fetch->count_factor = factor.number + 1;
    return true;
}

static bool parse_count(struct probe_parser *parser, struct fetch *fetch)
{
    struct probe_parser start = *parser;
    if (!parse_value(parser, &fetch->count, 0) ||
        (take(parser, ":") && !parse_count_type(parser, &fetch->count)) ||
        (take(parser, "*") && !parse_count_factor(parser, fetch)))
        return false;
    if (is_vector(&fetch->count) || fetch->count.source == FETCH_THREAD_NAME || !take(parser, "]"))
        return refuse(&start, "Invalid array size");
    fetch->ends_at_nul = fetch->style == FETCH_STRING;
    fetch->style = fetch->style == FETCH_CHARACTER ? FETCH_STRING : fetch->style;
    return true;
}

/* `type` is where the type began. */
static bool parse_array(struct probe_parser *parser, struct probe_parser *type, struct fetch *fetch)
{
    uint64_t count;
    bool is_fixed = !parser->rest.length || is_digit(*parser->rest.start) || *parser->rest.start == ']';
    if (is_fixed && (!take_number(parser, &count) || count - 1 >= FETCH_MAX_ITEMS || !take(parser, "]")))
        return refuse(parser, "Invalid array size");
    bool is_bounded_string = fetch->style == FETCH_STRING && !is_fixed && !fetch->is_libcxx_string &&
                             fetch->value.source != FETCH_THREAD_NAME;
    if (fetch->style > FETCH_REAL && !is_bounded_string)
        return refuse(type, "Only numbers and characters can be an array");
    if (!is_fixed)
        return parse_count(parser, fetch);
    fetch->item_count = (uint8_t)count;
    return fetch->value.step_count || refuse(type, "Array type must be used with memory");
}

static bool parse_type(struct probe_parser *parser, struct fetch *fetch)
{
    struct probe_parser start = *parser;
    fetch->is_libcxx_string = span_starts_with(parser->rest, LIBCXX_STRING_TYPE);
    fetch->may_be_null = span_starts_with(parser->rest, NULLABLE_STRING_TYPE);
    fetch->style = take_style(parser);
    if (fetch->value.source == FETCH_THREAD_NAME && fetch->style != FETCH_STRING)
        return refuse(&start, "$comm is a string");
    if (fetch->style == FETCH_REAL && (!take_width(parser, fetch) || fetch->size < sizeof(float)))
        return refuse(&start, "Unknown type is specified");
    fetch->size = fetch->style == FETCH_CHARACTER ? 1 : fetch->size;
    if (fetch->style == FETCH_BOOLEAN)
        return parse_boolean(parser, fetch);
    /* A signed bit field is written "sb". */
    if (fetch->style <= FETCH_SIGNED && take(parser, "b"))
        return parse_bit_field(parser, fetch) && parse_enumerators(parser, fetch);
    if (fetch->style <= FETCH_HEXADECIMAL &&
        ((fetch->style == FETCH_UNSIGNED && !take(parser, "u")) || !take_width(parser, fetch)))
        return refuse(&start, "Unknown type is specified");
    if (take(parser, "["))
        return parse_array(parser, &start, fetch);
    return fetch->style > FETCH_SIGNED || parse_enumerators(parser, fetch);
}

static bool is_taken(const struct fetch *fetches, size_t index)
{
    char rooms[2][FETCH_NAME_BYTES];
    struct span name = fetch_name(fetches, index, rooms[0]);
    for (size_t other = 0; other < index; other++)
        if (spans_equal(name, fetch_name(fetches, other, rooms[1])))
            return true;
    return span_starts_with(name, "common_") || span_starts_with(name, "__probe_");
}

static bool parse_name(struct probe_parser *parser, struct fetch *fetch)
{
    struct probe_parser start = *parser;
    if (span_find(parser->rest, '=') >= span_find(parser->rest, '{'))
        return true;
    bool is_name = take_name(parser).length && !is_digit(*start.rest.start);
    while (is_name && (take(parser, ".") || take(parser, "->")))
        is_name = take_name(parser).length;
    fetch->name = span_between(start.rest.start, parser->rest.start);
    return (is_name && fetch->name.length < FETCH_NAME_BYTES && take(parser, "=")) ||
           refuse(&start, "Argument name must follow the same rules as C identifiers");
}

static bool parse_typed_value(struct probe_parser *parser, struct fetch *fetch)
{
    const char *start = parser->rest.start;
    bool is_argument = span_starts_with(parser->rest, "$arg");
    if (!parse_value(parser, &fetch->value, 0))
        return false;
    /* With a shift, it is a part of a struct, whose reals may share a register with its integers. */
    struct span value = span_between(start, parser->rest.start);
    bool is_whole_register = fetch->value.source == FETCH_ARGUMENT && !fetch->value.step_count &&
                             span_find(value, '>') == value.length;
    fetch->style = is_vector(&fetch->value) ? FETCH_REAL : FETCH_HEXADECIMAL;
    fetch->style = fetch->value.source == FETCH_THREAD_NAME ? FETCH_STRING : fetch->style;
    bool has_type = take(parser, ":");
    struct probe_parser type = *parser;
    if (has_type && !parse_type(parser, fetch))
        return false;
    if (fetch->style == FETCH_REAL && is_whole_register && !fetch_has_count(fetch) && !parser->is_for_usdt)
        return refuse(&type, "$argN counts the integer registers; the Nth floating-point one is $fargN");
    fetch->may_be_stale = take(parser, "?");
    /* An argument points to its string, whether it is in a register or on the stack. */
    if (fetch_is_dynamic(fetch) && (!fetch->value.step_count || is_argument) &&
        fetch->value.source != FETCH_THREAD_NAME)
        fetch->value.step_count++;
    return true;
}

static bool parse_fetch(struct probe_parser *parser, struct fetch *fetches, size_t index)
{
    struct probe_parser start = *parser;
    if (index == FETCH_LIMIT)
        return refuse(parser, "Too many arguments are specified: 32 at most, with the members of structs");
    struct fetch *fetch = &fetches[index];
    *fetch = (struct fetch){.size = sizeof(uint64_t)};
    if (!parse_name(parser, fetch))
        return false;
    if (is_taken(fetches, index))
        return refuse(&start, "This argument name is already used");
    if (take(parser, UNKNOWN_VALUE))
        *fetch = (struct fetch){fetch->name, .style = FETCH_UNKNOWN, .size = 1};
    else if (!parse_typed_value(parser, fetch))
        return false;
    if (parser->rest.length)
        return refuse(parser, "Unexpected text after an argument");
    fetches_lay_out(fetches, index + 1);
    return fetches_fixed_bytes(fetches, index + 1) <= FETCH_FIXED_MAX_BYTES ||
           refuse(&start, "Event too big (too many fields?)");
}

static int parse_list(struct probe_parser parser, struct fetch *fetches)
{
    struct span words = parser.rest;
    size_t count = 0;
    while ((parser.rest = probe_take_word(&words)).length)
        if (!parse_fetch(&parser, fetches, count++))
            return -EINVAL;
    return (int)count;
}

int fetches_parse(struct fetch fetches[FETCH_LIMIT], struct span words, bool is_return,
                  struct probe_failure *failure)
{
    return parse_list((struct probe_parser){failure, words, .is_return = is_return}, fetches);
}

int fetches_parse_for_usdt(struct fetch fetches[FETCH_LIMIT], struct span words,
                           struct probe_failure *failure)
{
    return parse_list((struct probe_parser){failure, words, .is_for_usdt = true}, fetches);
}
