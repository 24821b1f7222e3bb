#include "read/field_choice.h"

#include "base/text.h"
#include "read/record_fields.h"

#include <errno.h>

#define MOST_NAMED_FIELDS 24

/* A search among one call's fields. */
struct field_search {
    struct field_choice *choice;
    char *value;
    unsigned fit; /* of the field that gave it */
};

void field_choice_init(struct field_choice *choice, struct symbols *symbols, const char *expression)
{
    /* A probe calls "r->kind" kind, or r_kind if it is one of r->*. The member "p.x" is p_x. */
    const char *plain = expression + (*expression == '$');
    *choice = (struct field_choice){.fields.symbols = symbols,
                                    .expression = expression,
                                    .name = string_copy(plain),
                                    .last_member = plain};
    char *end = choice->name;
    for (size_t i = 0; plain[i]; i++) {
        if (plain[i] == '>' || plain[i] == '.')
            choice->last_member = plain + i + 1;
        if (plain[i] != '-')
            *end++ = (char)(plain[i] == '>' || plain[i] == '.' ? '_' : plain[i]);
    }
    *end = '\0';
}

void field_choice_deinit(struct field_choice *choice)
{
    name_table_deinit(&choice->keys);
    name_table_deinit(&choice->others);
    free(choice->name);
    free(choice->key_counts.items);
    call_fields_deinit(&choice->fields);
}

/* The whole name fits better than its last member, but any value is better than none. */
static unsigned fit_of(const struct field_choice *choice, const struct call_field *field)
{
    bool is_whole = strcmp(field->name, choice->name) == 0;
    if (!is_whole && strcmp(field->name, choice->last_member) != 0)
        return 0;
    return field_is_unknown(&field->type->format, field->field) ? 1 : 2 + is_whole;
}

static void look_at_field(void *context, const struct call_field *field)
{
    struct field_search *search = context;
    struct field_choice *choice = search->choice;
    unsigned fit = fit_of(choice, field);
    if (fit > search->fit) {
        free(search->value);
        search->value = call_field_text(field);
        search->fit = fit;
    } else if (!choice->keys.names.count) {
        name_table_number(&choice->others, span_of(field->name));
    }
}

bool field_choice_find(struct field_choice *choice, const struct event *event, uint32_t function,
                       uint32_t *key)
{
    struct field_search search = {.choice = choice};
    call_fields_visit(&choice->fields, event, look_at_field, &search);
    if (!search.value)
        return false;
    const char *label = symbols_label(choice->fields.symbols, function)->text;
    AUTO_FREE char *text = string_format("%s\n%s", label, search.value);
    free(search.value);
    size_t known = choice->keys.names.count;
    uint32_t *of_function = ARRAY_AT(choice->key_counts, min_u64(function, choice->fields.symbols->id_limit));
    if (known >= CHOSEN_VALUE_LIMIT && *of_function >= LEAST_VALUES_OF_FUNCTION &&
        !name_table_has(&choice->keys, span_of(text))) {
        free(text);
        text = string_format("%s\n" OTHER_VALUES, label);
        choice->has_other_values = true;
    }
    *key = name_table_number(&choice->keys, span_of(text));
    *of_function += *key == known;
    return true;
}

int field_choice_check(const struct field_choice *choice, const struct trace *trace, struct error *error)
{
    if (choice->keys.names.count)
        return 0;
    char names[512] = "";
    for (size_t i = 0; i < min_u64(choice->others.names.count, MOST_NAMED_FIELDS); i++)
        text_append(names, sizeof names, ", ", choice->others.names.items[i]);
    AUTO_FREE char *safe = text_escape(names);
    if (*names)
        return FAIL(error, ENOENT, "no call in %s has the field '%.100s'; the fields are %s%s", trace->name,
                    choice->expression, safe, choice->others.names.count > MOST_NAMED_FIELDS ? "..." : "");
    if (symbols_have_probes(&trace->symbols) && !trace_is_graph(trace))
        return FAIL(error, ENOENT, "%s has probes, but not their calls; record it with -p function_graph",
                    trace->name);
    return FAIL(error, ENOENT, "no call in %s has any field; record it with --args FUNCTION, or with a probe",
                trace->name);
}
