/*
 * Finds the hist trigger that owns a variable. A trigger can refer only to older ones, so a name goes on
 * meaning the same variable whatever is added later.
 */
#pragma once

#include "event/event_format.h"
#include "event/hist/definition.h"
#include "shm/settings.h"

/*
 * An action's parameter may be a field of onmatch's event. As in the kernel, that event then gets another
 * trigger, which keeps the field in a variable with this before its name.
 */
#define FIELD_VARIABLE_PREFIX "synthetic_"

/* Parses the trigger in a slot. Returns -EINVAL if the settings are damaged. */
int hist_definition_of(const struct settings *settings, unsigned slot, struct hist_definition *definition);

/* The slots of the hist triggers that this event fires. It may be one of the kernel's. */
uint64_t hists_of_event(const struct settings *settings, struct span system, struct span event);

/* A trigger among those of its instance. One that is yet to be added has the id UINT32_MAX. */
struct hist_scope {
    const struct settings *settings;
    const struct hist_definition *definition;
    uint32_t id;
};

struct hist_source {
    uint8_t slot;
    uint8_t variable;
};

/* For a TERM_REFERENCE. */
int hist_find_variable(const struct hist_scope *scope, const struct hist_term *term,
                       struct hist_source *source, struct hist_failure *failure);
/* For a parameter that is a field of another event. Returns -ENOENT if no trigger keeps that field. */
int hist_find_field_variable(const struct hist_scope *scope, const struct hist_action *action,
                             const struct hist_term *term, struct hist_source *source);

/* The slots of the triggers whose variables the one in `slot` may read. */
uint64_t hist_sources_of(const struct settings *settings, unsigned slot);
/* Whether the action of some trigger generates this event. */
bool hists_generate(const struct settings *settings, const struct event_format *format);
/* Whether the trigger only keeps a field for another's action. */
bool hist_keeps_field(const struct hist_definition *definition);
