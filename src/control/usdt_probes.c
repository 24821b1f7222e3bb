#include "control/usdt_probes.h"

#include "event/probe/format.h"
#include "match/probes.h"
#include "match/program_events.h"
#include "probe/names.h"

#include <stdio.h>

/* The line's kind and its target. */
static struct span head_of(struct span line)
{
    struct span rest = line;
    probe_take_word(&rest);
    probe_take_word(&rest);
    return span_between(line.start, rest.start);
}

bool is_probe_of_usdt(struct span line)
{
    AUTO_FREE struct probe_definition *head = allocate_zeroed(1, sizeof *head);
    return probe_parse(head, head_of(line), &(struct probe_failure){0}) == 0 &&
           probe_is_for_usdt(head->target);
}

/* The field of the argument with this number, which counts from 1; or NULL. */
static const struct catalog_field *argument_field(const struct event_format *format, size_t number)
{
    char name[32];
    snprintf(name, sizeof name, "arg%zu", number);
    return event_format_field(format, span_of(name));
}

static bool is_unknown(const struct event_format *format, const struct catalog_field *field)
{
    return span_is(span_of(format->strings + field->type), UNKNOWN_FIELD_TYPE);
}

static void append(char **text, struct span word, const struct catalog_field *type)
{
    /* An unsigned word is most often an address. */
    char letter = type && type->size == sizeof(void *) ? 'x' : 'u';
    if (type && type->kind != FTRAIL_KIND_UNSIGNED)
        letter = type->kind == FTRAIL_KIND_REAL ? 'f' : 's';
    AUTO_FREE char *before = *text;
    *text = type ? string_format("%s %.*s:%c%d", before, (int)word.length, word.start, letter, type->size * 8)
                 : string_format("%s %.*s", before, (int)word.length, word.start);
}

static void append_all(char **text, const struct event_format *format)
{
    const struct catalog_field *field;
    for (size_t number = 1; (field = argument_field(format, number)); number++) {
        AUTO_FREE char *word = is_unknown(format, field) ? string_format("arg%zu=" UNKNOWN_VALUE, number)
                                                         : string_format("arg%zu=$arg%zu", number, number);
        append(text, span_of(word), is_unknown(format, field) ? NULL : field);
    }
}

/* Returns NULL, or why the word cannot be fetched. A word that cannot even be parsed is left for the parser.
 */
static const char *append_word(char **text, const struct event_format *format, struct span word)
{
    struct fetch fetch[FETCH_LIMIT];
    if (!format || fetches_parse_for_usdt(fetch, word, &(struct probe_failure){0}) != 1 ||
        fetch->value.source != FETCH_ARGUMENT) {
        append(text, word, NULL);
        return NULL;
    }
    const struct catalog_field *field = argument_field(format, fetch->value.number + 1U);
    if (!field)
        return "The USDT probe has no such argument; 'ftrail list --fields PROGRAM' shows them";
    if (is_unknown(format, field))
        return "This argument is not a number of up to 64 bits";
    if (fetch->style == FETCH_REAL && !fetch->value.step_count && fetch->size != field->size)
        return "The argument has another size than this type";
    bool is_plain = !fetch->value.step_count && span_find(word, ':') == word.length &&
                    span_find(word, '>') == word.length && !fetch->may_be_stale;
    append(text, word, is_plain ? field : NULL);
    return NULL;
}

int usdt_probe_resolve(struct control *control, struct span line, char **resolved, struct error *error)
{
    AUTO_FREE struct probe_definition *head = allocate_zeroed(1, sizeof *head);
    probe_parse(head, head_of(line), &(struct probe_failure){0});
    struct symbols of_program = {0};
    if (control->program)
        program_events_add_all(&of_program, control->program);
    const struct event_format *format = probes_find_usdt(&of_program, head->target);
    format = format ? format : probes_find_usdt(control_catalog(control), head->target);

    *resolved = string_format("%.*s", (int)head_of(line).length, line.start);
    struct probe_failure failure = {0};
    struct span rest = span_after(line, head_of(line).length);
    for (struct span word; !failure.reason && (word = probe_take_word(&rest)).length;) {
        failure.at = word.start;
        if (!span_is(word, "$arg*"))
            failure.reason = append_word(resolved, format, word);
        else if (format)
            append_all(resolved, format);
        else
            failure.reason =
                "No known file has this USDT probe; check its name, or list $arg1, $arg2 and so on";
    }
    symbols_deinit(&of_program);
    return failure.reason ? probe_refuse(line, failure, error) : 0;
}
