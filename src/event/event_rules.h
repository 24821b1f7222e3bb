/* Decides which events the settings select, and which filter and triggers each has. */
#pragma once

#include "event/filter/filter.h"
#include "shm/settings.h"

/*
 * A pattern is SYSTEM:NAME, where either part may be a glob or empty, or a single glob that is tried against
 * both the name and the system. "all" selects every event that programs define, but no USDT probe. Only a
 * pattern that starts with KERNEL_PREFIX selects the kernel's events.
 */
bool pattern_selects(struct span pattern, const struct event_format *format);

/* The last line that selects the event decides. A line that starts with "!" switches the event off. */
bool rules_enable(const struct event_rules *rules, const struct event_format *format);

struct filter_rule {
    struct span pattern;
    struct span text;
};

/* Parses the next line of `filters`, and advances past it. Returns false when there are no more. */
bool filter_rule_next(const char **filters, struct filter_rule *rule);

/*
 * Compiles the last filter that selects this event and fits its fields, and returns that filter's text. The
 * text is empty if there is no such filter, or if a later "0" has cleared it.
 */
struct span rules_filter(const struct event_rules *rules, const struct event_format *format,
                         struct filter *filter);

/*
 * Each returns a mask of trigger slots: the triggers that the event fires, and the triggers that switch it on
 * or off.
 */
uint64_t triggers_of_event(const struct settings *settings, const struct event_format *format);
uint64_t triggers_switching_event(const struct settings *settings, const struct event_format *format);
/* Compiles the trigger's condition, if it has one. Returns -EINVAL if that does not fit the event's fields.
 */
int trigger_compile(const struct settings *settings, unsigned slot, const struct event_format *format,
                    struct filter *filter);

/* Whether the event is recorded, counted, named by a trigger, or an end of a span. */
bool settings_want_event(const struct settings *settings, const struct event_format *format);
