#include "probe/function_values.h"

#include "probe/spelling.h"

#include <string.h>

static struct function_value value_of(const struct value_spelling *spelling, char *name, const char *refusal)
{
    if (refusal)
        return (struct function_value){name, string_format("%s=" UNKNOWN_VALUE, name), 1, refusal};
    AUTO_FREE char *words = spelling_words(spelling, span_of(name), true);
    return (struct function_value){name, string_copy(words + 1), spelling->fetches.count, NULL};
}

static bool is_valid_list(const char *list, bool is_return)
{
    AUTO_FREE struct fetch *fetches = allocate_zeroed(FETCH_LIMIT, sizeof *fetches);
    return fetches_parse(fetches, span_of(list), is_return, &(struct probe_failure){0}) >= 0;
}

static void value_deinit(struct function_value *value)
{
    free(value->name);
    free(value->fetches);
}

static void add_parameters(struct function_values *values, struct callee *callee)
{
    AUTO_FREE struct parameters *parameters = allocate_zeroed(1, sizeof *parameters);
    parameters_locate(callee, parameters);
    values->has_more = parameters->has_more || parameters->lacks_some;
    AUTO_FREE char *list = string_copy("");
    for (size_t i = 0; i < parameters->count; i++) {
        struct value_spelling spelling = {.callee = callee};
        char *name;
        const char *refusal = spell_parameter(&spelling, parameters, i, list, &name);
        struct function_value value = value_of(&spelling, name, refusal);
        spelling_deinit(&spelling);
        AUTO_FREE char *earlier = list;
        list = string_format("%s %s", earlier, value.fetches);
        if (refusal && !is_valid_list(list, false)) {
            value_deinit(&value);
            values->has_more = true;
            return;
        }
        ARRAY_PUSH(values->parameters, value);
    }
}

static void add_result(struct function_values *values, struct callee *callee)
{
    struct value_spelling spelling = {callee, .is_return = true};
    struct operand value = {0};
    const char *refusal = operand_of_result(callee, &value);
    if (!value.type.addr)
        return;
    if (!refusal)
        refusal = spell_value(&spelling, value, span_of(""));
    AUTO_FREE char *words = spelling_words(&spelling, span_of("retval"), false);
    if (!refusal && !is_valid_list(words, true))
        refusal = "The event has no room for its fields";
    values->result = value_of(&spelling, string_copy("retval"), refusal);
    spelling_deinit(&spelling);
}

void function_values_init(struct function_values *values, struct callee *callee)
{
    *values = (struct function_values){0};
    add_parameters(values, callee);
    add_result(values, callee);
}

void function_values_deinit(struct function_values *values)
{
    for (size_t i = 0; i < values->parameters.count; i++)
        value_deinit(&values->parameters.items[i]);
    free(values->parameters.items);
    value_deinit(&values->result);
}
