/* Which events a pattern and a listener's rules select, and with which filter. */
#pragma once

#include "event/filter.h"
#include "shm/settings.h"

/*
 * SYSTEM:NAME, either of which may be a glob or empty; or one glob, for a name or a system. "all" is every
 * event that programs define. Only a pattern with KERNEL_PREFIX selects the kernel's.
 */
bool pattern_selects(struct span pattern, const struct event_format *format);

bool rules_enable(const struct event_rules *rules, const struct event_format *format);

struct filter_rule {
    struct span pattern;
    struct span text;
};

/* Takes the next line of `filters`. False at their end. */
bool filter_rule_next(const char **filters, struct filter_rule *rule);

/*
 * Compiles the last filter for this event that fits its fields, and returns its text. That is empty if there
 * is none, or if "0" has cleared it.
 */
struct span rules_filter(const struct event_rules *rules, const struct event_format *format,
                         struct filter *filter);

/* The slots of the triggers that the event fires, and of those that switch it. */
uint64_t triggers_of_event(const struct settings *settings, const struct event_format *format);
uint64_t triggers_switching_event(const struct settings *settings, const struct event_format *format);
/* Compiles the trigger's condition, if it has one. False if it does not fit the event's fields. */
bool trigger_compile(const struct settings *settings, unsigned slot, const struct event_format *format,
                     struct filter *filter);

/* Whether it is recorded, counted, or part of a trigger. */
bool settings_want_event(const struct settings *settings, const struct event_format *format);
