#include "probe/names.h"

#include "arch/arch.h"
#include "base/text.h"
#include "probe/code/memory_use.h"
#include "probe/code/parameters.h"
#include "probe/code/result_use.h"
#include "probe/operand.h"

#include <dwarf.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define NO_SURE_PLACE "The compiler has left no sure place for this parameter"

struct resolver {
    struct probe_scope scope;
    struct span line;
    struct error *error;
    struct probe_definition head; /* with no arguments */
    struct probe_site site;
    bool is_open;
    size_t namesake; /* the index of the one for which names are being looked up */
    struct callee_file file;
    bool has_looked; /* for this namesake in debug information */
    enum entry_outcome entry;
    bool is_described; /* debug information has the namesake's parameters */
    struct callee callee;
    struct parameters parameters;
    char **warnings;
    uint32_t stale; /* a bit for each argument that may read stale memory, in any namesake */
    char out[2 * PROBE_MAX_ARGUMENTS * TEXT_BYTES];
};

int probe_refuse(struct span line, struct probe_failure failure, struct error *error)
{
    error_format(error, "bad probe; an example is 'f:NAME FUNCTION size=$arg1:u32 path=+0($arg2):string'");
    error_point(error, failure.reason, line, (size_t)(failure.at - line.start));
    return -EINVAL;
}

/* Returns 0 if `reason` is NULL. */
static int refuse(const struct resolver *resolver, const char *reason, const char *at)
{
    return reason ? probe_refuse(resolver->line, (struct probe_failure){reason, at}, resolver->error) : 0;
}

static int refuse_name(const struct resolver *resolver, const char *reason, struct span name,
                       const char *known)
{
    error_format(resolver->error, "bad probe; the names there are: %s", *known ? known : "none");
    error_point(resolver->error, reason, resolver->line, (size_t)(name.start - resolver->line.start));
    return -EINVAL;
}

static void warn(const struct resolver *resolver, const char *sentence)
{
    if (resolver->namesake)
        return;
    AUTO_FREE char *earlier = *resolver->warnings;
    *resolver->warnings = string_format("%s%s\n", earlier ? earlier : "", sentence);
}

static bool describe_function(struct resolver *resolver)
{
    struct probe_site *site = &resolver->site;
    if (resolver->has_looked)
        return resolver->is_described;
    if (!resolver->is_open) {
        probe_site_open(site, resolver->scope, resolver->head.target);
        if (*site->path)
            callee_file_init(&resolver->file, site->path);
    }
    resolver->is_open = resolver->has_looked = true;
    resolver->entry = probe_site_choose(site, resolver->namesake);
    resolver->is_described = resolver->entry == ENTRY_FOUND &&
                             callee_init(&resolver->callee, &resolver->file, &site->function) &&
                             resolver->callee.start == site->chosen.address;
    if (resolver->is_described)
        parameters_locate(&resolver->callee, &resolver->parameters);
    return resolver->is_described;
}

static int open_site(struct resolver *resolver, struct span word)
{
    return describe_function(resolver)
               ? 0
               : probe_site_refuse(&resolver->site, resolver->entry, word, resolver->error);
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

/* Returns NULL, or why the value cannot be fetched. */
static const char *start_at_parameter(const struct resolver *resolver, const struct parameter *parameter,
                                      struct operand *value)
{
    struct placement placement = parameter->placement;
    bool is_on_stack = placement.passing == PASSED_ON_STACK;
    uint64_t number =
        is_on_stack ? ARGUMENT_REGISTER_COUNT + 1 + (placement.number - CALL_PUSHED_BYTES) / sizeof(uint64_t)
                    : placement.number + 1;
    if (!placement.passing)
        return NO_SURE_PLACE;
    value->type = parameter->type;
    if (placement.passing == PASSED_IN_VECTOR && is_aggregate(&value->type))
        return STRUCT_IN_REGISTERS;
    /* The function may overwrite its arguments on the stack, so a return reads copies of them. */
    if (is_on_stack && resolver->head.is_return) {
        if (number > ARGUMENT_REGISTER_COUNT + FETCH_KEPT_STACK_WORDS ||
            (!placement.is_indirect && is_aggregate(&value->type)))
            return "This is on the stack, and is not kept for the return; probe the entry";
    } else if (is_on_stack) {
        snprintf(value->base, sizeof value->base, "$stack");
        value->offset = (int64_t)placement.number;
        value->is_in_memory = true;
        value->sure_reads = placement.is_indirect || !is_aggregate(&value->type);
    }
    if (!value->is_in_memory)
        snprintf(value->base, sizeof value->base, "$%s%" PRIu64,
                 placement.passing == PASSED_IN_VECTOR ? "farg" : "arg", number);
    if (placement.is_indirect)
        operand_dereference(value);
    return NULL;
}

static const char *start_at_result(struct resolver *resolver, struct operand *value)
{
    struct parameter result;
    if (!resolver->head.is_return)
        return "$retval is not available on function entry";
    if (!result_locate(&resolver->callee, &result))
        return "This function returns 'void' type";
    value->type = result.type;
    value->is_in_memory = result.placement.is_indirect;
    /* The function has written its result, and the text that belongs to it. */
    value->sure_reads = result.placement.is_indirect ? 1 + is_std_string(&result.type) : 0;
    bool is_in_vector = result.placement.passing == PASSED_IN_VECTOR;
    snprintf(value->base, sizeof value->base, is_in_vector ? "%%" VECTOR_REGISTER_NAME "0" : "$retval");
    if (!is_word(&result.type) && !is_real(&result.type) && !is_aggregate(&result.type))
        return probe_choose_type((struct typed_value){.type = result.type}, span_of(""),
                                 &(struct probe_type){0});
    if (!result.placement.passing)
        return "The compiler has left no sure place for the result, and may have dropped it; "
               "%" RESULT_REGISTER_NAME " is the "
               "register";
    return is_in_vector && is_aggregate(&result.type) ? STRUCT_IN_REGISTERS : NULL;
}

/* A static variable is fetched by its offset in the file, since its name need not be unique. An exported one
 * is fetched by name, since it may live in another module. */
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
    if (!symbol)
        symbol = dwarf_diename(variable);
    snprintf(value->base, sizeof value->base, "@%s", is_external ? symbol : "");
    value->offset = is_external ? 0 : (int64_t)(address - resolver->site.file_start);
    value->is_in_memory = true;
    value->variable = is_external ? address : resolver->site.file_start;
    value->sure_reads = is_constant_or_volatile(variable);
    value->name = span_of(dwarf_diename(variable));
    return 0;
}

static int start_value(struct resolver *resolver, struct span name, struct operand *value)
{
    value->name = span_after(name, span_starts_with(name, "$"));
    if (span_is(name, "$retval"))
        return refuse(resolver, start_at_result(resolver, value), name.start);
    char known[TEXT_BYTES] = "";
    for (size_t i = 0; i < resolver->parameters.count; i++) {
        const struct parameter *parameter = &resolver->parameters.items[i];
        if (parameter->name && span_is(name, parameter->name))
            return refuse(resolver, start_at_parameter(resolver, parameter, value), name.start);
        text_append(known, sizeof known, ", ", parameter->name ? parameter->name : "(unnamed)");
    }
    Dwarf_Die variable;
    if (!probe_site_find_variable(&resolver->site, name, &variable) || !type_of(&variable, &value->type))
        return refuse_name(resolver, "This is neither a parameter nor a global variable", name, known);
    return start_at_variable(resolver, &variable, name, value);
}

static int follow_members(const struct resolver *resolver, struct span *rest, struct operand *value)
{
    for (bool is_arrow; (is_arrow = span_starts_with(*rest, "->")) || span_starts_with(*rest, ".");) {
        operand_follow_reference(value);
        if (is_arrow && !is_pointer(&value->type))
            return refuse(resolver, "This is not a pointer", rest->start);
        if (is_pointer(&value->type)) {
            operand_dereference(value);
            if (!type_of(&value->type, &value->type))
                return refuse(resolver, "This points to void; use +OFFSET(...)", rest->start);
        }
        if (!value->is_in_memory)
            return refuse(resolver,
                          "A struct in registers has no address; name its register, such as "
                          "%" FIRST_ARGUMENT_REGISTER_NAME,
                          rest->start);
        if (dwarf_hasattr(&value->type, DW_AT_declaration))
            return refuse(resolver,
                          "The function's source file does not define this struct; use +OFFSET(...)",
                          rest->start);
        *rest = span_after(*rest, is_arrow ? 2 : 1);
        value->name = take_identifier(rest);
        char known[TEXT_BYTES] = "";
        if (!operand_take_member(value, known))
            return refuse_name(resolver, "This field is not found", value->name, known);
    }
    return 0;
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
    if (!probe_parse(&definition, span_of(resolver->out), &(struct probe_failure){0}) ||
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
    int result = open_site(resolver, word);
    for (size_t i = 0; result == 0 && i < resolver->parameters.count; i++) {
        const struct parameter *parameter = &resolver->parameters.items[i];
        AUTO_FREE char *own = string_format(" %s=", parameter->name ? parameter->name : "");
        /* The parameters of a pack share one name, or have none. */
        bool is_named = parameter->name && is_word_character(*parameter->name) && !strstr(resolver->out, own);
        AUTO_FREE char *name = is_named ? string_copy(parameter->name) : string_format("param%zu", i + 1);
        struct operand value = {.name = span_of(name)};
        const char *reason = start_at_parameter(resolver, parameter, &value);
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
    if (parameter && !start_at_parameter(resolver, parameter, &value) && parameter->name)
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
    if (!number || !describe_function(resolver) || (number > parameters->count && parameters->has_more)) {
        append(resolver, word);
        return 0;
    }
    if (parameters->lacks_some)
        return refuse(resolver,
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
    const char *reason = start_at_parameter(resolver, parameter, &value);
    return refuse(resolver, reason ? reason : add_value(resolver, argument, &value), name.start);
}

/* $fargN must hold a parameter too, and has its width. */
static int add_by_vector(struct resolver *resolver, struct span word, struct argument argument,
                         struct span name)
{
    size_t index = strtoul(name.start + strlen("$farg"), NULL, 10) - 1;
    if (index >= VECTOR_ARGUMENT_COUNT || argument.before.length || !describe_function(resolver)) {
        append(resolver, word);
        return 0;
    }
    size_t most_taken = 0;
    for (size_t i = 0; i < resolver->parameters.count; i++) {
        struct parameter *parameter = &resolver->parameters.items[i];
        if (parameter->placement.passing == PASSED_IN_VECTOR && parameter->placement.number == index) {
            struct operand value = {0};
            const char *reason = start_at_parameter(resolver, parameter, &value);
            return refuse(resolver, reason ? reason : add_value(resolver, argument, &value), name.start);
        }
        if (!parameter->type.addr || !is_word(&parameter->type))
            most_taken += parameter->type.addr && is_real(&parameter->type) ? 1 : 2;
    }
    if (!resolver->parameters.has_more || index < most_taken)
        return refuse(
            resolver,
            "Debug information puts no parameter in this register; %xmmN reads one whatever it holds",
            name.start);
    append(resolver, word);
    return 0;
}

/* For $retval with no member after it. */
static int add_result(struct resolver *resolver, struct span word, struct argument argument, struct span name)
{
    if (!describe_function(resolver)) {
        const struct probe_site *site = &resolver->site;
        if (*site->path && !span_starts_with(argument.after, ":f") &&
            refuse(resolver,
                   result_register_refusal(&resolver->file, site->namesakes[resolver->namesake].address),
                   name.start) < 0)
            return -EINVAL;
        AUTO_FREE char *why =
            *site->path
                ? string_format("no debug information says what %s returns, so", site->wanted)
                : string_format("no known file has a function %s; if one is loaded later,", site->wanted);
        AUTO_FREE char *sentence =
            string_format("%s $retval is all of %%" RESULT_REGISTER_NAME
                          "; if that is wrong, give a type, such as $retval:s32 or $retval:f64",
                          why);
        if (!argument.after.length && (*site->path || !probe_absence_cause(&site->absence)))
            warn(resolver, sentence);
        append(resolver, word);
        return 0;
    }
    struct operand value = {0};
    const char *reason = start_at_result(resolver, &value);
    /* Of a result in memory, +OFFSET($retval) counts from the address that the function returns. */
    value.is_in_memory &= !argument.before.length;
    return refuse(resolver, reason ? reason : add_value(resolver, argument, &value), name.start);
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
    int result = open_site(resolver, word);
    if (result < 0 || (result = start_value(resolver, name, &value)) < 0 ||
        (result = follow_members(resolver, &argument.after, &value)) < 0)
        return result;
    operand_follow_reference(&value);
    return refuse(resolver, add_value(resolver, argument, &value), name.start);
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
    if (!probe_parse(&resolver->head, head, &failure))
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
