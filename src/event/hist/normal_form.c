#include "event/hist/normal_form.h"

#include "base/memory.h"

#include <inttypes.h>
#include <stdio.h>

struct hist_text {
    const struct hist_definition *definition;
    ARRAY(char) bytes;
};

static void put_span(struct hist_text *text, struct span span)
{
    ARRAY_APPEND(text->bytes, span.start, span.length);
}

static void put(struct hist_text *text, const char *string)
{
    put_span(text, span_of(string));
}

static void put_number(struct hist_text *text, uint64_t number)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRIu64, number);
    put(text, digits);
}

static char *finish(struct hist_text *text)
{
    ARRAY_PUSH(text->bytes, '\0');
    return text->bytes.items;
}

static void put_atom(struct hist_text *text, const struct hist_term *term)
{
    if (term->system.length) {
        put_span(text, term->system);
        put(text, ".");
        put_span(text, term->event);
        put(text, ".");
    }
    put(text, term->type == TERM_FIELD ? "" : "$");
    put_span(text, term->name);
    put(text, term->modifier ? "." : "");
    put(text, hist_modifier_name(term->modifier));
    if (term->modifier == MODIFIER_BUCKETS) {
        put(text, "=");
        put_number(text, term->number);
    }
}

static void put_term(struct hist_text *text, size_t index)
{
    const struct hist_term *term = &text->definition->terms[index];
    if (term->type == TERM_CONSTANT) {
        put_number(text, term->number);
    } else if (term->type < TERM_NEGATION) {
        put_atom(text, term);
    } else if (term->type == TERM_NEGATION) {
        put(text, term->has_parentheses ? "(-(" : "-(");
        put_term(text, term->operands[0]);
        put(text, term->has_parentheses ? "))" : ")");
    } else {
        put(text, term->has_parentheses ? "(" : "");
        put_term(text, term->operands[0]);
        put_span(text, (struct span){&HIST_OPERATORS[term->type - TERM_SUM], 1});
        put_term(text, term->operands[1]);
        put(text, term->has_parentheses ? ")" : "");
    }
}

static void put_sorts(struct hist_text *text)
{
    const struct hist_definition *definition = text->definition;
    for (size_t i = 0; i < definition->sort_count; i++) {
        struct hist_sort sort = definition->sorts[i];
        put(text, i ? "," : ":sort=");
        if (sort.column == HIST_COLUMN_HITCOUNT)
            put(text, HIST_HITCOUNT);
        else
            put_term(text,
                     (sort.column == HIST_COLUMN_KEY ? definition->keys : definition->values)[sort.index]);
        put(text, sort.is_descending ? ".descending" : "");
    }
}

static void put_columns(struct hist_text *text, bool with_hitcount)
{
    const struct hist_definition *definition = text->definition;
    put(text, definition->name.length ? "hist:name=" : "hist");
    put_span(text, definition->name);
    for (size_t i = 0; i < definition->key_count; i++) {
        put(text, i ? "," : ":keys=");
        put_term(text, definition->keys[i]);
    }
    put(text, with_hitcount ? ":vals=" HIST_HITCOUNT : ":vals=");
    for (size_t i = 0; i < definition->value_count; i++) {
        put(text, i || with_hitcount ? "," : "");
        put_term(text, definition->values[i]);
    }
    for (size_t i = 0; i < definition->variable_count; i++) {
        put(text, i ? "," : ":");
        put_span(text, definition->variables[i].name);
        put(text, "=");
        put_term(text, definition->variables[i].term);
    }
    put_sorts(text);
}

static void put_action(struct hist_text *text, const struct hist_action *action)
{
    put(text, ":");
    put(text, hist_handler_name(action->handler));
    put(text, "(");
    if (action->handler == HANDLER_ONMATCH) {
        put_span(text, action->system);
        put(text, ".");
        put_span(text, action->event);
    } else {
        put_term(text, action->tracked);
    }
    if (action->deed == DEED_TRACE) {
        put(text, action->says_trace ? ").trace(" : ").");
        put_span(text, action->synthetic);
        put(text, action->says_trace ? "" : "(");
    } else {
        put(text, action->deed == DEED_SAVE ? ").save(" : ").snapshot(");
    }
    for (size_t i = 0; i < action->parameter_count; i++) {
        put(text, i || action->says_trace ? "," : "");
        put_term(text, action->first_parameter + i);
    }
    put(text, ")");
}

static char *finish_with_actions(struct hist_text *text)
{
    for (size_t i = 0; i < text->definition->action_count; i++)
        put_action(text, &text->definition->actions[i]);
    return finish(text);
}

char *hist_normal_form(const struct hist_definition *definition)
{
    struct hist_text text = {.definition = definition};
    put_columns(&text, !definition->hides_hitcount);
    put(&text, ":size=");
    put_number(&text, definition->size);
    if (hist_uses_field(definition, HIST_TIMESTAMP)) {
        put(&text, ":clock=");
        put_span(&text, definition->clock.length ? definition->clock : span_of("global"));
    }
    put(&text, definition->hides_hitcount ? ":nohitcount" : "");
    return finish_with_actions(&text);
}

char *hist_identity(const struct hist_definition *definition)
{
    struct hist_text text = {.definition = definition};
    put_columns(&text, true);
    return finish_with_actions(&text);
}

char *hist_term_text(const struct hist_definition *definition, size_t term)
{
    struct hist_text text = {.definition = definition};
    put_term(&text, term);
    return finish(&text);
}

char *hist_term_label(const struct hist_definition *definition, size_t term)
{
    struct span name = definition->terms[term].name;
    return name.length ? string_format("%.*s", (int)name.length, name.start)
                       : hist_term_text(definition, term);
}
