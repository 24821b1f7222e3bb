#include "control/probe_names.h"

#include "base/text.h"
#include "control/x86_64/parameters.h"

#include <dwarf.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define TEXT_BYTES 512

struct resolver {
    struct control *control;
    struct span line;
    struct error *error;
    struct probe_definition head; /* with no arguments */
    struct probe_site site;
    bool is_open;
    size_t namesake; /* that names are looked up for */
    bool has_parameters;
    struct parameter parameters[PARAMETER_LIMIT];
    size_t parameter_count;
    char out[2 * PROBE_MAX_ARGUMENTS * TEXT_BYTES];
};

/* What an expression stands for so far. */
struct operand {
    char
        base[TEXT_BYTES]; /* the value itself; in memory, the address that `offset` is added to, or @symbol */
    bool is_in_memory;
    int64_t offset;
    Dwarf_Die type;
    uint64_t bit_count;
    uint64_t bit_offset;
    struct span name; /* the last one in it */
};

int probe_refuse(struct span line, struct probe_failure failure, struct error *error)
{
    error_format(error, "bad probe; an example is 'f:NAME FUNCTION size=$arg1:u32 path=+0($arg2):string'");
    error_point(error, failure.reason, line, (size_t)(failure.at - line.start));
    return -EINVAL;
}

static int refuse(const struct resolver *resolver, const char *reason, const char *at)
{
    return probe_refuse(resolver->line, (struct probe_failure){reason, at}, resolver->error);
}

static int refuse_name(const struct resolver *resolver, const char *reason, struct span name,
                       const char *known)
{
    error_format(resolver->error, "bad probe; the names there are: %s", *known ? known : "none");
    error_point(resolver->error, reason, resolver->line, (size_t)(name.start - resolver->line.start));
    return -EINVAL;
}

static int open_site(struct resolver *resolver, struct span word)
{
    struct span function = resolver->head.target.function;
    if (resolver->has_parameters)
        return 0;
    if (!resolver->is_open)
        probe_site_open(&resolver->site, resolver->control, resolver->head.target);
    resolver->is_open = true;
    if ((resolver->has_parameters = probe_site_choose(&resolver->site, resolver->namesake))) {
        resolver->parameter_count = parameters_locate(&resolver->site, resolver->parameters);
        return 0;
    }
    if (*resolver->site.path)
        return FAIL(resolver->error, EOPNOTSUPP,
                    "'%.*s' needs debug information, and %s has none for %.*s; build it with -g, or use "
                    "$argN and +OFFSET(...)",
                    (int)word.length, word.start, resolver->site.path, (int)function.length, function.start);
    AUTO_FREE char *phrase = suggestions_phrase(&resolver->site.suggestions);
    return FAIL(
        resolver->error, ENOENT,
        "'%.*s' needs debug information, but no known file has a function '%.*s'%s; check its name, or "
        "give PATH:FUNCTION",
        (int)word.length, word.start, (int)function.length, function.start, phrase);
}

static struct span take_identifier(struct span *rest)
{
    struct span name = {rest->start, span_starts_with(*rest, "$")};
    for (size_t step = 1; step && name.length < rest->length; name.length += step)
        step = span_starts_with(span_after(*rest, name.length), "::")
                   ? 2
                   : is_word_character(name.start[name.length]);
    *rest = span_after(*rest, name.length);
    return name;
}

static int start_at_parameter(const struct resolver *resolver, const struct parameter *parameter,
                              const char *at, struct operand *value)
{
    if (parameter->passing == PASSED_UNKNOWN)
        return refuse(resolver, "The compiler has left no sure place for this parameter; try $argN", at);
    if (parameter->passing == PASSED_IN_VECTORS)
        return refuse(resolver, "Floating-point values cannot be fetched", at);
    value->type = parameter->type;
    value->is_in_memory = parameter->passing == PASSED_ON_STACK;
    /* A return has taken its address off the stack. */
    value->offset =
        value->is_in_memory ? (int64_t)(parameter->number - resolver->head.is_return * sizeof(uint64_t)) : 0;
    snprintf(value->base, sizeof value->base, value->is_in_memory ? "$stack" : "$arg%" PRIu64,
             parameter->number + 1);
    return 0;
}

/* A static variable's symbol need not be the only one of its name. An exported one may live in another
 * module. */
static int start_at_variable(const struct resolver *resolver, Dwarf_Die *variable, struct span name,
                             struct operand *value)
{
    Dwarf_Attribute attribute;
    const char *symbol = dwarf_formstring(dwarf_attr_integrate(variable, DW_AT_linkage_name, &attribute));
    uint64_t address = variable_address(variable);
    bool is_external = dwarf_hasattr_integrate(variable, DW_AT_external);
    if (!address && (!is_external || dwarf_hasattr(variable, DW_AT_location)))
        return refuse(resolver, "This variable is thread-local, or the compiler has left it no address",
                      name.start);
    snprintf(value->base, sizeof value->base, "@%s",
             !is_external ? ""
             : symbol     ? symbol
                          : dwarf_diename(variable));
    value->offset = is_external ? 0 : (int64_t)(address - resolver->site.file_start);
    value->is_in_memory = true;
    value->name = span_of(dwarf_diename(variable));
    return 0;
}

static int start_value(struct resolver *resolver, struct span name, struct operand *value)
{
    value->name = span_after(name, span_starts_with(name, "$"));
    if (span_is(name, "$retval")) {
        snprintf(value->base, sizeof value->base, "$retval");
        return type_of(&resolver->site.function, &value->type)
                   ? 0
                   : refuse(resolver, "This function returns 'void' type", name.start);
    }
    char known[TEXT_BYTES] = "";
    for (const struct parameter *parameter = resolver->parameters;
         parameter < resolver->parameters + resolver->parameter_count; parameter++) {
        if (parameter->name && span_is(name, parameter->name))
            return start_at_parameter(resolver, parameter, name.start, value);
        text_append(known, sizeof known, ", ", parameter->name ? parameter->name : "(unnamed)");
    }
    Dwarf_Die variable;
    if (!probe_site_find_variable(&resolver->site, name, &variable) || !type_of(&variable, &value->type))
        return refuse_name(resolver, "This is neither a parameter nor a global variable", name, known);
    return start_at_variable(resolver, &variable, name, value);
}

/* Makes `base` the value itself. */
static void load(struct operand *value)
{
    AUTO_FREE char *base = string_copy(value->base);
    if (value->is_in_memory && *base == '@' && !strpbrk(base, "+-"))
        snprintf(value->base, sizeof value->base, "%s%+" PRId64, base, value->offset);
    else if (value->is_in_memory)
        snprintf(value->base, sizeof value->base, "%+" PRId64 "(%s)", value->offset, base);
    value->is_in_memory = false;
    value->offset = 0;
}

static bool is_pointer(Dwarf_Die *type)
{
    int tag = dwarf_tag(type);
    return tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type || tag == DW_TAG_rvalue_reference_type;
}

/* A reference stands for what it refers to. But of a struct, only the address can be fetched. */
static void follow_reference(struct operand *value)
{
    Dwarf_Die inner;
    if (!is_pointer(&value->type) || dwarf_tag(&value->type) == DW_TAG_pointer_type ||
        !type_of(&value->type, &inner) || is_aggregate(&inner))
        return;
    load(value);
    value->is_in_memory = true;
    value->type = inner;
}

static void take_member(Dwarf_Die *member, uint64_t start, struct operand *value)
{
    uint64_t bits = (uint64_t)dwarf_bytesize(&value->type) * 8;
    uint64_t first =
        number_of(member, DW_AT_data_member_location, 0) * 8 + number_of(member, DW_AT_data_bit_offset, 0);
    value->bit_count = bits - 1 < 64 ? number_of(member, DW_AT_bit_size, 0) : 0;
    /* Before DWARF 5, bits were counted from the top. */
    if (dwarf_hasattr(member, DW_AT_bit_offset))
        first += bits - number_of(member, DW_AT_bit_offset, 0) - value->bit_count;
    value->bit_offset = value->bit_count ? first % bits : 0;
    value->offset += (int64_t)(start + (first - value->bit_offset) / 8);
}

/* It may be in a base class, or in a struct that has no name. */
static bool find_member(Dwarf_Die type, uint64_t start, unsigned depth, struct operand *value,
                        char known[TEXT_BYTES])
{
    Dwarf_Die member;
    Dwarf_Die inner;
    FOR_EACH_CHILD (member, &type) {
        const char *name = dwarf_diename(&member);
        if ((dwarf_tag(&member) != DW_TAG_member && dwarf_tag(&member) != DW_TAG_inheritance) ||
            dwarf_hasattr(&member, DW_AT_declaration) || !type_of(&member, &inner))
            continue;
        if (name && span_is(value->name, name)) {
            value->type = inner;
            take_member(&member, start, value);
            return true;
        }
        uint64_t offset = number_of(&member, DW_AT_data_member_location,
                                    dwarf_hasattr(&member, DW_AT_data_member_location) ? UINT64_MAX : 0);
        if (name)
            text_append(known, TEXT_BYTES, ", ", name);
        else if (depth < MOST_NESTING && offset != UINT64_MAX &&
                 find_member(inner, start + offset, depth + 1, value, known))
            return true;
    }
    return false;
}

static int follow_members(const struct resolver *resolver, struct span *rest, struct operand *value)
{
    for (bool is_arrow; (is_arrow = span_starts_with(*rest, "->")) || span_starts_with(*rest, ".");) {
        follow_reference(value);
        if (is_arrow && !is_pointer(&value->type))
            return refuse(resolver, "This is not a pointer", rest->start);
        if (is_pointer(&value->type)) {
            load(value);
            value->is_in_memory = true;
            if (!type_of(&value->type, &value->type))
                return refuse(resolver, "This points to void; use +OFFSET(...)", rest->start);
        }
        if (!value->is_in_memory)
            return refuse(resolver, "A struct in registers has no address; use $argN", rest->start);
        if (dwarf_hasattr(&value->type, DW_AT_declaration))
            return refuse(resolver,
                          "The function's source file does not define this struct; use +OFFSET(...)",
                          rest->start);
        *rest = span_after(*rest, is_arrow ? 2 : 1);
        value->name = take_identifier(rest);
        char known[TEXT_BYTES] = "";
        if (!find_member(value->type, 0, 0, value, known))
            return refuse_name(resolver, "This field is not found", value->name, known);
    }
    return 0;
}

/* The type that a probe would give it. False if there is none. */
static bool spell_type(Dwarf_Die type, const struct operand *value, char text[TEXT_BYTES])
{
    Dwarf_Word size = 0;
    Dwarf_Die inner;
    dwarf_aggregate_size(&type, &size);
    if (dwarf_tag(&type) == DW_TAG_array_type && type_of(&type, &inner) &&
        dwarf_tag(&inner) != DW_TAG_array_type) {
        uint64_t each = (uint64_t)dwarf_bytesize(&inner);
        if (each == 1 && dwarf_diename(&inner) && strcmp(dwarf_diename(&inner), "char") == 0)
            return snprintf(text, TEXT_BYTES, "string");
        return each && size && spell_type(inner, value, text) &&
               sprintf(text + strlen(text), "[%" PRIu64 "]", min_u64(size / each, FETCH_MAX_ITEMS));
    }
    if (dwarf_tag(&type) == DW_TAG_enumeration_type && type_of(&type, &inner))
        type = inner;
    uint64_t encoding = number_of(&type, DW_AT_encoding, 0);
    bool is_signed = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
    if (value->bit_count)
        snprintf(text, TEXT_BYTES, "%sb%" PRIu64 "@%" PRIu64 "/%" PRIu64, is_signed ? "s" : "",
                 value->bit_count, value->bit_offset, size * 8);
    else
        snprintf(text, TEXT_BYTES, "%c%" PRIu64, is_pointer(&type) ? 'x' : is_signed ? 's' : 'u', size * 8);
    return is_pointer(&type) || (encoding && encoding != DW_ATE_float && encoding != DW_ATE_complex_float &&
                                 size <= sizeof(uint64_t));
}

/* An argument, cut around its expression: NAME=, any +OFFSET( before it, and the rest. */
struct argument {
    struct span name;
    struct span before;
    struct span after;
};

static void append(struct resolver *resolver, struct span word)
{
    AUTO_FREE char *text = string_format("%.*s", (int)word.length, word.start);
    text_append(resolver->out, sizeof resolver->out, " ", text);
}

static int add_value(struct resolver *resolver, struct argument argument, struct operand *value,
                     const char *at)
{
    char type[TEXT_BYTES] = "";
    follow_reference(value);
    if (!argument.after.length && !spell_type(value->type, value, type))
        return refuse(
            resolver,
            "Only integers, pointers and arrays of them can be fetched; name a member, or give a type", at);
    bool is_text = span_is(argument.after, ":string") || span_is(argument.after, ":ustring");
    /* A string is fetched by its place in memory. */
    if (value->is_in_memory && is_pointer(&value->type) && is_text) {
        load(value);
        value->is_in_memory = true;
    }
    load(value);
    AUTO_FREE char *name = string_format(" %.*s=", (int)value->name.length, value->name.start);
    if (!argument.name.length && !argument.before.length && !strstr(resolver->out, name))
        argument.name = span_of(name + 1);
    AUTO_FREE char *word =
        string_format("%.*s%.*s%s%.*s%s%s", (int)argument.name.length, argument.name.start,
                      (int)argument.before.length, argument.before.start, value->base,
                      (int)argument.after.length, argument.after.start, *type ? ":" : "", type);
    append(resolver, span_of(word));
    return 0;
}

/* $arg* leaves out what cannot be fetched. */
static int add_parameters(struct resolver *resolver, struct span word)
{
    int result = open_site(resolver, word);
    for (size_t i = 0; result == 0 && i < resolver->parameter_count; i++) {
        const struct parameter *parameter = &resolver->parameters[i];
        struct operand value = {.name = span_of(parameter->name ? parameter->name : "")};
        if (parameter->name && start_at_parameter(resolver, parameter, word.start, &value) == 0)
            add_value(resolver, (struct argument){span_of(""), span_of(""), span_of("")}, &value, word.start);
    }
    *resolver->error = result == 0 ? (struct error){0} : *resolver->error;
    return result;
}

static int add_argument(struct resolver *resolver, struct span word)
{
    if (span_is(word, "$arg*"))
        return add_parameters(resolver, word);
    size_t equals = span_find(word, '=');
    struct argument argument = {.name = {word.start, equals < word.length ? equals + 1 : 0}};
    argument.after = span_after(word, argument.name.length);
    for (size_t brace; (brace = span_find(argument.after, '(')) < argument.after.length;)
        argument.after = span_after(argument.after, brace + 1);
    argument.before = span_between(word.start + argument.name.length, argument.after.start);
    struct span name = take_identifier(&argument.after);
    bool is_named = name.length && !is_digit(*name.start) && *name.start != '$';
    if (!is_named && !(span_is(name, "$retval") && span_starts_with(argument.after, "->"))) {
        append(resolver, word);
        return 0;
    }
    struct operand value = {0};
    int result = open_site(resolver, word);
    if (result < 0 || (result = start_value(resolver, name, &value)) < 0 ||
        (result = follow_members(resolver, &argument.after, &value)) < 0)
        return result;
    return add_value(resolver, argument, &value, name.start);
}

/* The kernel's PATH:OFFSET counts from the file's start. */
static char *locate_offset(struct span head, struct probe_target target)
{
    AUTO_FREE char *path = string_format("%.*s", (int)target.module.length, target.module.start);
    char *after = NULL;
    uint64_t address = strchr(path, '/') && span_starts_with(target.function, "0x")
                           ? probe_site_address_at(path, strtoull(target.function.start, &after, 16))
                           : 0;
    return address ? string_format("%.*s0x%" PRIx64 "%.*s", (int)(target.function.start - head.start),
                                   head.start, address, (int)(head.start + head.length - after), after)
                   : string_format("%.*s", (int)head.length, head.start);
}

static int add_arguments(struct resolver *resolver, const char *head, struct span rest)
{
    snprintf(resolver->out, sizeof resolver->out, "%s", head);
    resolver->has_parameters = false;
    int result = 0;
    for (struct span word; result == 0 && (word = probe_take_word(&rest)).length;)
        result = add_argument(resolver, word);
    return result;
}

int probe_resolve_names(struct control *control, struct span line, char **resolved, struct error *error)
{
    AUTO_FREE struct resolver *resolver = allocate_zeroed(1, sizeof *resolver);
    *resolver = (struct resolver){control, line, error, .site.fd = -1};
    if (line.length > sizeof resolver->out / 4)
        return FAIL(error, E2BIG, "a probe's definition may take %zu bytes at most",
                    sizeof resolver->out / 4);
    struct span rest = line;
    probe_take_word(&rest);
    probe_take_word(&rest);
    struct span head = span_between(line.start, rest.start);
    struct probe_failure failure;
    if (!probe_parse(&resolver->head, head, &failure))
        return probe_refuse(line, failure, error);
    AUTO_FREE char *located = locate_offset(head, resolver->head.target);
    probe_parse(&resolver->head, span_of(located), &failure);
    int result = add_arguments(resolver, located, rest);
    *resolved = string_copy(resolver->out);
    /* The probe goes on every function of that name, so its names must mean the same in each. */
    bool differs = false;
    while (!differs && ++resolver->namesake < resolver->site.namesake_count)
        differs = (add_arguments(resolver, located, rest) < 0) != (result < 0) ||
                  (result == 0 && strcmp(resolver->out, *resolved) != 0);
    if (differs)
        result =
            FAIL(error, EINVAL,
                 "'%s' is the name of %zu functions, and these arguments differ among them; probe one of %s",
                 resolver->site.wanted, resolver->site.namesake_count, resolver->site.choices);
    probe_site_close(&resolver->site);
    return result;
}
