/* Goes through a probe's arguments, and writes each anew with the place and the type of its value. */
#include "probe/names.h"

#include "arch/arch.h"
#include "base/text.h"
#include "probe/code/memory_use.h"
#include "probe/code/result_use.h"
#include "probe/resolver.h"
#include "read/shared_code.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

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
    AUTO_FREE char *text = string_format("%.*s", (int)word.length, word.start);
    text_append(resolver->out, sizeof resolver->out, " ", text);
}

/* Notes whether the argument that was appended last may read memory that the compiler has not kept up to
 * date. */
static void check_staleness(struct resolver *resolver, const struct operand *value)
{
    struct probe_definition definition;
    if (probe_parse(&definition, span_of(resolver->out), &(struct probe_failure){0}) < 0 ||
        !definition.fetch_count)
        return;
    const struct fetch *fetch = &definition.fetches[definition.fetch_count - 1];
    if (fetch->step_count > value->sure_reads && !fetch->may_be_stale &&
        memory_may_be_stale(&resolver->callee, fetch, value->variable, definition.is_return))
        resolver->stale |= 1U << (definition.fetch_count - 1);
}

static char *with_stale_marks(const struct resolver *resolver)
{
    char *marked = allocate_zeroed(strlen(resolver->out) + PROBE_MAX_ARGUMENTS + 2, 1);
    struct span rest = span_of(resolver->out);
    /* The kind and the function come before the arguments. */
    uint32_t stale = resolver->stale << 2;
    for (struct span word; (word = probe_take_word(&rest)).length; stale >>= 1)
        sprintf(marked + strlen(marked), "%s%.*s%s", *marked ? " " : "", (int)word.length, word.start,
                stale & 1 ? "?" : "");
    return marked;
}

/* Returns NULL, or why the value cannot be fetched. */
static const char *add_value(struct resolver *resolver, struct argument argument, struct operand *value)
{
    struct probe_type type = {0};
    if (!argument.before.length && (!argument.after.length || *argument.after.start == ':')) {
        const char *reason = probe_choose_type(
            (struct typed_value){value->type, value->bit_count, value->bit_offset, value->is_in_memory},
            span_after(argument.after, argument.after.length != 0), &type);
        if (reason)
            return reason;
        argument.after = span_of(":");
    }
    for (; type.pointers; type.pointers--)
        operand_dereference(value);
    operand_load(value);
    AUTO_FREE char *name = string_format(" %.*s=", (int)value->name.length, value->name.start);
    if (!argument.name.length && !argument.before.length && value->name.length &&
        !strstr(resolver->out, name))
        argument.name = span_of(name + 1);
    AUTO_FREE char *word = string_format("%.*s%.*s%s%.*s%s", (int)argument.name.length, argument.name.start,
                                         (int)argument.before.length, argument.before.start, value->base,
                                         (int)argument.after.length, argument.after.start, type.text);
    append(resolver, span_of(word));
    check_staleness(resolver, value);
    return NULL;
}

static void warn_of_parameter(const struct resolver *resolver, const char *name, const char *reason)
{
    AUTO_FREE char *sentence =
        string_format("$arg* leaves out %s of %s (%c%.*s)", name, resolver->site.wanted, *reason | ' ',
                      (int)strcspn(reason + 1, ";"), reason + 1);
    warn(resolver, sentence);
}

static int add_parameters(struct resolver *resolver, struct span word)
{
    int result = resolver_require_function(resolver, word);
    for (size_t i = 0; result == 0 && i < resolver->parameters.count; i++) {
        const struct parameter *parameter = &resolver->parameters.items[i];
        AUTO_FREE char *own = string_format(" %s=", parameter->name ? parameter->name : "");
        /* The parameters of a pack share one name, or have none. */
        bool is_named = parameter->name && is_word_character(*parameter->name) && !strstr(resolver->out, own);
        AUTO_FREE char *name = is_named ? string_copy(parameter->name) : string_format("param%zu", i + 1);
        struct operand value = {.name = span_of(name)};
        const char *reason = resolver_start_at_parameter(resolver, parameter, &value);
        if (!reason) {
            operand_follow_reference(&value);
            reason = add_value(resolver, (struct argument){span_of(""), span_of(""), span_of("")}, &value);
        }
        if (reason)
            warn_of_parameter(resolver, name, reason);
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
    struct span name = resolver_take_identifier(&argument.after);
    bool has_member = span_starts_with(argument.after, "->") || span_starts_with(argument.after, ".");
    if (span_starts_with(name, "$arg") && !has_member)
        return add_by_position(resolver, word, argument, name);
    if (span_starts_with(name, "$farg") && !has_member)
        return add_by_vector(resolver, word, argument, name);
    if (span_is(name, "$retval") && !has_member)
        return add_result(resolver, word, argument, name);
    if (!name.length || is_digit(*name.start) || (*name.start == '$' && !span_is(name, "$retval"))) {
        append(resolver, word);
        return 0;
    }
    struct operand value = {0};
    int result = resolver_require_function(resolver, word);
    if (result < 0 || (result = resolver_evaluate(resolver, name, &argument.after, &value)) < 0)
        return result;
    operand_follow_reference(&value);
    return resolver_refuse(resolver, add_value(resolver, argument, &value), name.start);
}

static int add_arguments(struct resolver *resolver, const char *head, struct span rest)
{
    snprintf(resolver->out, sizeof resolver->out, "%s", head);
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
    if (line.length > sizeof resolver->out / 4)
        return FAIL(error, E2BIG, "a probe's definition may take %zu bytes at most",
                    sizeof resolver->out / 4);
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
    callee_file_deinit(&resolver->file);
    probe_site_close(&resolver->site);
    return result;
}
