#include "event/print/literals.h"

#include <string.h>

static char take_escape(const char **at, const char *end)
{
    static const char letters[] = "abefnrtv";
    const char *letter = strchr(letters, **at);
    if (letter)
        return ++*at, "\a\b\033\f\n\r\t\v"[letter - letters];
    unsigned base = **at == 'x' ? 16 : 8;
    *at += base == 16;
    if (*at < end && digit_value(**at) >= base)
        return *(*at)++;
    unsigned code = 0;
    for (int digits = 0; *at < end && digit_value(**at) < base && (base == 16 || digits < 3); digits++)
        code = code * base + digit_value(*(*at)++);
    return (char)code;
}

char *literal_unquote(struct span quoted, char *out)
{
    const char *end = quoted.start + quoted.length - 1;
    for (const char *at = quoted.start + 1; at < end;) {
        char c = *at++;
        *out++ = (char)(c == '\\' && at < end ? take_escape(&at, end) : c);
    }
    return out;
}

static bool number_value(struct span text, struct value *value)
{
    char digits[128] = "";
    for (size_t from = 0, to = 0; from < text.length && to + 1 < sizeof digits; from++)
        if (text.start[from] != '\'')
            digits[to++] = text.start[from];
    bool is_hex = strncasecmp(digits, "0x", 2) == 0;
    char *end;
    if (strpbrk(digits, is_hex ? ".pP" : ".eE")) {
        double real = strtod(digits, &end);
        *value = value_as(
            (struct value){{FTRAIL_KIND_REAL, sizeof real}, .real = real},
            (struct scalar_type){FTRAIL_KIND_REAL, (*end | 0x20) == 'f' ? sizeof(float) : sizeof real});
        return strspn(end, "fFlL") == strlen(end);
    }
    bool is_binary = strncasecmp(digits, "0b", 2) == 0;
    uint64_t bits = strtoull(digits + (is_binary ? 2 : 0), &end, is_binary ? 2 : 0);
    /*
     * As in C, the constant has the first type that can hold it. Only a decimal constant becomes long rather
     * than unsigned.
     */
    bool says_unsigned = strpbrk(end, "uU");
    bool is_long =
        strpbrk(end, "lLzZ") || bits > (says_unsigned || digits[0] == '0' ? UINT32_MAX : INT32_MAX);
    bool is_unsigned = says_unsigned || bits > (is_long ? INT64_MAX : INT32_MAX);
    *value = (struct value){{is_unsigned ? FTRAIL_KIND_UNSIGNED : FTRAIL_KIND_SIGNED, is_long ? 8 : 4},
                            .bits = bits};
    return strspn(end, "uUlLzZ") == strlen(end);
}

bool literal_value(struct token token, struct value *value)
{
    static const char *const zeros[] = {"false", "NULL", "nullptr", "__null"};
    *value = (struct value){{FTRAIL_KIND_SIGNED, sizeof(int)}, .bits = span_is(token.text, "true")};
    char character[16] = "";
    if (token.type == TOKEN_NUMBER)
        return number_value(token.text, value);
    if (token.type == TOKEN_CHARACTER && token.text.length < sizeof character) {
        bool is_single = literal_unquote(token.text, character) == character + 1;
        value->bits = (uint64_t)(int64_t)character[0];
        return is_single;
    }
    for (size_t i = 0; i < COUNT_OF(zeros); i++)
        if (span_is(token.text, zeros[i]))
            return true;
    return value->bits;
}

/* Recognises int8_t, uint16_t, the kernel's u32 and __s64, and so on. */
static bool is_sized_integer(struct span word, struct scalar_type *type)
{
    static const char *const prefixes[] = {"uint", "int", "__u", "__s", "u", "s"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        for (unsigned size = 1; size <= sizeof(uint64_t) && span_starts_with(word, prefixes[i]); size *= 2) {
            AUTO_FREE char *name = string_format("%s%u%s", prefixes[i], size * 8, i < 2 ? "_t" : "");
            if (span_is(word, name)) {
                *type =
                    (struct scalar_type){i % 2 ? FTRAIL_KIND_SIGNED : FTRAIL_KIND_UNSIGNED, (uint8_t)size};
                return true;
            }
        }
    }
    return false;
}

bool literal_add_type_word(struct span word, const struct event_format *format, struct scalar_type *type)
{
    /* A kind or a size of 0 leaves what earlier words have said. */
    static const struct {
        const char *word;
        struct scalar_type type;
    } words[] = {
        {"int", {0, 0}},
        {"char", {0, 1}},
        {"short", {0, 2}},
        {"long", {0, 8}},
        {"void", {0, 1}},
        {"signed", {FTRAIL_KIND_SIGNED, 0}},
        {"unsigned", {FTRAIL_KIND_UNSIGNED, 0}},
        {"float", {FTRAIL_KIND_REAL, 4}},
        {"double", {FTRAIL_KIND_REAL, 8}},
        {"size_t", {FTRAIL_KIND_UNSIGNED, 8}},
        {"uintptr_t", {FTRAIL_KIND_UNSIGNED, 8}},
        {"uintmax_t", {FTRAIL_KIND_UNSIGNED, 8}},
        {"ssize_t", {0, 8}},
        {"intptr_t", {0, 8}},
        {"intmax_t", {0, 8}},
        {"ptrdiff_t", {0, 8}},
        {"off_t", {0, 8}},
        {"pid_t", {0, 4}},
        {"time_t", {0, 8}},
        {"mode_t", {FTRAIL_KIND_UNSIGNED, 4}},
        {"uid_t", {FTRAIL_KIND_UNSIGNED, 4}},
        {"gid_t", {FTRAIL_KIND_UNSIGNED, 4}},
    };
    if (span_starts_with(word, "std::"))
        word = span_after(word, strlen("std::"));
    if (span_is(word, "const") || span_is(word, "volatile") || is_sized_integer(word, type))
        return true;
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (span_is(word, words[i].word)) {
            if (!type->kind)
                *type = (struct scalar_type){FTRAIL_KIND_SIGNED, sizeof(int)};
            if (words[i].type.kind)
                type->kind = words[i].type.kind;
            if (words[i].type.size)
                type->size = words[i].type.size;
            return true;
        }
    }
    for (const struct catalog_field *field = format->fields;
         field < format->fields + format->head->field_count; field++) {
        if (span_is(word, format->strings + field->type) && field_holds_integers(field) &&
            !span_is(word, "bool")) {
            *type = (struct scalar_type){field->kind, (uint8_t)field->item_size};
            return true;
        }
    }
    return false;
}
