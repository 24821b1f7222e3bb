#include "control/hist_check.h"

#include "base/text.h"
#include "control/triggers.h"
#include "event/hist/survey.h"
#include "match/events.h"
#include "match/program_events.h"

#include <errno.h>
#include <string.h>

#define SHOWN(span) (int)min_u64((span).length, 100), (span).start

int hist_request_refuse(const struct hist_request *request, int code, const char *at, const char *reason,
                        const char *advice)
{
    struct control *control = request->control;
    struct span text = request->text;
    error_format(request->error, "bad hist trigger for %.*s%s%s", SHOWN(request->pattern),
                 *advice ? "; " : "", advice);
    error_point(request->error, reason, text,
                (uintptr_t)at - (uintptr_t)text.start <= text.length ? (size_t)(at - text.start) : 0);
    snprintf(control->error_source, sizeof control->error_source, "hist:%.*s", SHOWN(request->pattern));
    request->error->source = control->error_source;
    return -code;
}

static int refuse_compilation(const struct hist_request *request, const struct hist_compilation *compilation)
{
    const struct event_format *format = compilation->format;
    struct hist_failure failure = compilation->failure;
    bool lists_fields = format && !*failure.advice && strcmp(failure.reason, "Couldn't find field") == 0;
    char advice[640] =
        "its fields are common_pid, common_cpu, common_comm, common_timestamp, common_stacktrace";
    for (size_t i = 0; lists_fields && i < format->head->field_count; i++)
        text_append(advice, sizeof advice, ", ", format->strings + format->fields[i].name);
    return hist_request_refuse(request, EINVAL, failure.at, failure.reason,
                               lists_fields ? advice : failure.advice);
}

/* The model is a trigger of the field's event with no more keys, and preferably one that has variables. */
static int find_keeper_model(const struct hist_request *request, const struct hist_compilation *compilation,
                             struct hist_findings *findings)
{
    const struct settings *settings = request->control->settings;
    const struct hist_term *field = compilation->unkept_field;
    const struct hist_action *action = compilation->unkept_action;
    uint64_t slots = field->system.length ? hists_of_event(settings, field->system, field->event)
                                          : hists_of_event(settings, action->system, action->event);
    AUTO_FREE struct hist_definition *other = allocate_zeroed(1, sizeof *other);
    FOR_EACH_OLDEST_FIRST(slot, settings, slots)
    {
        if (hist_definition_of(settings, slot, other) < 0 || other->key_count > request->definition.key_count)
            continue;
        findings->unkept_field = field->name;
        findings->keeper_model = slot;
        if (other->variable_count)
            break;
    }
    if (!findings->unkept_field.length && field->system.length)
        return hist_request_refuse(request, EINVAL, field->at, "Matching event histogram not found",
                                   "that event needs a hist trigger with the same keys first");
    return refuse_compilation(request, compilation);
}

static int check_variable_names(const struct hist_request *request, int named)
{
    const struct settings *settings = request->control->settings;
    const struct hist_definition *definition = &request->definition;
    AUTO_FREE struct hist_definition *other = allocate_zeroed(1, sizeof *other);
    FOR_EACH_SLOT (slot,
                   triggers_on(settings, request->pattern) & settings_triggers_for(settings, TRIGGER_HIST)) {
        if (hist_definition_of(settings, slot, other) < 0 ||
            (named >= 0 && settings->hists[slot].table == settings->hists[named].table))
            continue;
        for (size_t i = 0; i < definition->variable_count; i++)
            if (hist_variable_named(other, definition->variables[i].name) >= 0)
                return hist_request_refuse(request, EINVAL, definition->variables[i].name.start,
                                           "Variable already defined",
                                           "another trigger of this event has that name");
    }
    return 0;
}

/* An event that no program has yet is only warned of, since the name serves just to find variables and
 * fields. */
static int check_matched_events(const struct hist_request *request)
{
    struct control *control = request->control;
    for (size_t i = 0; i < request->definition.action_count; i++) {
        const struct hist_action *action = &request->definition.actions[i];
        if (action->handler != HANDLER_ONMATCH ||
            hists_of_event(control->settings, action->system, action->event))
            continue;
        AUTO_FREE char *event = string_format("%.*s:%.*s", SHOWN(action->system), SHOWN(action->event));
        struct error cause;
        if (span_is(without_kernel_prefix(request->pattern), event) ||
            events_check_pattern(control_catalog(control), span_of(event), &cause) == 0)
            continue;
        if (!control_keeps_unmatched(control))
            return hist_request_refuse(request, EINVAL, action->system.start,
                                       "Invalid subsystem or event name", cause.text);
        AUTO_FREE char *sentence = string_format("in onmatch, %s", cause.text);
        if (control->warn)
            control->warn(sentence);
    }
    return 0;
}

static bool kinds_differ(struct hist_traits a, struct hist_traits b)
{
    return a.kind && b.kind && a.kind != b.kind;
}

/* Whether the keys of the trigger in `slot` are like the first ones of the trigger that was compiled last. */
static bool has_keys_of(const struct hist_survey *survey, unsigned slot)
{
    const struct hist_compilation *compilation = &survey->compilation;
    AUTO_FREE struct hist_definition *other = allocate_zeroed(1, sizeof *other);
    bool has_them = hist_definition_of(survey->settings, slot, other) == 0 &&
                    other->key_count <= compilation->scope.definition->key_count;
    for (size_t cell = FIRST_KEY_CELL; has_them && cell < FIRST_KEY_CELL + (size_t)other->key_count; cell++)
        has_them =
            !kinds_differ(compilation->traits[compilation->program.cells[cell]], survey->cells[slot][cell]);
    return has_them;
}

/* The kernel accepts such a trigger too. */
static void warn_of_other_keys(const struct hist_request *request, const struct hist_survey *survey)
{
    const struct hist_program *program = &survey->compilation.program;
    for (size_t i = 0; i < program->reference_count && request->control->warn; i++) {
        unsigned slot = program->references[i].source.slot;
        if (has_keys_of(survey, slot))
            continue;
        AUTO_FREE char *sentence =
            string_format("the hist trigger of %.*s will count nothing: it reads a variable of %.100s, whose "
                          "keys differ from its "
                          "own in number or in type",
                          SHOWN(request->pattern), survey->settings->trigger_texts[slot].subject);
        request->control->warn(sentence);
        return;
    }
}

static bool fits_table(const struct hist_survey *survey, unsigned slot)
{
    return has_keys_of(survey, slot) &&
           !(hist_long_cells(&survey->compilation) & ~survey->settings->hists[slot].wide_cells);
}

static int check_types(const struct hist_request *request, struct hist_survey *survey, int named,
                       struct hist_findings *findings)
{
    struct control *control = request->control;
    struct symbols *catalog = control_catalog(control);
    survey->settings = control->settings;
    survey->synthetic_events = control_top_settings(control)->synthetic_events;
    for (size_t i = 0; i < catalog->events.count; i++)
        ARRAY_PUSH(survey->formats, &catalog->events.items[i].format);
    hist_survey_run(survey);
    if (hist_survey_compile(survey, request->pattern, &request->definition, UINT32_MAX,
                            &findings->wide_cells) < 0)
        return survey->compilation.unkept_field ? find_keeper_model(request, &survey->compilation, findings)
                                                : refuse_compilation(request, &survey->compilation);
    findings->fits_named_table = named >= 0 && fits_table(survey, (unsigned)named);
    warn_of_other_keys(request, survey);
    return 0;
}

int hist_check(const struct hist_request *request, int named, struct hist_findings *findings)
{
    *findings = (struct hist_findings){0};
    struct control *control = request->control;
    if (control->program && !control->knows_program_events)
        program_events_add_all(control_catalog(control), control->program);
    control->knows_program_events = true;
    const struct hist_definition *definition = &request->definition;
    for (const struct hist_term *term = definition->terms; term < definition->terms + definition->term_count;
         term++)
        if (term->type == TERM_FIELD && span_is(term->name, HIST_STACKTRACE) &&
            is_recorded_by_collector(control, request->pattern))
            return hist_request_refuse(
                request, EINVAL, term->at, "Couldn't find field",
                "the event is recorded from outside the thread, so it has no stack trace");
    if (check_variable_names(request, named) < 0 || check_matched_events(request) < 0)
        return -EINVAL;
    AUTO_FREE struct hist_survey *survey = allocate_zeroed(1, sizeof *survey);
    int result = check_types(request, survey, named, findings);
    hist_survey_deinit(survey);
    return result;
}
