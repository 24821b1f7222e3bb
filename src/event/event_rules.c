#include "event/event_rules.h"

#include "event/glob.h"
#include "event/span/definition.h"

static bool part_selects(struct span glob, const char *name)
{
    return !glob.length || glob_matches(glob, span_of(name));
}

bool pattern_selects(struct span pattern, const struct event_format *format)
{
    if (!event_is_selectable(format))
        return span_is(pattern, MARKER_EVENT) && span_is(span_of(format->system), MARKER_SYSTEM) &&
               span_is(span_of(format->name), MARKER_NAME);
    if (is_for_kernel(pattern) != is_for_kernel(span_of(format->system)))
        return false;
    if (span_is(pattern, "all"))
        return !(format->head->flags & (EVENT_IS_BUILTIN | EVENT_IS_USDT));
    const char *system = without_kernel_prefix(span_of(format->system)).start;
    pattern = without_kernel_prefix(pattern);
    size_t colon = span_find(pattern, ':');
    if (colon == pattern.length)
        return part_selects(pattern, format->name) || part_selects(pattern, system);
    return part_selects((struct span){pattern.start, colon}, system) &&
           part_selects(span_after(pattern, colon + 1), format->name);
}

bool rules_enable(const struct event_rules *rules, const struct event_format *format)
{
    bool enabled = false;
    const char *rest = rules->enabled;
    for (struct span line; glob_list_next(&rest, &line);) {
        bool removes = span_starts_with(line, "!");
        if (enabled == removes && pattern_selects(span_after(line, removes), format))
            enabled = !removes;
    }
    return enabled;
}

bool filter_rule_next(const char **filters, struct filter_rule *rule)
{
    struct span line;
    if (!glob_list_next(filters, &line))
        return false;
    rule->pattern = (struct span){line.start, span_find(line, ' ')};
    rule->text = span_after(line, min_u64(rule->pattern.length + 1, line.length));
    return true;
}

struct span rules_filter(const struct event_rules *rules, const struct event_format *format,
                         struct filter *filter)
{
    struct filter_failure failure;
    struct span chosen = span_of("");
    const char *rest = rules->filters;
    for (struct filter_rule rule; filter_rule_next(&rest, &rule);) {
        if (!pattern_selects(rule.pattern, format))
            continue;
        if (span_is(rule.text, "0"))
            chosen.length = 0;
        else if (filter_compile(filter, rule.text, format, &failure) == 0)
            chosen = rule.text;
    }
    /* A later filter that failed to compile may have overwritten part of `filter`. */
    if (chosen.length)
        filter_compile(filter, chosen, format, &failure);
    return chosen;
}

uint64_t triggers_of_event(const struct settings *settings, const struct event_format *format)
{
    uint64_t slots = 0;
    FOR_EACH_SLOT (slot, settings->event_triggers)
        slots |= pattern_selects(span_of(settings->trigger_texts[slot].subject), format) ? slot_bit(slot) : 0;
    return slots;
}

uint64_t triggers_switching_event(const struct settings *settings, const struct event_format *format)
{
    uint64_t slots = 0;
    FOR_EACH_SLOT (slot, settings_triggers(settings))
        if (action_switches_event(settings->triggers[slot].action) &&
            pattern_selects(span_of(settings->trigger_texts[slot].target), format))
            slots |= slot_bit(slot);
    return slots;
}

int trigger_compile(const struct settings *settings, unsigned slot, const struct event_format *format,
                    struct filter *filter)
{
    struct filter_failure failure;
    const char *text = settings->trigger_texts[slot].filter;
    return *text ? filter_compile(filter, span_of(text), format, &failure) : 0;
}

bool settings_want_event(const struct settings *settings, const struct event_format *format)
{
    return rules_enable(&settings->events[LISTENER_RINGS], format) ||
           rules_enable(&settings->events[LISTENER_COUNTERS], format) ||
           triggers_of_event(settings, format) || triggers_switching_event(settings, format) ||
           spans_use_event(settings, format);
}
