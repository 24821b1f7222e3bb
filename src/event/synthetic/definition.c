#include "event/synthetic/definition.h"

#include "event/glob.h"
#include "event/probe/definition.h"

#include <errno.h>
#include <stdio.h>

#define FORM_REASON "Command must be of the form: <name> field[;field] ..."
#define FORM_ADVICE "an example is 'wakeup_latency u64 lat; pid_t pid; char comm[16]'"
#define NAME_ADVICE "a name has up to 63 letters, digits and underscores, and starts with no digit"
#define ARRAY_ADVICE "the arrays are char[], char[N] with N up to 256, and long[] for a stack"

/* The sizes are those of the kernel on a 64-bit machine, which takes char and bool to be signed. */
static const struct {
    const char *name;
    uint8_t size;
    bool is_signed;
} types[] = {
    {"s64", 8, true},    {"u64", 8, false},           {"s32", 4, true},  {"u32", 4, false},
    {"s16", 2, true},    {"u16", 2, false},           {"s8", 1, true},   {"u8", 1, false},
    {"char", 1, true},   {"unsigned char", 1, false}, {"int", 4, true},  {"unsigned int", 4, false},
    {"long", 8, true},   {"unsigned long", 8, false}, {"bool", 1, true}, {"pid_t", 4, true},
    {"gfp_t", 4, false},
};

static int refuse(struct synthetic_failure *failure, const char *reason, const char *advice, struct span at)
{
    *failure = (struct synthetic_failure){reason, advice, at.start};
    return -EINVAL;
}

static bool is_name(struct span name)
{
    for (size_t i = 0; i < name.length; i++)
        if (!is_word_character(name.start[i]) || (name.start[i] & 0x80))
            return false;
    return name.length && name.length < SYNTHETIC_NAME_BYTES && !is_digit(*name.start);
}

/* Cuts `word` short before its first bracket, and returns the rest. */
static struct span split_brackets(struct span *word)
{
    struct span brackets = span_after(*word, span_find(*word, '['));
    word->length -= brackets.length;
    return brackets;
}

static bool take_type(struct synthetic_field *field, bool is_unsigned, struct span word)
{
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        struct span name = span_of(types[i].name);
        if (span_starts_with(name, "unsigned ") != is_unsigned ||
            !spans_equal(span_after(name, is_unsigned ? sizeof "unsigned" : 0), word))
            continue;
        *field = (struct synthetic_field){field->name, types[i].name, types[i].size, SYNTHETIC_NUMBER,
                                          types[i].is_signed};
        return true;
    }
    return false;
}

static bool take_brackets(struct synthetic_field *field, struct span element, struct span brackets)
{
    if (brackets.length < 2 || brackets.length > sizeof "[256]" - 1 ||
        brackets.start[brackets.length - 1] != ']')
        return false;
    field->size = 0;
    for (size_t i = 1; i < brackets.length - 1; i++) {
        if (!is_digit(brackets.start[i]))
            return false;
        field->size = (uint16_t)(field->size * 10 + digit_value(brackets.start[i]));
    }
    field->kind = span_is(element, "char") ? SYNTHETIC_STRING : SYNTHETIC_STACK;
    if (field->kind == SYNTHETIC_STRING)
        return field->size <= SYNTHETIC_STRING_BYTES;
    /* The kernel ignores a stack's length too. */
    field->size = 0;
    return span_is(element, "long");
}

/* Takes one field off `words`, which holds at least one word and no semicolon. */
static int parse_field(struct synthetic_field *field, struct span *words, struct synthetic_failure *failure)
{
    struct span first = probe_take_word(words);
    bool is_unsigned = span_is(first, "unsigned");
    struct span type = is_unsigned ? probe_take_word(words) : first;
    field->name = probe_take_word(words);
    if (!field->name.length && is_unsigned)
        return refuse(failure, "Incomplete type", "unsigned needs char, int or long, and then a name", first);
    if (!field->name.length)
        return refuse(failure, "Invalid field", "a field has a type and a name", first);
    struct span on_name = split_brackets(&field->name);
    struct span on_type = split_brackets(&type);
    if (!is_name(field->name))
        return refuse(failure, "Illegal name", NAME_ADVICE, field->name);
    if (!take_type(field, is_unsigned, type))
        return refuse(
            failure, "Invalid type",
            "the types are u8 to u64, s8 to s64, char, int and long with or without unsigned, bool, "
            "pid_t and gfp_t",
            type);
    if (on_name.length && (on_type.length || !take_brackets(field, type, on_name)))
        return refuse(failure, "Invalid array specification", ARRAY_ADVICE, field->name);
    if (on_type.length && !take_brackets(field, type, on_type))
        return refuse(failure, "Invalid type", ARRAY_ADVICE, type);
    return 0;
}

static int add_field(struct synthetic_definition *definition, struct span *words,
                     struct synthetic_failure *failure)
{
    struct span rest = *words;
    if (definition->field_count == SYNTHETIC_MAX_FIELDS)
        return refuse(failure, "Too many fields", "an event has 64 at most", probe_take_word(&rest));
    struct synthetic_field *field = &definition->fields[definition->field_count];
    if (parse_field(field, words, failure) < 0)
        return -EINVAL;
    for (const struct synthetic_field *other = definition->fields; other < field; other++)
        if (spans_equal(other->name, field->name))
            return refuse(failure, "Illegal name", "another field has that name", field->name);
    if (span_starts_with(field->name, "common_"))
        return refuse(failure, "Illegal name", "names that start with common_ are reserved", field->name);
    definition->field_count++;
    uint64_t key = hash_bytes(definition->key, field->type, span_of(field->type).length + 1);
    key = hash_bytes(key + field->kind, &field->size, sizeof field->size);
    definition->key = hash_bytes(key, field->name.start, field->name.length);
    return 0;
}

static bool has_word(struct span text)
{
    return probe_take_word(&text).length;
}

int synthetic_parse(struct synthetic_definition *definition, struct span line,
                    struct synthetic_failure *failure)
{
    struct span rest = {line.start, span_find(line, ';')};
    definition->name = probe_take_word(&rest);
    struct span after_name =
        span_between(definition->name.start + definition->name.length, line.start + line.length);
    if (!probe_take_word(&rest).length || !has_word(rest))
        return refuse(failure, FORM_REASON, FORM_ADVICE, line);
    if (!is_name(definition->name))
        return refuse(failure, "Illegal name", NAME_ADVICE, definition->name);
    definition->field_count = 0;
    definition->key = hash_bytes(HASH_SEED, definition->name.start, definition->name.length);
    /* As in the kernel's first syntax, the semicolons between fields may be left out. */
    for (rest = after_name; rest.length;) {
        struct span words = {rest.start, span_find(rest, ';')};
        rest = span_after(rest, min_u64(words.length + 1, rest.length));
        while (has_word(words))
            if (add_field(definition, &words, failure) < 0)
                return -EINVAL;
    }
    return 0;
}

bool synthetic_list_next(const char **list, struct synthetic_definition *definition)
{
    for (struct span line; glob_list_next(list, &line);)
        if (synthetic_parse(definition, line, &(struct synthetic_failure){0}) == 0)
            return true;
    return false;
}

bool synthetic_find(const char *list, struct span name, struct synthetic_definition *definition)
{
    while (synthetic_list_next(&list, definition))
        if (spans_equal(definition->name, name))
            return true;
    return false;
}

static struct ftrail_field layout_of(const struct synthetic_field *field)
{
    uint8_t kind = field->is_signed ? FTRAIL_KIND_SIGNED : FTRAIL_KIND_UNSIGNED;
    if (field->kind == SYNTHETIC_NUMBER)
        return (struct ftrail_field){field->size, field->size, field->size, kind, FTRAIL_SHAPE_SINGLE};
    if (field->size)
        return (struct ftrail_field){1, field->size, 1, kind, FTRAIL_SHAPE_ARRAY};
    return (struct ftrail_field){4, 4, field->kind == SYNTHETIC_STACK ? sizeof(uint64_t) : 1, kind,
                                 FTRAIL_SHAPE_DYNAMIC};
}

static const char *conversion_of(const struct synthetic_field *field)
{
    static const char *const numbers[2][2] = {{"%u", "%d"}, {"%llu", "%lld"}};
    if (field->kind != SYNTHETIC_NUMBER)
        return "%s";
    return span_is(span_of(field->type), "gfp_t")
               ? "%x"
               : numbers[field->size == sizeof(uint64_t)][field->is_signed];
}

static void add_print_argument(struct format_builder *builder, const struct synthetic_field *field)
{
    const char *helper = field->kind == SYNTHETIC_STACK ? ", __get_stacktrace(" : ", __get_str(";
    builder_append(builder, span_of(field->size ? ", REC->" : helper));
    builder_append(builder, field->name);
    builder_append(builder, span_of(field->size ? "" : ")"));
}

int synthetic_format(const struct synthetic_definition *definition, struct format_buffer *buffer,
                     struct event_format *format)
{
    struct format_builder builder;
    builder_begin(&builder, buffer, span_of(SYNTHETIC_SYSTEM), definition->name);
    builder.head.flags = EVENT_IS_SYNTHETIC;
    char text[SYNTHETIC_MAX_FIELDS * (SYNTHETIC_NAME_BYTES + sizeof " =%llu")] = "";
    size_t length = 0;
    for (size_t i = 0; i < definition->field_count; i++) {
        const struct synthetic_field *field = &definition->fields[i];
        builder_add_field(&builder, layout_of(field), span_of(field->type), field->name);
        length += (size_t)snprintf(text + length, sizeof text - length, "%s%.*s=%s", i ? " " : "",
                                   (int)field->name.length, field->name.start, conversion_of(field));
    }
    builder_begin_print(&builder, span_of(text));
    for (size_t i = 0; i < definition->field_count; i++)
        add_print_argument(&builder, &definition->fields[i]);
    int result = builder_end(&builder, format);
    return result == 0 && synthetic_most_bytes(format) > FTRAIL_RECORD_MAX_BYTES ? -EINVAL : result;
}

size_t synthetic_most_bytes(const struct event_format *format)
{
    size_t size = round_up(format->head->fixed_bytes, sizeof(uint64_t));
    for (size_t i = 0; i < format->head->field_count; i++)
        size += format->fields[i].shape == FTRAIL_SHAPE_DYNAMIC ? SYNTHETIC_STRING_BYTES : 0;
    return size;
}

struct event_format synthetic_name(const struct synthetic_definition *definition,
                                   char room[SYNTHETIC_NAME_BYTES])
{
    static const struct catalog_event head = {.flags = EVENT_IS_SYNTHETIC};
    snprintf(room, SYNTHETIC_NAME_BYTES, "%.*s", (int)definition->name.length, definition->name.start);
    return (struct event_format){.head = &head, .system = SYNTHETIC_SYSTEM, .name = room};
}
