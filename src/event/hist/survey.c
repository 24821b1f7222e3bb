#include "event/hist/survey.h"

#include "event/event_rules.h"
#include "event/synthetic/generate.h"

#include <errno.h>

void hist_survey_deinit(struct hist_survey *survey)
{
    free(survey->formats.items);
    free(survey->generated.items);
}

static int compile_for(struct hist_survey *survey, const struct event_format *format,
                       const struct hist_definition *definition, uint32_t id)
{
    struct hist_compilation *compilation = &survey->compilation;
    compilation->scope = (struct hist_scope){survey->settings, definition, id};
    compilation->format = format;
    compilation->synthetic_events = survey->synthetic_events;
    compilation->others = survey->cells;
    return hist_compile(compilation);
}

int hist_survey_compile(struct hist_survey *survey, struct span subject,
                        const struct hist_definition *definition, uint32_t id, uint64_t *wide_cells)
{
    /* The latest format that fits is the most likely to be in use. Failing that, the one that gets furthest.
     */
    const struct event_format *best = NULL;
    int best_score = -1;
    *wide_cells = 0;
    for (size_t i = 0; i < survey->formats.count; i++) {
        const struct event_format *format = survey->formats.items[i];
        if (!pattern_selects(subject, format))
            continue;
        bool fits = compile_for(survey, format, definition, id) == 0;
        int score = fits ? INT32_MAX : survey->compilation.program.step_count;
        *wide_cells |= fits ? hist_wide_cells(&survey->compilation) : 0;
        if (score >= best_score) {
            best = format;
            best_score = score;
        }
    }
    if (compile_for(survey, best, definition, id) < 0)
        return -EINVAL;
    *wide_cells |= hist_wide_cells(&survey->compilation);
    return 0;
}

static void survey_trigger(struct hist_survey *survey, unsigned slot)
{
    const struct settings *settings = survey->settings;
    const struct hist_compilation *compilation = &survey->compilation;
    struct hist_definition definition;
    __builtin_memset(survey->cells[slot], 0, sizeof survey->cells[slot]);
    if (hist_definition_of(settings, slot, &definition) < 0 ||
        hist_survey_compile(survey, span_of(settings->trigger_texts[slot].subject), &definition,
                            settings->triggers[slot].id, &(uint64_t){0}) < 0)
        return;
    for (size_t cell = 0; cell < HIST_CELLS; cell++)
        survey->cells[slot][cell] = compilation->traits[compilation->program.cells[cell]];
    for (const struct hist_action *action = definition.actions;
         action < definition.actions + definition.action_count; action++)
        for (size_t i = 0; action->deed == DEED_TRACE && i < action->parameter_count; i++)
            ARRAY_PUSH(
                survey->generated,
                (struct generated_field){
                    action->synthetic, i,
                    compilation->traits[compilation->program.parameters[action->first_parameter + i]]});
}

void hist_survey_run(struct hist_survey *survey)
{
    survey->generated.count = 0;
    FOR_EACH_OLDEST_FIRST(slot, survey->settings, settings_triggers_for(survey->settings, TRIGGER_HIST))
    survey_trigger(survey, slot);
    survey->compilation.scope.definition = NULL;
}

/* A field that several actions fill from different fields has no one origin. */
static struct hist_traits generated_from(const struct hist_survey *survey, struct hist_traits traits)
{
    struct hist_traits origin = {0};
    size_t found = 0;
    for (size_t i = 0; i < survey->generated.count; i++) {
        const struct generated_field *generated = &survey->generated.items[i];
        if (!span_is(generated->event, traits.format->name) ||
            &traits.format->fields[generated->index] != traits.field)
            continue;
        if (found++ && generated->traits.field != origin.field)
            return (struct hist_traits){0};
        origin = generated->traits;
    }
    return origin;
}

struct hist_traits hist_survey_origin(const struct hist_survey *survey, unsigned slot, size_t cell)
{
    struct hist_traits traits = survey->cells[slot][cell];
    for (int depth = 0;
         depth < SYNTHETIC_MAX_NESTING && traits.field && (traits.format->head->flags & EVENT_IS_SYNTHETIC);
         depth++)
        traits = generated_from(survey, traits);
    return traits;
}
