#include "event/probe/definition.h"

#include "arch/arch.h"
#include "event/glob.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

struct probe_parser {
    struct probe_definition *definition;
    struct probe_failure *failure;
    struct span rest; /* what is left of the current word */
};

static bool refuse(struct probe_parser *parser, const char *reason)
{
    *parser->failure = (struct probe_failure){reason, parser->rest.start};
    return false;
}

static bool take(struct probe_parser *parser, const char *text)
{
    bool is_next = span_starts_with(parser->rest, text);
    parser->rest = span_after(parser->rest, is_next ? strlen(text) : 0);
    return is_next;
}

static struct span take_name(struct probe_parser *parser)
{
    struct span name = {parser->rest.start, 0};
    while (name.length < parser->rest.length && is_word_character(name.start[name.length]))
        name.length++;
    parser->rest = span_after(parser->rest, name.length);
    return name;
}

static bool take_number(struct probe_parser *parser, uint64_t *number)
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

static bool add_step(struct probe_parser *parser, struct fetch *fetch, uint64_t offset)
{
    if (fetch->step_count == FETCH_MAX_STEPS)
        return refuse(parser, "Too many nested dereferences");
    if ((int64_t)offset != (int32_t)offset)
        return refuse(parser, "Invalid dereference offset");
    fetch->offsets[fetch->step_count++] = (int32_t)offset;
    return true;
}

/* `first` is the number that the syntax gives the first register. */
static bool take_vector(struct probe_parser *parser, enum fetch_source source, unsigned first,
                        struct fetch *fetch)
{
    uint64_t number;
    if (!take_number(parser, &number) || number - first >= VECTOR_ARGUMENT_COUNT)
        return false;
    fetch->source = source;
    fetch->number = (uint8_t)(number - first);
    fetch->style = FETCH_REAL;
    return true;
}

static bool parse_register(struct probe_parser *parser, struct fetch *fetch)
{
    static const char *const names[DWARF_REGISTERS] = {REGISTER_NAMES};
    struct probe_parser start = *parser;
    if (take(parser, VECTOR_REGISTER_NAME))
        return take_vector(parser, FETCH_VECTOR, 0, fetch) || refuse(&start, "Invalid register name");
    struct span name = take_name(parser);
    while (fetch->number < DWARF_REGISTERS && !span_is(name, names[fetch->number]) &&
           !(span_starts_with(name, REGISTER_NAME_PREFIX) &&
             span_is(span_after(name, sizeof REGISTER_NAME_PREFIX - 1), names[fetch->number])))
        fetch->number++;
    if (fetch->number == DWARF_REGISTERS)
        return refuse(&start, "Invalid register name");
    if (parser->definition->is_return && fetch->number != RESULT_REGISTER &&
        fetch->number != SECOND_RESULT_REGISTER && fetch->number != DWARF_STACK_POINTER &&
        fetch->number != DWARF_PROGRAM_COUNTER)
        return refuse(&start, "A return has only " RETURN_REGISTER_NAMES "; $argN keeps an argument");
    return true;
}

static bool parse_variable(struct probe_parser *parser, struct fetch *fetch)
{
    struct probe_parser start = *parser;
    bool is_return = parser->definition->is_return;
    uint64_t number;
    if (take(parser, "retval")) {
        fetch->source = span_starts_with(parser->rest, ":f") ? FETCH_VECTOR : FETCH_REGISTER;
        if (fetch->source == FETCH_REGISTER)
            fetch->number = RESULT_REGISTER;
        return is_return || refuse(&start, "$retval is not available on function entry");
    }
    if (take(parser, "farg"))
        return take_vector(parser, FETCH_REAL_ARGUMENT, 1, fetch) ||
               refuse(&start, "Invalid argument number");
    if (take(parser, "comm") || take(parser, "COMM")) {
        fetch->source = FETCH_THREAD_NAME;
        fetch->style = FETCH_STRING;
        return true;
    }
    fetch->number = DWARF_STACK_POINTER;
    if (take(parser, "stack"))
        return !take_number(parser, &number) ||
               add_step(parser, fetch, min_u64(number, UINT32_MAX) * sizeof(uint64_t));
    if (!take(parser, "arg"))
        return refuse(&start, "Invalid $-variable specified");
    if (!take_number(parser, &number) || number - 1 >= UINT8_MAX)
        return refuse(&start, "Invalid argument number");
    bool is_on_stack = number > ARGUMENT_REGISTER_COUNT;
    if (is_on_stack && !is_return)
        return add_step(parser, fetch, stack_argument_offset(number - 1 - ARGUMENT_REGISTER_COUNT));
    if (number > ARGUMENT_REGISTER_COUNT + FETCH_KEPT_STACK_WORDS)
        return refuse(&start, "Only the first 8 words on the stack are kept for a return; probe the entry");
    fetch->source = is_on_stack ? FETCH_STACK_ARGUMENT : FETCH_ARGUMENT;
    fetch->number = (uint8_t)(number - 1 - (is_on_stack ? ARGUMENT_REGISTER_COUNT : 0));
    return true;
}

static bool parse_memory(struct probe_parser *parser, struct fetch *fetch)
{
    uint64_t offset = 0;
    bool is_address = parser->rest.length && is_digit(*parser->rest.start);
    fetch->source = is_address ? FETCH_CONSTANT : FETCH_SYMBOL;
    if (is_address ? !take_number(parser, &fetch->constant)
                   : !(fetch->symbol = take_name(parser)).length && !span_starts_with(parser->rest, "+"))
        return refuse(parser, "Invalid memory address");
    if ((take(parser, "+") || span_starts_with(parser->rest, "-")) && !take_number(parser, &offset))
        return refuse(parser, "Invalid dereference offset");
    return add_step(parser, fetch, offset);
}

static bool parse_value(struct probe_parser *parser, struct fetch *fetch, unsigned depth)
{
    if (take(parser, "%"))
        return parse_register(parser, fetch);
    if (take(parser, "$"))
        return parse_variable(parser, fetch);
    if (take(parser, "@"))
        return parse_memory(parser, fetch);
    if (take(parser, "\\")) {
        fetch->source = FETCH_CONSTANT;
        return take_number(parser, &fetch->constant) || refuse(parser, "Invalid immediate value");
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
    if (!parse_value(parser, fetch, depth + 1))
        return false;
    if (fetch->source == FETCH_THREAD_NAME)
        return refuse(parser, "$comm can not be dereferenced");
    if (fetch->style == FETCH_REAL)
        return refuse(parser, "A floating-point value can not be dereferenced");
    return take(parser, ")") ? add_step(parser, fetch, is_negative ? -offset : offset)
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

static bool parse_type(struct probe_parser *parser, struct fetch *fetch)
{
    struct probe_parser start = *parser;
    fetch->is_libcxx_string = span_starts_with(parser->rest, LIBCXX_STRING_TYPE);
    fetch->style = take_style(parser);
    if (fetch->style == FETCH_REAL && (!take_width(parser, fetch) || fetch->size < sizeof(float)))
        return refuse(&start, "Unknown type is specified");
    if (fetch->style == FETCH_REAL && fetch->source == FETCH_ARGUMENT && !fetch->step_count)
        return refuse(&start, "$argN counts the integer registers; the Nth floating-point one is $fargN");
    fetch->size = fetch->style == FETCH_CHARACTER ? 1 : fetch->size;
    /* A signed bit field is written "sb". */
    if (fetch->style <= FETCH_SIGNED && take(parser, "b"))
        return parse_bit_field(parser, fetch);
    if (fetch->style <= FETCH_HEXADECIMAL &&
        ((fetch->style == FETCH_UNSIGNED && !take(parser, "u")) || !take_width(parser, fetch)))
        return refuse(&start, "Unknown type is specified");
    if (fetch->source == FETCH_THREAD_NAME && fetch->style != FETCH_STRING)
        return refuse(&start, "$comm is a string");
    if (!take(parser, "["))
        return true;
    uint64_t count;
    if (!take_number(parser, &count) || count - 1 >= FETCH_MAX_ITEMS || !take(parser, "]"))
        return refuse(parser, "Invalid array size");
    fetch->item_count = (uint8_t)count;
    if (fetch->style > FETCH_CHARACTER)
        return refuse(&start, "Only integers and characters can be an array");
    return fetch->step_count || refuse(&start, "Array type must be used with memory");
}

struct span fetch_name(const struct probe_definition *definition, size_t index, char room[PROBE_NAME_BYTES])
{
    snprintf(room, PROBE_NAME_BYTES, "arg%zu", index + 1);
    return definition->fetches[index].name.length ? definition->fetches[index].name : span_of(room);
}

static bool is_taken(const struct probe_definition *definition, size_t index)
{
    char rooms[2][PROBE_NAME_BYTES];
    struct span name = fetch_name(definition, index, rooms[0]);
    for (size_t other = 0; other < index; other++)
        if (spans_equal(name, fetch_name(definition, other, rooms[1])))
            return true;
    return span_starts_with(name, "common_") || span_starts_with(name, "__probe_");
}

static bool parse_argument(struct probe_parser *parser)
{
    struct probe_definition *definition = parser->definition;
    struct probe_parser start = *parser;
    if (definition->fetch_count == PROBE_MAX_ARGUMENTS)
        return refuse(parser, "Too many arguments are specified: 16 at most");
    struct fetch *fetch = &definition->fetches[definition->fetch_count++];
    *fetch = (struct fetch){.style = FETCH_HEXADECIMAL, .size = sizeof(uint64_t)};
    if (span_find(parser->rest, '=') < parser->rest.length) {
        fetch->name = take_name(parser);
        if (!fetch->name.length || fetch->name.length >= PROBE_NAME_BYTES || is_digit(*fetch->name.start) ||
            !take(parser, "="))
            return refuse(&start, "Argument name must follow the same rules as C identifiers");
    }
    if (is_taken(definition, definition->fetch_count - 1))
        return refuse(&start, "This argument name is already used");
    bool is_argument = span_starts_with(parser->rest, "$arg");
    if (!parse_value(parser, fetch, 0) || (take(parser, ":") && !parse_type(parser, fetch)))
        return false;
    fetch->may_be_stale = take(parser, "?");
    /* An argument points to its string, whether it is in a register or on the stack. */
    if (fetch->style == FETCH_STRING && (!fetch->step_count || is_argument) &&
        fetch->source != FETCH_THREAD_NAME)
        fetch->step_count++;
    return !parser->rest.length || refuse(parser, "Unexpected text after an argument");
}

static bool take_event_name(struct probe_parser *parser, char name[PROBE_NAME_BYTES])
{
    struct probe_parser start = *parser;
    struct span word = take_name(parser);
    if (word.length >= PROBE_NAME_BYTES || (word.length && is_digit(*word.start)))
        return refuse(&start, "A name must be a C identifier of up to 63 characters");
    memcpy(name, word.start, word.length);
    name[word.length] = '\0';
    return true;
}

static bool parse_head(struct probe_parser *parser)
{
    struct probe_definition *definition = parser->definition;
    if (!parser->rest.length || !strchr("prf", *parser->rest.start))
        return refuse(parser, "A definition starts with p, r or f");
    definition->kind = *parser->rest.start;
    definition->is_return = definition->kind == 'r';
    parser->rest = span_after(parser->rest, 1);
    /* Skips MAXACTIVE, the kernel's limit on calls in flight, which ftrail does not need. */
    take_number(parser, &(uint64_t){0});
    if (take(parser, ":") &&
        !((span_find(parser->rest, '/') == parser->rest.length ||
           (take_event_name(parser, definition->system) && (take(parser, "/") || !parser->rest.length))) &&
          take_event_name(parser, definition->name)))
        return refuse(parser, "A name must be a C identifier of up to 63 characters");
    return !parser->rest.length || refuse(parser, "Expected p:[GROUP/]EVENT, and then a function");
}

static bool drop_suffix(struct span *text, const char *suffix)
{
    bool has_it =
        text->length > strlen(suffix) && span_is(span_after(*text, text->length - strlen(suffix)), suffix);
    text->length -= has_it ? strlen(suffix) : 0;
    return has_it;
}

static bool parse_target(struct probe_parser *parser)
{
    struct probe_definition *definition = parser->definition;
    struct span word = parser->rest;
    definition->is_return |= drop_suffix(&word, "%return");
    drop_suffix(&word, "+0");
    size_t colon = span_find(word, ':');
    bool has_module = colon + 1 < word.length && word.start[colon + 1] != ':' &&
                      !(colon >= 4 && span_starts_with(span_after(word, colon - 4), "[abi:"));
    definition->target = (struct probe_target){{word.start, has_module ? colon : 0},
                                               span_after(word, has_module ? colon + 1 : 0)};
    if (!word.length)
        return refuse(parser, "Probe point is not specified");
    parser->rest = span_after(word, span_find(word, '+'));
    if (parser->rest.length > 1 && is_digit(parser->rest.start[1]) && !span_starts_with(parser->rest, "+0x"))
        return refuse(parser, "Only a function's entry and return can be probed");
    return true;
}

static const char *default_system(const struct probe_definition *definition)
{
    if (definition->kind == 'f')
        return "fprobes";
    bool is_path = span_find(definition->target.module, '/') < definition->target.module.length;
    return is_path ? "uprobes" : "kprobes";
}

static void give_default_names(struct probe_definition *definition)
{
    struct span function = definition->target.function;
    if (!*definition->system)
        snprintf(definition->system, PROBE_NAME_BYTES, "%s", default_system(definition));
    if (*definition->name)
        return;
    int length = (int)min_u64(function.length, PROBE_NAME_BYTES - sizeof "__entry");
    if (definition->kind == 'f')
        snprintf(definition->name, PROBE_NAME_BYTES, "%.*s__%s", length, function.start,
                 definition->is_return ? "exit" : "entry");
    else
        snprintf(definition->name, PROBE_NAME_BYTES, "%c_%.*s_0", definition->is_return ? 'r' : 'p', length,
                 function.start);
    for (char *at = definition->name; *at; at++)
        *at = (char)(is_word_character(*at) ? *at : '_');
}

int probe_parse(struct probe_definition *definition, struct span line, struct probe_failure *failure)
{
    definition->system[0] = definition->name[0] = '\0';
    definition->fetch_count = 0;
    struct probe_parser parser = {definition, failure, probe_take_word(&line)};
    if (!parse_head(&parser))
        return -EINVAL;
    parser.rest = probe_take_word(&line);
    if (!parse_target(&parser))
        return -EINVAL;
    give_default_names(definition);
    for (size_t bytes = 0; (parser.rest = probe_take_word(&line)).length;) {
        struct probe_parser start = parser;
        if (!parse_argument(&parser))
            return -EINVAL;
        const struct fetch *fetch = &definition->fetches[definition->fetch_count - 1];
        if ((bytes += sizeof(uint64_t) + (size_t)fetch->size * fetch->item_count) > PROBE_FIXED_MAX_BYTES) {
            refuse(&start, "Event too big (too many fields?)");
            return -EINVAL;
        }
    }
    return 0;
}

bool probe_list_next(const char **list, struct probe_definition *definition, struct span *written)
{
    for (struct span line; glob_list_next(list, &line);) {
        size_t tab = span_find(line, '\t');
        *written = span_after(line, min_u64(tab + 1, line.length));
        if (probe_parse(definition, (struct span){line.start, tab}, &(struct probe_failure){0}) == 0)
            return true;
    }
    return false;
}

uint64_t probe_file_start(const Elf64_Phdr *segments, size_t count, uint64_t address)
{
    for (size_t i = 0; i < count; i++)
        if (segments[i].p_type == PT_LOAD && address - segments[i].p_vaddr < segments[i].p_memsz)
            return segments[i].p_vaddr - segments[i].p_offset;
    return 0;
}

bool probe_is_for_module(struct probe_target target, const char *module)
{
    char path[4 * MODULE_NAME_BYTES];
    char name[MODULE_NAME_BYTES];
    snprintf(path, sizeof path, "%.*s", (int)target.module.length, target.module.start);
    module_name(path, name);
    return !*name || strcmp(name, module) == 0;
}

bool probe_selects(struct probe_target target, const struct function_name *name, uint64_t address)
{
    struct probe_parser number = {.rest = target.function};
    uint64_t wanted;
    const char *alias = name->library[0] ? NULL : name->module_alias;
    if (!probe_is_for_module(target, name->module) && !(alias && probe_is_for_module(target, alias)))
        return false;
    return span_starts_with(target.function, "0x")
               ? take_number(&number, &wanted) && !number.rest.length && wanted == address
               : name_matches(name, target.function, MATCH_FUNCTION);
}
