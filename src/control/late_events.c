#include "control/late_events.h"

#include "base/memory.h"
#include "control/triggers.h"
#include "event/event_rules.h"
#include "event/hist/variables.h"
#include "event/span/definition.h"
#include "event/synthetic/definition.h"

static struct span subject_of(const struct settings *settings, unsigned slot)
{
    return span_of(settings->trigger_texts[slot].subject);
}

/* Whoever writes to trace_marker fires its event at once. */
static bool is_collected(struct control *control, struct span pattern)
{
    return !span_is(pattern, MARKER_EVENT) && is_recorded_by_collector(control, pattern);
}

/* Whether one of the triggers in `slots` generates an event that the pattern selects. */
static bool is_generated_by(const struct settings *settings, uint64_t slots, struct span pattern)
{
    static const struct catalog_event head = {.flags = EVENT_IS_SYNTHETIC};
    AUTO_FREE struct hist_definition *definition = allocate_zeroed(1, sizeof *definition);
    FOR_EACH_SLOT (slot, slots) {
        size_t count = hist_definition_of(settings, slot, definition) == 0 ? definition->action_count : 0;
        for (const struct hist_action *action = definition->actions; count--; action++) {
            if (action->deed != DEED_TRACE)
                continue;
            AUTO_FREE char *name =
                string_format("%.*s", (int)action->synthetic.length, action->synthetic.start);
            if (pattern_selects(
                    pattern, &(struct event_format){.head = &head, .system = SYNTHETIC_SYSTEM, .name = name}))
                return true;
        }
    }
    return false;
}

/* The slots of the hist triggers whose events are late. */
static uint64_t late_hists(struct control *control)
{
    const struct settings *settings = control->settings;
    uint64_t hists = settings_triggers_for(settings, TRIGGER_HIST);
    uint64_t late = 0;
    FOR_EACH_SLOT (slot, hists)
        late |= is_collected(control, subject_of(settings, slot)) ? slot_bit(slot) : 0;
    for (uint64_t known = 0; late != known;) {
        known = late;
        FOR_EACH_SLOT (slot, hists & ~known)
            late |= is_generated_by(settings, known, subject_of(settings, slot)) ? slot_bit(slot) : 0;
    }
    return late;
}

bool events_are_late(struct control *control, struct span pattern)
{
    return is_collected(control, pattern) || is_generated_by(control->settings, late_hists(control), pattern);
}

bool late_event_shares_variable(struct control *control, const char **late, const char **timely)
{
    const struct settings *settings = control->settings;
    uint64_t lates = late_hists(control);
    FOR_EACH_SLOT (slot, lates ? settings_triggers_for(settings, TRIGGER_HIST) : 0) {
        bool is_late = lates & slot_bit(slot);
        uint64_t others = hist_sources_of(settings, slot) & (is_late ? ~lates : lates);
        if (!others)
            continue;
        *(is_late ? late : timely) = subject_of(settings, slot).start;
        *(is_late ? timely : late) = subject_of(settings, (unsigned)__builtin_ctzll(others)).start;
        return true;
    }
    return false;
}

bool late_event_is_in_span(struct control *control, struct span *name)
{
    const struct settings *top = control_top_settings(control);
    struct span_definition definition;
    for (size_t slot = 0; slot < SPAN_LIMIT; slot++) {
        if (span_in_slot(top, slot, &definition) &&
            (events_are_late(control, definition.ends[SPAN_START].target) ||
             events_are_late(control, definition.ends[SPAN_END].target))) {
            *name = definition.name;
            return true;
        }
    }
    return false;
}
