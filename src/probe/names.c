/* Goes through a probe's arguments, and writes each anew with the place and the type of its value. */
#include "probe/names.h"

#include "arch/arch.h"
#include "base/text.h"
#include "probe/code/result_use.h"
#include "probe/members.h"
#include "probe/resolver.h"
#include "probe/spelling.h"
#include "read/shared_code.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define DEFINITION_MAX_BYTES (4 * KB)

static void warn(const struct resolver *resolver, const char *sentence)
{
    if (resolver->namesake)
        return;
    AUTO_FREE char *earlier = *resolver->warnings;
    *resolver->warnings = string_format("%s%s\n", earlier ? earlier : "", sentence);
}

/* An argument, cut around its expression: NAME=, any +OFFSET( before it, and the rest. */
struct argument {
    struct span name;
    struct span before;
    struct span after;
};

static void append(struct resolver *resolver, struct span word)
{
    AUTO_FREE char *earlier = resolver->out;
    resolver->out = string_format("%s %.*s", earlier, (int)word.length, word.start);
}

/* The arguments so far. */
static struct span arguments_of(const struct resolver *resolver)
{
    struct span rest = span_of(resolver->out);
    probe_take_word(&rest);
    probe_take_word(&rest);
    return rest;
}

static size_t count_arguments(const struct resolver *resolver)
{
    size_t count = 0;
    for (struct span rest = arguments_of(resolver); probe_take_word(&rest).length;)
        count++;
    return count;
}

static char *with_stale_marks(const struct resolver *resolver)
{
    char *marked = allocate_zeroed(strlen(resolver->out) + FETCH_LIMIT + 2, 1);
    struct span rest = span_of(resolver->out);
    /* The kind and the function come before the arguments. */
    uint64_t stale = resolver->stale << 2;
    for (struct span word; (word = probe_take_word(&rest)).length; stale >>= 1)
        sprintf(marked + strlen(marked), "%s%.*s%s", *marked ? " " : "", (int)word.length, word.start,
                stale & 1 ? "?" : "");
    return marked;
}

static void warn_of_omission(const struct resolver *resolver, const char *who, const char *name,
                             const char *reason)
{
    AUTO_FREE char *sentence =
        string_format("%s leaves out %s of %s (%c%.*s)", who, name, resolver->site.wanted, *reason | ' ',
                      (int)strcspn(reason + 1, ";"), reason + 1);
    warn(resolver, sentence);
}

/* `is_marked` says that the user has put a question mark after the argument. */
static void append_spelling(struct resolver *resolver, const struct value_spelling *spelling,
                            struct span name, bool is_marked)
{
    size_t first = count_arguments(resolver);
    for (size_t i = 0; i < spelling->fetches.count && first + i < FETCH_LIMIT; i++) {
        const struct spelt_fetch *fetch = &spelling->fetches.items[i];
        resolver->stale |= (uint64_t)(!fetch->refusal && (fetch->may_be_stale || is_marked)) << (first + i);
        AUTO_FREE char *member = string_format("%.*s%s", (int)name.length, name.start, fetch->suffix);
        if (fetch->refusal)
            warn_of_omission(resolver, "the probe", member, fetch->refusal);
    }
    AUTO_FREE char *words = spelling_words(spelling, name, false);
    append(resolver, span_of(words + 1));
}

/* The name that the user gave, or else the value's own if that is free. Empty for the default name. */
static char *choose_name(const struct resolver *resolver, struct argument argument,
                         const struct operand *value, const struct value_spelling *spelling)
{
    if (argument.name.length)
        return string_format("%.*s", (int)argument.name.length - 1, argument.name.start);
    bool has_name = !argument.before.length && value->name.length && !is_digit(*value->name.start);
    AUTO_FREE char *own = string_format("%.*s", (int)value->name.length, has_name ? value->name.start : "");
    if (has_name && spelling_fits(spelling, own, arguments_of(resolver).start))
        return string_copy(own);
    bool needs_name = spelling->fetches.count > 1 || *spelling->fetches.items->suffix;
    return needs_name ? string_format("arg%zu", count_arguments(resolver) + 1) : string_copy("");
}

static const char *spell_with_offsets(struct value_spelling *spelling, struct argument argument,
                                      struct operand *value)
{
    const char *reason = operand_settle(value, min_u64(size_of(&value->type), sizeof(uint64_t)));
    if (reason)
        return reason;
    operand_load(value);
    AUTO_FREE char *text = string_format("%.*s%s%.*s", (int)argument.before.length, argument.before.start,
                                         value->base, (int)argument.after.length, argument.after.start);
    spell_as_written(spelling, value, text);
    return NULL;
}

/* Returns NULL, or why the value cannot be fetched. */
static const char *add_value(struct resolver *resolver, struct argument argument, struct operand *value)
{
    struct value_spelling spelling = {&resolver->callee, .is_return = resolver->head.is_return};
    bool is_marked = argument.after.length && argument.after.start[argument.after.length - 1] == '?';
    argument.after.length -= is_marked;
    const char *reason =
        !argument.before.length && (!argument.after.length || *argument.after.start == ':')
            ? spell_value(&spelling, *value, span_after(argument.after, argument.after.length != 0))
            : spell_with_offsets(&spelling, argument, value);
    if (!reason) {
        AUTO_FREE char *name = choose_name(resolver, argument, value, &spelling);
        append_spelling(resolver, &spelling, span_of(name), is_marked);
    }
    spelling_deinit(&spelling);
    return reason;
}

static void warn_of_parameter(const struct resolver *resolver, const char *name, const char *reason)
{
    warn_of_omission(resolver, "$arg*", name, reason);
}

static int add_parameters(struct resolver *resolver, struct span word)
{
    int result = resolver_require_function(resolver, word);
    for (size_t i = 0; result == 0 && i < resolver->parameters.count; i++) {
        struct value_spelling spelling = {&resolver->callee, .is_return = resolver->head.is_return};
        AUTO_FREE char *name = NULL;
        const char *reason =
            spell_parameter(&spelling, &resolver->parameters, i, arguments_of(resolver).start, &name);
        if (reason)
            warn_of_parameter(resolver, name, reason);
        else
            append_spelling(resolver, &spelling, span_of(name), false);
        spelling_deinit(&spelling);
    }
    if (result == 0 && resolver->parameters.lacks_some)
        warn_of_parameter(resolver, "some parameters", "Debug information does not list them");
    if (result == 0 && resolver->parameters.has_more)
        warn_of_parameter(resolver, "the further arguments", "Their number and types are not known");
    return result;
}

static int refuse_position(const struct resolver *resolver, const struct parameter *parameter, size_t number,
                           const char *at)
{
    char place[TEXT_BYTES] = "";
    struct operand value = {0};
    if (parameter && !resolver_start_at_parameter(resolver, parameter, &value) && parameter->name)
        snprintf(place, sizeof place, "; write '%s' for that parameter", parameter->name);
    error_format(
        resolver->error,
        "bad probe; $arg%zu stands for a register or a word of the stack, and debug information does not "
        "put parameter %zu of %s there%s; %%" FIRST_ARGUMENT_REGISTER_NAME
        ", %%" SECOND_ARGUMENT_REGISTER_NAME " or $stackN reads one whatever it holds",
        number, number, resolver->site.wanted, place);
    const char *reason = "The function has fewer parameters";
    if (parameter)
        reason = parameter->placement.passing ? "This parameter is passed elsewhere" : NO_SURE_PLACE;
    error_point(resolver->error, reason, resolver->line, (size_t)(at - resolver->line.start));
    return -EINVAL;
}

/* $argN is the same register with debug information as without, but then it must hold the Nth parameter. */
static int add_by_position(struct resolver *resolver, struct span word, struct argument argument,
                           struct span name)
{
    size_t number = strtoul(name.start + strlen("$arg"), NULL, 10);
    const struct parameters *parameters = &resolver->parameters;
    if (!number || !resolver_describe_function(resolver) ||
        (number > parameters->count && parameters->has_more)) {
        append(resolver, word);
        return 0;
    }
    if (parameters->lacks_some)
        return resolver_refuse(resolver,
                               "Debug information lacks some parameters; use a name, or a register such as "
                               "%" FIRST_ARGUMENT_REGISTER_NAME,
                               name.start);
    const struct parameter *parameter = number <= parameters->count ? &parameters->items[number - 1] : NULL;
    struct placement placement = {PASSED_IN_REGISTER, number - 1,
                                  parameter && parameter->placement.is_indirect};
    if (number > ARGUMENT_REGISTER_COUNT)
        placement =
            (struct placement){PASSED_ON_STACK, stack_argument_offset(number - 1 - ARGUMENT_REGISTER_COUNT),
                               placement.is_indirect};
    if (!parameter || !placements_equal(parameter->placement, placement))
        return refuse_position(resolver, parameter, number, name.start);
    struct operand value = {.type = parameter->type};
    if (argument.before.length || (placement.is_indirect && !argument.after.length)) {
        append(resolver, word);
        return 0;
    }
    AUTO_FREE char *hexadecimal =
        string_format(":x%" PRIu64, min_u64(size_of(&value.type), sizeof(uint64_t)) * 8);
    if (!argument.after.length && (is_word(&value.type) || size_of(&value.type) >= sizeof(uint64_t)))
        argument.after = span_of(hexadecimal);
    const char *reason = resolver_start_at_parameter(resolver, parameter, &value);
    return resolver_refuse(resolver, reason ? reason : add_value(resolver, argument, &value), name.start);
}

/* $fargN must hold a parameter too, and has its width. */
static int add_by_vector(struct resolver *resolver, struct span word, struct argument argument,
                         struct span name)
{
    size_t index = strtoul(name.start + strlen("$farg"), NULL, 10) - 1;
    if (index >= VECTOR_ARGUMENT_COUNT || argument.before.length || !resolver_describe_function(resolver)) {
        append(resolver, word);
        return 0;
    }
    size_t most_taken = 0;
    for (size_t i = 0; i < resolver->parameters.count; i++) {
        struct parameter *parameter = &resolver->parameters.items[i];
        if (parameter->placement.passing == PASSED_IN_VECTOR && parameter->placement.number == index) {
            struct operand value = {0};
            const char *reason = resolver_start_at_parameter(resolver, parameter, &value);
            return resolver_refuse(resolver, reason ? reason : add_value(resolver, argument, &value),
                                   name.start);
        }
        if (!parameter->type.addr || !is_word(&parameter->type))
            most_taken += parameter->type.addr && is_real(&parameter->type) ? 1 : 2;
    }
    if (!resolver->parameters.has_more || index < most_taken)
        return resolver_refuse(
            resolver,
            "Debug information puts no parameter in this register; %xmmN reads one whatever it holds",
            name.start);
    append(resolver, word);
    return 0;
}

#define GIVE_A_TYPE "give its type: $retval:x64 or $retval:s32 for an integer, $retval:f64 for a double"

static enum result_sign sign_of_result(struct resolver *resolver)
{
    const struct namesake *namesake = &resolver->site.namesakes[resolver->namesake];
    struct function_name name;
    function_name_init(&name, namesake->symbols, "", namesake->address);
    name.aliases = namesake->symbols;
    AUTO_FREE char *others = shared_code_names(&name, 1);
    return result_sign_of(&resolver->file, namesake->address, others != NULL);
}

/* Returns NULL, or why RESULT_REGISTER cannot stand for the result of a function that has no description. */
static const char *refusal_of_integer(struct resolver *resolver, bool has_type)
{
    /* A function that is known to be absent gets a message of its own. */
    if (!*resolver->site.path)
        return has_type || probe_absence_cause(&resolver->site.absence)
                   ? NULL
                   : "No known file has this function, so nothing says what it returns; check its name, "
                     "or " GIVE_A_TYPE;
    switch (sign_of_result(resolver)) {
    case SIGN_INTEGER:
        return NULL;
    case SIGN_REAL:
        return "The function's code shows a floating-point result; write $retval:f64 or $retval:f32";
    case SIGN_NO_INTEGER:
        return "The function never sets %" RESULT_REGISTER_NAME
               ", so it returns nothing or a floating-point value";
    default:
        return has_type
                   ? NULL
                   : "Neither debug information nor the code shows what this function returns; " GIVE_A_TYPE;
    }
}

static int add_undescribed_result(struct resolver *resolver, struct span word, struct argument argument,
                                  struct span name)
{
    /* +OFFSET($retval) says that the result is a pointer. */
    bool has_type = argument.before.length || span_starts_with(argument.after, ":");
    bool is_integer = resolver->head.is_return && !span_starts_with(argument.after, ":f");
    if (is_integer && resolver_refuse(resolver, refusal_of_integer(resolver, has_type), name.start) < 0)
        return -EINVAL;
    AUTO_FREE char *sentence = string_format(
        "no debug information says how wide the result of %s is, so $retval is all of %%" RESULT_REGISTER_NAME
        "; for a narrower one, give a type, such as $retval:s32",
        resolver->site.wanted);
    if (is_integer && !has_type && *resolver->site.path)
        warn(resolver, sentence);
    append(resolver, word);
    return 0;
}

/* For $retval with no member after it. */
static int add_result(struct resolver *resolver, struct span word, struct argument argument, struct span name)
{
    if (!resolver_describe_function(resolver))
        return add_undescribed_result(resolver, word, argument, name);
    struct operand value = {0};
    const char *reason = resolver_start_at_result(resolver, &value);
    /* Of a result in memory, +OFFSET($retval) counts from the address that the function returns. */
    value.is_in_memory &= !argument.before.length;
    return resolver_refuse(resolver, reason ? reason : add_value(resolver, argument, &value), name.start);
}

/* Sets `resolved` to the word, in which a count that is given by name, as in data:char[size], has its place.
 */
static int resolve_count(struct resolver *resolver, struct span word, char **resolved)
{
    struct span rest = span_after(word, min_u64(span_find(word, '[') + 1, word.length));
    struct span name = resolver_take_identifier(&rest);
    bool is_typed_result =
        span_is(name, "$retval") && !span_starts_with(rest, ":") && resolver_describe_function(resolver);
    if (!name.length || is_digit(*name.start) || (*name.start == '$' && !is_typed_result)) {
        *resolved = string_format("%.*s", (int)word.length, word.start);
        return 0;
    }
    struct operand count = {0};
    int result = resolver_require_function(resolver, word);
    if (result < 0 || (result = resolver_evaluate(resolver, name, &rest, &count)) < 0)
        return result;
    operand_follow_reference(&count);
    if (!is_word(&count.type) || is_pointer(&count.type) || count.bit_count || !span_starts_with(rest, "]"))
        return resolver_refuse(resolver, "A count is an integer, and has no type of its own here",
                               name.start);
    operand_load(&count);
    AUTO_FREE char *type = type_of_items(&count.type);
    *resolved = string_format("%.*s%s:%s%.*s", (int)(name.start - word.start), word.start, count.base, type,
                              (int)rest.length, rest.start);
    return 0;
}

/* Messages point into `word`, so only what follows the expression is taken from `resolved`. */
static int add_expression(struct resolver *resolver, struct span word, struct span resolved)
{
    /* An array's count and a list of enumerators have parentheses and equals signs of their own. */
    struct span start = {word.start, min_u64(span_find(word, '['), span_find(word, '{'))};
    size_t equals = span_find(start, '=');
    struct argument argument = {.name = {word.start, equals < start.length ? equals + 1 : 0}};
    start = span_after(start, argument.name.length);
    for (size_t brace; (brace = span_find(start, '(')) < start.length;)
        start = span_after(start, brace + 1);
    argument.after = span_between(start.start, word.start + word.length);
    argument.before = span_between(word.start + argument.name.length, argument.after.start);
    struct span name = resolver_take_identifier(&argument.after);
    struct span members = argument.after;
    argument.after = span_after(resolved, (size_t)(members.start - word.start));
    bool has_member = span_starts_with(argument.after, "->") || span_starts_with(argument.after, ".");
    if (*name.start == '$' && span_starts_with(argument.after, ">>")) {
        append(resolver, resolved);
        return 0;
    }
    if (span_starts_with(name, "$arg") && !has_member)
        return add_by_position(resolver, resolved, argument, name);
    if (span_starts_with(name, "$farg") && !has_member)
        return add_by_vector(resolver, resolved, argument, name);
    if (span_is(name, "$retval") && !has_member)
        return add_result(resolver, resolved, argument, name);
    if (!name.length || is_digit(*name.start) || (*name.start == '$' && !span_is(name, "$retval"))) {
        append(resolver, resolved);
        return 0;
    }
    struct operand value = {0};
    int result = resolver_require_function(resolver, word);
    if (result < 0 || (result = resolver_evaluate(resolver, name, &members, &value)) < 0)
        return result;
    argument.after = span_after(resolved, (size_t)(members.start - word.start));
    operand_follow_reference(&value);
    return resolver_refuse(resolver, add_value(resolver, argument, &value), name.start);
}

/* Returns how many it has added. */
static size_t append_members(struct resolver *resolver, struct operand value, const char *name, size_t most)
{
    struct value_spelling spelling = {&resolver->callee, .is_return = resolver->head.is_return};
    spell_members(&spelling, value, name, arguments_of(resolver).start, most);
    size_t count = spelling.fetches.count;
    if (count)
        append_spelling(resolver, &spelling, span_of(name), false);
    spelling_deinit(&spelling);
    return count;
}

static bool points_to_members(const struct resolver *resolver, size_t index, struct operand *value)
{
    const struct parameter *parameter = &resolver->parameters.items[index];
    return parameter->name && !resolver_start_at_parameter(resolver, parameter, value) &&
           is_pointer(&value->type) && leads_to_members(&value->type);
}

/* For $arg*->*. Each parameter gets an equal share of the fields that those before it have left. */
static int add_members_of_parameters(struct resolver *resolver, struct span word)
{
    int result = resolver_require_function(resolver, word);
    size_t pointers = 0;
    size_t left = MOST_CHOSEN_MEMBERS;
    for (size_t i = 0; result == 0 && i < resolver->parameters.count; i++)
        pointers += points_to_members(resolver, i, &(struct operand){0});
    for (size_t i = 0; pointers; i++) {
        struct operand value = {0};
        if (points_to_members(resolver, i, &value))
            left -= append_members(resolver, value, resolver->parameters.items[i].name, left / pointers--);
    }
    if (left == MOST_CHOSEN_MEMBERS)
        warn(resolver,
             "$arg*->* adds nothing, since no parameter points to a struct with another number or string");
    return result;
}

/* For `expression`->*, or `expression`.* */
static int add_members(struct resolver *resolver, struct span word, struct span expression)
{
    struct span rest = expression;
    struct span name = resolver_take_identifier(&rest);
    struct operand value = {0};
    int result = resolver_require_function(resolver, word);
    if (result < 0 || (result = resolver_evaluate(resolver, name, &rest, &value)) < 0)
        return result;
    if (rest.length || !leads_to_members(&value.type))
        return resolver_refuse(resolver, "This is no struct that debug information describes", word.start);
    expression = span_after(expression, span_starts_with(expression, "$"));
    AUTO_FREE char *own = string_format("%.*s", (int)expression.length, expression.start);
    return append_members(resolver, value, own, MOST_CHOSEN_MEMBERS)
               ? 0
               : resolver_refuse(resolver, "This struct has no number or string that the event has room for",
                                 word.start);
}

static int add_argument(struct resolver *resolver, struct span word)
{
    if (span_is(word, "$arg*->*"))
        return add_members_of_parameters(resolver, word);
    for (const char *const *end = (const char *const[]){"->*", ".*", NULL}; *end; end++)
        if (word.length > strlen(*end) && span_is(span_after(word, word.length - strlen(*end)), *end))
            return add_members(resolver, word, (struct span){word.start, word.length - strlen(*end)});
    if (span_is(word, "$arg*"))
        return add_parameters(resolver, word);
    AUTO_FREE char *resolved = NULL;
    int result = resolve_count(resolver, word, &resolved);
    return resolved ? add_expression(resolver, word, span_of(resolved)) : result;
}

static int add_arguments(struct resolver *resolver, const char *head, struct span rest)
{
    free(resolver->out);
    resolver->out = string_copy(head);
    resolver->has_looked = false;
    int result = 0;
    for (struct span word; result == 0 && (word = probe_take_word(&rest)).length;)
        result = add_argument(resolver, word);
    return result;
}

int probe_resolve_names(struct probe_scope scope, struct span line, char **resolved, char **warnings,
                        struct error *error)
{
    AUTO_FREE struct resolver *resolver = allocate_zeroed(1, sizeof *resolver);
    *resolver = (struct resolver){scope, line, error, .site.fd = -1, .warnings = warnings};
    if (line.length > DEFINITION_MAX_BYTES)
        return FAIL(error, E2BIG, "a probe's definition may take %zu bytes at most", DEFINITION_MAX_BYTES);
    struct span rest = line;
    probe_take_word(&rest);
    probe_take_word(&rest);
    struct span head = span_between(line.start, rest.start);
    struct probe_failure failure;
    if (probe_parse(&resolver->head, head, &failure) < 0)
        return probe_refuse(line, failure, error);
    AUTO_FREE char *located = probe_site_locate_offset(head, resolver->head.target);
    probe_parse(&resolver->head, span_of(located), &failure);
    int result = add_arguments(resolver, located, rest);
    AUTO_FREE char *first = string_copy(resolver->out);
    /* The probe goes on every function of that name, so its names must mean the same in each. */
    bool differs = false;
    while (!differs && ++resolver->namesake < resolver->site.namesake_count)
        differs = (add_arguments(resolver, located, rest) < 0) != (result < 0) ||
                  (result == 0 && strcmp(resolver->out, first) != 0);
    *resolved = with_stale_marks(resolver);
    if (differs)
        result =
            FAIL(error, EINVAL,
                 "'%s' is the name of %zu functions, and these arguments differ among them; probe one of %s",
                 resolver->site.wanted, resolver->site.namesake_count, resolver->site.choices);
    free(resolver->out);
    callee_file_deinit(&resolver->file);
    probe_site_close(&resolver->site);
    return result;
}
