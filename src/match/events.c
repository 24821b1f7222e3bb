#include "match/events.h"

#include "base/text.h"
#include "collect/tracefs/formats.h"
#include "event/builtin_events.h"
#include "event/event_rules.h"
#include "read/filter_refusal.h"

#include <errno.h>
#include <string.h>

#define SHOWN(span) (int)min_u64((span).length, 100), (span).start

static int compare_events(const void *a, const void *b)
{
    const struct event_format *first = *(const struct event_format *const *)a;
    const struct event_format *second = *(const struct event_format *const *)b;
    int order = strcmp(first->system, second->system);
    return order ? order : strcmp(first->name, second->name);
}

static bool is_word(const char *text)
{
    return is_event_pattern(span_of(text), false);
}

struct event_list events_sorted(const struct symbols *symbols)
{
    struct event_list list = {0};
    for (size_t i = 0; i < symbols->events.count; i++) {
        const struct event_format *format = &symbols->events.items[i].format;
        /*
         * The names become paths, so leave out any that is not an identifier. Only a damaged trail has one.
         */
        if (event_is_selectable(format) && is_word(without_kernel_prefix(span_of(format->system)).start) &&
            is_word(format->name))
            ARRAY_PUSH(list, format);
    }
    if (list.count)
        qsort(list.items, list.count, sizeof *list.items, compare_events);
    size_t kept = 0;
    for (size_t i = 0; i < list.count; i++)
        if (!kept || compare_events(&list.items[kept - 1], &list.items[i]))
            list.items[kept++] = list.items[i];
    list.count = kept;
    return list;
}

bool is_event_pattern(struct span pattern, bool with_globs)
{
    pattern = with_globs ? without_kernel_prefix(pattern) : pattern;
    for (size_t i = 0; i < pattern.length; i++)
        if (!is_word_character(pattern.start[i]) &&
            !(pattern.start[i] && strchr(with_globs ? "-$:*?[]!^" : "-$", pattern.start[i])))
            return false;
    return pattern.length > 0;
}

int events_check_pattern(const struct symbols *symbols, struct span pattern, struct error *error)
{
    AUTO_EVENTS struct event_list events = events_sorted(symbols);
    for (size_t i = 0; i < events.count; i++)
        if (pattern_selects(pattern, events.items[i]))
            return 0;
    AUTO_FREE char *wanted = string_format("%.*s", SHOWN(pattern));
    const char *colon = strchr(wanted, ':');
    struct suggestions whole = {.wanted = wanted};
    struct suggestions parts = {.wanted = colon && colon[1] != '*' ? colon + 1 : wanted};
    for (size_t i = 0; i < events.count; i++) {
        AUTO_FREE char *name = string_format("%s:%s", events.items[i]->system, events.items[i]->name);
        suggestions_offer(&whole, name);
        suggestions_offer(&parts, events.items[i]->name);
        suggestions_offer(&parts, events.items[i]->system);
    }
    AUTO_FREE char *phrase = suggestions_phrase(whole.count ? &whole : &parts);
    return FAIL(error, EINVAL, "no event matches '%s'%s; 'ftrail list PROGRAM' shows its events", wanted,
                phrase);
}

int events_check_filter(const struct symbols *symbols, struct span pattern, struct span filter,
                        struct error *error)
{
    AUTO_FREE struct filter *compiled = allocate_zeroed(1, sizeof *compiled);
    struct filter_refusal refusal = {0};
    struct filter_failure failure;
    if (span_is(filter, "0"))
        return 0;
    for (size_t i = 0; i < symbols->events.count; i++) {
        const struct event_format *format = &symbols->events.items[i].format;
        if (!pattern_selects(pattern, format))
            continue;
        if (filter_compile(compiled, filter, format, &failure) == 0)
            return 0;
        filter_refusal_add(&refusal, format, failure);
    }
    if (!refusal.blamed) {
        if (filter_compile(compiled, filter, NULL, &failure) == 0)
            return 0;
        filter_refusal_add(&refusal, NULL, failure);
    }
    return filter_refusal_word(&refusal, pattern, filter, error);
}

void builtin_events_add(struct symbols *symbols)
{
    AUTO_FREE struct format_buffer *buffer = allocate_zeroed(1, sizeof *buffer);
    for (enum builtin_event event = 0; event < BUILTIN_COUNT; event++) {
        struct event_format format = builtin_format(event, buffer);
        symbols_add_format(symbols, &format);
    }
}

static void add_format(void *symbols, const struct event_format *format)
{
    symbols_add_format(symbols, format);
}

void kernel_events_add(struct symbols *symbols, struct span pattern)
{
    kernel_visit_formats(pattern, add_format, symbols);
}
