#include "event/hist/variables.h"

#include "event/event_rules.h"

#include <errno.h>
#include <stdio.h>

#define NAME_BYTES 256

int hist_definition_of(const struct settings *settings, unsigned slot, struct hist_definition *definition)
{
    return hist_parse(definition, settings_hist_text(settings, slot), &(struct hist_failure){0});
}

uint64_t hists_of_event(const struct settings *settings, struct span system, struct span event)
{
    static const struct catalog_event plain;
    char kernel_system[NAME_BYTES];
    char name[NAME_BYTES];
    snprintf(kernel_system, sizeof kernel_system, KERNEL_PREFIX "%.*s", (int)system.length, system.start);
    snprintf(name, sizeof name, "%.*s", (int)event.length, event.start);
    struct event_format of_kernel = {.head = &plain, .system = kernel_system, .name = name};
    struct event_format own = of_kernel;
    own.system = without_kernel_prefix(span_of(kernel_system)).start;
    return (triggers_of_event(settings, &own) | triggers_of_event(settings, &of_kernel)) &
           settings_triggers_for(settings, TRIGGER_HIST);
}

/* Returns how many tables of the `slots` have the variable, as 0, 1 or 2. `source` gets the first. */
static unsigned search(const struct hist_scope *scope, uint64_t slots, struct span name,
                       struct hist_source *source)
{
    const struct settings *settings = scope->settings;
    struct hist_definition other;
    unsigned count = 0;
    FOR_EACH_SLOT (slot, slots) {
        int variable =
            settings->triggers[slot].id < scope->id && hist_definition_of(settings, slot, &other) == 0
                ? hist_variable_named(&other, name)
                : -ENOENT;
        if (variable >= 0 && count && settings->hists[slot].table != settings->hists[source->slot].table)
            return 2;
        if (variable >= 0 && !count) {
            *source = (struct hist_source){(uint8_t)slot, (uint8_t)variable};
            count = 1;
        }
    }
    return count;
}

static uint64_t hists_of_matched_events(const struct hist_scope *scope)
{
    uint64_t slots = 0;
    for (size_t i = 0; i < scope->definition->action_count; i++) {
        const struct hist_action *action = &scope->definition->actions[i];
        if (action->handler == HANDLER_ONMATCH)
            slots |= hists_of_event(scope->settings, action->system, action->event);
    }
    return slots;
}

int hist_find_variable(const struct hist_scope *scope, const struct hist_term *term,
                       struct hist_source *source, struct hist_failure *failure)
{
    uint64_t likely = term->system.length ? hists_of_event(scope->settings, term->system, term->event)
                                          : hists_of_matched_events(scope);
    unsigned count = search(scope, likely, term->name, source);
    if (!count && !term->system.length)
        count = search(scope, settings_triggers_for(scope->settings, TRIGGER_HIST), term->name, source);
    if (count > 1)
        return hist_refuse(
            failure, term->name.start,
            "Variable name not unique, need to use fully qualified name (subsys.event.var) for variable",
            "write SYSTEM.EVENT.$NAME");
    return count ? 0
                 : hist_refuse(failure, term->name.start, "Couldn't find variable",
                               "add the trigger that sets it before this one");
}

int hist_find_field_variable(const struct hist_scope *scope, const struct hist_action *action,
                             const struct hist_term *term, struct hist_source *source)
{
    if (!term->system.length && action->handler != HANDLER_ONMATCH)
        return -ENOENT;
    char name[NAME_BYTES];
    snprintf(name, sizeof name, FIELD_VARIABLE_PREFIX "%.*s", (int)term->name.length, term->name.start);
    uint64_t slots = term->system.length ? hists_of_event(scope->settings, term->system, term->event)
                                         : hists_of_event(scope->settings, action->system, action->event);
    return search(scope, slots, span_of(name), source) ? 0 : -ENOENT;
}

uint64_t hist_sources_of(const struct settings *settings, unsigned slot)
{
    struct hist_definition definition;
    struct hist_scope scope = {settings, &definition, settings->triggers[slot].id};
    if (hist_definition_of(settings, slot, &definition) < 0)
        return 0;
    uint64_t slots = 0;
    struct hist_source source;
    for (const struct hist_term *term = definition.terms; term < definition.terms + definition.term_count;
         term++)
        if (term->type == TERM_REFERENCE &&
            hist_find_variable(&scope, term, &source, &(struct hist_failure){0}) == 0)
            slots |= slot_bit(source.slot);
    for (const struct hist_action *action = definition.actions;
         action < definition.actions + definition.action_count; action++) {
        const struct hist_term *parameters = &definition.terms[action->first_parameter];
        for (const struct hist_term *term = parameters; term < parameters + action->parameter_count; term++)
            if (term->type == TERM_FIELD && hist_find_field_variable(&scope, action, term, &source) == 0)
                slots |= slot_bit(source.slot);
    }
    return slots;
}

bool hists_generate(const struct settings *settings, const struct event_format *format)
{
    struct hist_definition definition;
    FOR_EACH_SLOT (
        slot, format->head->flags & EVENT_IS_SYNTHETIC ? settings_triggers_for(settings, TRIGGER_HIST) : 0) {
        size_t count = hist_definition_of(settings, slot, &definition) == 0 ? definition.action_count : 0;
        for (size_t i = 0; i < count; i++)
            if (span_is(definition.actions[i].synthetic, format->name))
                return true;
    }
    return false;
}

bool hist_keeps_field(const struct hist_definition *definition)
{
    return definition->variable_count == 1 && !definition->value_count && !definition->action_count &&
           span_starts_with(definition->variables->name, FIELD_VARIABLE_PREFIX);
}
