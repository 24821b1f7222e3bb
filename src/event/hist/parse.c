/* Parses the parts of a hist trigger, which colons divide. */
#include "event/hist/terms.h"

#include <errno.h>

const char *hist_handler_name(enum hist_handler handler)
{
    static const char *const names[HANDLER_COUNT] = {"onmatch", "onmax", "onchange"};
    return names[handler];
}

int hist_variable_named(const struct hist_definition *definition, struct span name)
{
    for (int i = 0; i < definition->variable_count; i++)
        if (spans_equal(definition->variables[i].name, name))
            return i;
    return -ENOENT;
}

bool hist_uses_field(const struct hist_definition *definition, const char *name)
{
    for (size_t i = 0; i < definition->term_count; i++)
        if (definition->terms[i].type == TERM_FIELD && span_is(definition->terms[i].name, name))
            return true;
    return false;
}

bool hist_uses_modifier(const struct hist_definition *definition, enum hist_modifier modifier)
{
    for (size_t i = 0; i < definition->term_count; i++)
        if (definition->terms[i].modifier == modifier)
            return true;
    return false;
}

const struct hist_action *hist_action_doing(const struct hist_definition *definition, enum hist_deed deed)
{
    for (size_t i = 0; i < definition->action_count; i++)
        if (definition->actions[i].deed == deed)
            return &definition->actions[i];
    return NULL;
}

/* Adds to the keys or the values. Every table has the hitcount, so it is not kept as a value. */
static int parse_columns(const struct hist_parser *parser, struct span list, enum hist_column column)
{
    struct hist_definition *definition = parser->definition;
    bool is_key = column == HIST_COLUMN_KEY;
    uint8_t *count = is_key ? &definition->key_count : &definition->value_count;
    while (list.start) {
        struct span item = hist_take_item(&list, ',');
        if (!is_key && span_is(item, HIST_HITCOUNT))
            continue;
        if (*count == (is_key ? HIST_MAX_KEYS : HIST_MAX_VALUES))
            return hist_refuse(parser->failure, item.start,
                               is_key ? "Too many keys (Max = 3)" : "Too many values (Max = 8)", "");
        int term = hist_parse_expression(parser, item);
        if (term < 0)
            return term;
        (is_key ? definition->keys : definition->values)[(*count)++] = (uint8_t)term;
    }
    return 0;
}

static int parse_variables(const struct hist_parser *parser, struct span list)
{
    struct hist_definition *definition = parser->definition;
    while (list.start) {
        struct span item = hist_take_item(&list, ',');
        struct span expression = item;
        struct span name = hist_take_item(&expression, '=');
        if (!expression.start || !hist_is_name(name) || is_digit(name.start[0]))
            return hist_refuse(parser->failure, item.start, "Malformed assignment",
                               "a variable is NAME=EXPRESSION, with no $ before its name");
        if (hist_variable_named(definition, name) >= 0)
            return hist_refuse(parser->failure, name.start, "Variable already defined", "");
        if (definition->variable_count == HIST_MAX_VARIABLES)
            return hist_refuse(parser->failure, name.start, "Too many variables defined",
                               "a trigger may have 16");
        int term = hist_parse_expression(parser, expression);
        if (term < 0)
            return term;
        definition->variables[definition->variable_count++] = (struct hist_variable){name, (uint8_t)term};
    }
    return 0;
}

static int parse_size(const struct hist_parser *parser, struct span text)
{
    uint64_t size;
    if (!hist_parse_number(text, &size) || size <= HIST_LEAST_SIZE / 2 || size > HIST_MOST_SIZE)
        return hist_refuse(parser->failure, text.start, "Invalid size",
                           "it is rounded up to a power of two, which must be from 128 to 131072");
    parser->definition->size = 2U << (63 - __builtin_clzll(size - 1));
    return 0;
}

/* Splits "NAME(INSIDE)". */
static int parse_call(const struct hist_parser *parser, struct span text, struct span *name,
                      struct span *inside)
{
    size_t open = span_find(text, '(');
    if (open == text.length || text.start[text.length - 1] != ')')
        return hist_refuse(parser->failure, text.start,
                           open < text.length ? "No closing paren found" : "No action found",
                           "an action is like onmax($VARIABLE).save(FIELD,...)");
    *name = hist_trim((struct span){text.start, open});
    *inside = hist_trim((struct span){text.start + open + 1, text.length - open - 2});
    return 0;
}

static int parse_handler_argument(const struct hist_parser *parser, struct span text,
                                  struct hist_action *action)
{
    if (action->handler != HANDLER_ONMATCH) {
        int term = hist_parse_atom(parser, text);
        action->tracked = (uint8_t)term;
        if (term >= 0 && parser->definition->terms[term].type != TERM_REFERENCE)
            return hist_refuse(parser->failure, text.start,
                               "For onmax(x) or onchange(x), x must be a variable",
                               "assign it first, as in x=FIELD:onmax($x)");
        return term;
    }
    struct span rest = text;
    action->system = hist_take_item(&rest, '.');
    action->event = hist_trim(rest);
    if (hist_is_name(action->system) && hist_is_name(action->event))
        return 0;
    return hist_refuse(parser->failure, text.start,
                       rest.start ? "Invalid subsystem or event name" : "Missing subsystem",
                       "onmatch takes SYSTEM.EVENT");
}

static int check_deed(const struct hist_parser *parser, const struct hist_action *action, const char *at)
{
    if (action->deed != DEED_TRACE && action->handler == HANDLER_ONMATCH)
        return hist_refuse(parser->failure, at, "Handler doesn't support action",
                           "save() and snapshot() go with onmax and onchange");
    if (action->deed == DEED_TRACE && !hist_is_name(action->synthetic))
        return hist_refuse(parser->failure, at, "No action found",
                           "the actions are trace(EVENT,...), EVENT(...), save(FIELD,...) and snapshot()");
    if (action->deed == DEED_SAVE && !action->parameter_count)
        return hist_refuse(parser->failure, at, "No params found for save()", "");
    if (action->deed == DEED_SAVE && hist_action_doing(parser->definition, DEED_SAVE))
        return hist_refuse(parser->failure, at, "Can't have more than one save() action per hist", "");
    if (action->deed != DEED_TRACE &&
        action->parameter_count > (action->deed == DEED_SAVE ? HIST_MAX_SAVED : 0))
        return hist_refuse(parser->failure, at, "Too many action params",
                           "save() takes up to 16, and snapshot() none");
    return 0;
}

static int parse_deed(const struct hist_parser *parser, struct span text, struct hist_action *action)
{
    struct span name;
    struct span list;
    if (parse_call(parser, text, &name, &list) < 0)
        return -EINVAL;
    list = list.length ? list : (struct span){0};
    action->says_trace = span_is(name, "trace");
    if (span_is(name, "save"))
        action->deed = DEED_SAVE;
    else if (span_is(name, "snapshot"))
        action->deed = DEED_SNAPSHOT;
    else
        action->synthetic = action->says_trace ? hist_take_item(&list, ',') : name;
    for (action->first_parameter = parser->definition->term_count; list.start; action->parameter_count++) {
        struct span item = hist_take_item(&list, ',');
        if (!item.length)
            return hist_refuse(parser->failure, item.start, "Invalid action param", "it is empty");
        if (hist_parse_atom(parser, item) < 0)
            return -EINVAL;
    }
    return check_deed(parser, action, text.start);
}

static int parse_action(const struct hist_parser *parser, struct span text, enum hist_handler handler)
{
    struct hist_definition *definition = parser->definition;
    if (definition->action_count == HIST_MAX_ACTIONS)
        return hist_refuse(parser->failure, text.start, "Too many actions (Max = 8)", "");
    struct hist_action action = {.handler = (uint8_t)handler};
    struct span rest = text;
    struct span name;
    struct span argument;
    if (parse_call(parser, hist_take_item(&rest, '.'), &name, &argument) < 0 ||
        parse_handler_argument(parser, argument, &action) < 0 ||
        parse_deed(parser, rest.start ? hist_trim(rest) : span_after(text, text.length), &action) < 0)
        return -EINVAL;
    definition->actions[definition->action_count++] = action;
    return 0;
}

static bool take_switch(struct hist_definition *definition, struct span word)
{
    if (span_is(word, "pause"))
        return definition->pauses = true;
    if (span_is(word, "cont") || span_is(word, "continue"))
        return definition->continues = true;
    if (span_is(word, "clear"))
        return definition->clears = true;
    if (span_is(word, "nohitcount") || span_is(word, "NOHC"))
        return definition->hides_hitcount = true;
    return false;
}

/* A sort names keys and values that may come after it, so its part is only noted in `sort`. */
static int parse_part(const struct hist_parser *parser, struct span part, struct span *sort)
{
    struct hist_definition *definition = parser->definition;
    struct span opening = {part.start, span_find(part, '(')};
    for (unsigned handler = 0; handler < HANDLER_COUNT && opening.length < part.length; handler++)
        if (span_is(opening, hist_handler_name(handler)))
            return parse_action(parser, part, handler);
    if (take_switch(definition, part))
        return 0;
    struct span value = part;
    struct span word = hist_take_item(&value, '=');
    if (!value.start)
        return hist_refuse(parser->failure, part.start, "Unknown parameter",
                           "a trigger has keys=, vals=, sort=, size=, name=, clock=, VARIABLE=, pause, cont, "
                           "clear, nohitcount, onmatch(), onmax() and onchange()");
    if (!(value = hist_trim(value)).length)
        return hist_refuse(parser->failure, part.start, "Empty assignment", "");
    if (span_is(word, "key") || span_is(word, "keys"))
        return parse_columns(parser, value, HIST_COLUMN_KEY);
    if (span_is(word, "val") || span_is(word, "vals") || span_is(word, "values"))
        return parse_columns(parser, value, HIST_COLUMN_VALUE);
    if (span_is(word, "size"))
        return parse_size(parser, value);
    if (span_is(word, "sort"))
        *sort = part;
    else if (span_is(word, "clock"))
        definition->clock = value;
    else if (span_is(word, "name"))
        definition->name = value;
    else
        return parse_variables(parser, part);
    return 0;
}

static bool contains(const struct hist_definition *definition, size_t whole, size_t part)
{
    const struct hist_term *term = &definition->terms[whole];
    return whole == part || (term->type >= TERM_NEGATION && contains(definition, term->operands[0], part)) ||
           (term->type > TERM_NEGATION && contains(definition, term->operands[1], part));
}

/* Within a variable's own expression, its name means another trigger's variable. */
static void find_own_variables(struct hist_definition *definition)
{
    for (size_t i = 0; i < definition->term_count; i++) {
        struct hist_term *term = &definition->terms[i];
        int variable = term->type == TERM_REFERENCE && !term->system.length
                           ? hist_variable_named(definition, term->name)
                           : -ENOENT;
        if (variable >= 0 && !contains(definition, definition->variables[variable].term, i)) {
            term->type = TERM_VARIABLE;
            term->operands[0] = (uint8_t)variable;
        }
    }
}

/* As in the kernel, a key or a value that is a variable for a plain field is shown as that field. */
static void show_as_field(const struct hist_definition *definition, struct hist_term *term)
{
    if (term->type != TERM_VARIABLE)
        return;
    struct hist_term field = definition->terms[definition->variables[term->operands[0]].term];
    if (field.type != TERM_FIELD || (field.modifier && term->modifier))
        return;
    if (term->modifier) {
        field.modifier = term->modifier;
        field.number = term->number;
    }
    *term = field;
}

static bool suits_value(enum hist_modifier modifier)
{
    return modifier <= MODIFIER_HEX || modifier >= MODIFIER_USECS;
}

static int check_columns(const struct hist_parser *parser, struct span text)
{
    struct hist_definition *definition = parser->definition;
    if (!definition->key_count)
        return hist_refuse(parser->failure, text.start + text.length, "No keys", "add :keys=FIELD");
    for (size_t i = 0; i < definition->key_count; i++)
        show_as_field(definition, &definition->terms[definition->keys[i]]);
    uint8_t kept = 0;
    for (size_t i = 0; i < definition->value_count; i++) {
        struct hist_term *value = &definition->terms[definition->values[i]];
        show_as_field(definition, value);
        /* The kernel's manual gives a value buckets in its first example, and they change nothing there. */
        value->modifier = value->modifier == MODIFIER_BUCKETS ? MODIFIER_NONE : value->modifier;
        /* It may have turned out to be the plain hitcount, by another spelling. */
        if (value->type != TERM_FIELD || value->modifier || value->system.length ||
            !span_is(value->name, HIST_HITCOUNT))
            definition->values[kept++] = definition->values[i];
    }
    definition->value_count = kept;
    if (definition->hides_hitcount && !definition->value_count)
        return hist_refuse(parser->failure, text.start, "Non-hitcount value is required for 'nohitcount'",
                           "");
    for (size_t i = 0; i < definition->term_count; i++) {
        const struct hist_term *term = &definition->terms[i];
        bool is_value = false;
        for (size_t value = 0; value < definition->value_count; value++)
            is_value |= definition->values[value] == i;
        if (is_value ? !suits_value(term->modifier) : term->modifier >= MODIFIER_PERCENT)
            return hist_refuse(parser->failure, term->at, "Invalid field modifier",
                               is_value ? "a value is a sum, and takes hex, usecs, percent or graph"
                                        : "only a value takes percent and graph");
    }
    return 0;
}

static bool terms_match(const struct hist_definition *definition, const struct hist_term *column,
                        const struct hist_term *wanted)
{
    if (column->type == TERM_CONSTANT || wanted->type == TERM_CONSTANT)
        return column->type == wanted->type && column->number == wanted->number;
    if (column->type < TERM_NEGATION && wanted->type < TERM_NEGATION)
        return spans_equal(column->name, wanted->name) &&
               (!wanted->modifier ||
                (wanted->modifier == column->modifier && wanted->number == column->number));
    bool matches = column->type == wanted->type;
    for (int i = 0; matches && i < (column->type == TERM_NEGATION ? 1 : 2); i++)
        matches = terms_match(definition, &definition->terms[column->operands[i]],
                              &definition->terms[wanted->operands[i]]);
    return matches;
}

static bool find_column(const struct hist_definition *definition, const struct hist_term *wanted,
                        struct hist_sort *sort)
{
    sort->column = HIST_COLUMN_HITCOUNT;
    if (span_is(wanted->name, HIST_HITCOUNT) && !wanted->modifier)
        return true;
    for (sort->column = HIST_COLUMN_VALUE; sort->column <= HIST_COLUMN_KEY; sort->column++) {
        bool is_key = sort->column == HIST_COLUMN_KEY;
        for (sort->index = 0; sort->index < (is_key ? definition->key_count : definition->value_count);
             sort->index++)
            if (terms_match(definition,
                            &definition->terms[(is_key ? definition->keys : definition->values)[sort->index]],
                            wanted))
                return true;
    }
    return false;
}

static bool take_suffix(struct span *text, const char *suffix)
{
    size_t length = span_of(suffix).length;
    bool has_it = text->length >= length && span_is(span_after(*text, text->length - length), suffix);
    text->length -= has_it ? length : 0;
    return has_it;
}

static int parse_sort_item(const struct hist_parser *parser, struct span item, struct hist_sort *sort)
{
    struct hist_definition *definition = parser->definition;
    *sort = (struct hist_sort){.is_descending = take_suffix(&item, ".descending")};
    if (!sort->is_descending)
        take_suffix(&item, ".ascending");
    uint8_t term_count = definition->term_count;
    int index = hist_parse_expression(parser, item);
    definition->term_count = term_count;
    if (index < 0)
        return span_find(item, '.') == item.length
                   ? index
                   : hist_refuse(parser->failure, parser->failure->at, "Invalid sort modifier",
                                 "it may be ascending or descending");
    struct hist_term wanted = definition->terms[index];
    if (find_column(definition, &wanted, sort))
        return 0;
    int variable = hist_variable_named(definition, wanted.name);
    if (variable >= 0 &&
        find_column(definition, &definition->terms[definition->variables[variable].term], sort))
        return 0;
    return hist_refuse(parser->failure, item.start, "Sort field must be a key or a val", "");
}

static int parse_sort(const struct hist_parser *parser, struct span part)
{
    struct hist_definition *definition = parser->definition;
    for (struct span list = span_after(part, span_find(part, '=') + 1); list.start;) {
        struct span item = hist_take_item(&list, ',');
        if (!item.length || definition->sort_count == HIST_MAX_SORTS)
            return hist_refuse(parser->failure, part.start,
                               item.length ? "Too many sort fields (Max = 2)" : "Empty sort field", "");
        if (parse_sort_item(parser, item, &definition->sorts[definition->sort_count++]) < 0)
            return -EINVAL;
    }
    return 0;
}

static int check_word(const struct hist_parser *parser, struct span word)
{
    for (size_t i = 0; i < word.length; i++)
        if (!is_word_character(word.start[i]) && word.start[i] != '-' && word.start[i] != '.')
            return hist_refuse(parser->failure, word.start + i, "Invalid name",
                               "use letters, digits and ._-");
    return 0;
}

int hist_parse(struct hist_definition *definition, struct span text, struct hist_failure *failure)
{
    __builtin_memset(definition, 0, offsetof(struct hist_definition, terms));
    definition->size = HIST_DEFAULT_SIZE;
    const struct hist_parser parser = {definition, failure};
    struct span rest = text;
    if (text.length > HIST_MAX_TEXT_BYTES)
        return hist_refuse(failure, text.start + HIST_MAX_TEXT_BYTES, "Too long",
                           "a hist trigger may have 2048 characters, besides its filter");
    if (!span_is(hist_take_item(&rest, ':'), "hist"))
        return hist_refuse(failure, text.start, "Not a hist trigger", "it starts with hist:keys=");
    struct span sort = {0};
    while (rest.start)
        if (parse_part(&parser, hist_take_item(&rest, ':'), &sort) < 0)
            return -EINVAL;
    find_own_variables(definition);
    if (check_word(&parser, definition->name) < 0 || check_word(&parser, definition->clock) < 0 ||
        check_columns(&parser, text) < 0 || (sort.start && parse_sort(&parser, sort) < 0))
        return -EINVAL;
    /* A zeroed sort is by the hitcount, ascending. */
    definition->sort_count += !definition->sort_count;
    return 0;
}
