#include "control/event_choice.h"

#include "base/text.h"
#include "control/triggers.h"
#include "event/event_rules.h"
#include "event/glob.h"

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
        /* The names become paths, and only a scribbled trail has one that is no identifier. */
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

static int refuse_filter(struct span pattern, const struct event_format *format, struct span filter,
                         struct filter_failure failure, struct error *error)
{
    /* The kernel lets three of its parser's own codes out as errnos. */
    static const struct {
        const char *message;
        int code;
    } codes[] = {{"Too few '('", EPERM}, {"Too many '('", ENOENT}, {"Missing matching quote", ESRCH}};
    int code = EINVAL;
    for (size_t i = 0; i < COUNT_OF(codes); i++)
        code = strcmp(failure.message, codes[i].message) == 0 ? codes[i].code : code;
    char fields[512] = "";
    for (size_t i = 0; format && failure.lacks_field && i < format->head->field_count; i++)
        text_append(fields, sizeof fields, ", ", format->strings + format->fields[i].name);
    error_format(error, "bad filter for %.*s%s%s", SHOWN(pattern), *fields ? ", whose fields are " : "",
                 fields);
    error_point(error, failure.message, filter, failure.caret);
    return -code;
}

int events_check_filter(const struct symbols *symbols, struct span pattern, struct span filter,
                        struct error *error)
{
    AUTO_FREE struct filter *compiled = allocate_zeroed(1, sizeof *compiled);
    struct filter_failure failure = {0};
    const struct event_format *blamed = NULL;
    bool is_several = false;
    for (size_t i = 0; i < symbols->events.count && !span_is(filter, "0"); i++) {
        const struct event_format *format = &symbols->events.items[i].format;
        struct filter_failure latest;
        if (!pattern_selects(pattern, format))
            continue;
        if (filter_compile(compiled, filter, format, &latest))
            return 0;
        is_several |= blamed && compare_events(&blamed, &format);
        /* An event that has the fields tells more of what is wrong. */
        if (!blamed || (failure.lacks_field && !latest.lacks_field)) {
            blamed = format;
            failure = latest;
        }
    }
    if (is_several && failure.lacks_field)
        failure =
            (struct filter_failure){"Couldn't find or set field in one of a subsystem's events", 0, false};
    if (!blamed && (span_is(filter, "0") || filter_compile(compiled, filter, NULL, &failure)))
        return 0;
    return refuse_filter(pattern, blamed, filter, failure, error);
}

/* Removes the lines that a new one for `pattern` makes pointless. */
static void remove_covered(char *list, struct span pattern, bool spares_kernel)
{
    size_t colon = span_find(pattern, ':');
    /* Switching all off takes the kernel's with it; switching all on leaves them as they are. */
    bool is_all = span_is(pattern, "*:*") || span_is(pattern, "*");
    struct span system = {pattern.start, colon + 1};
    bool is_system = colon < pattern.length && span_is(span_after(pattern, colon), ":*");
    const char *rest = list;
    char *kept = list;
    for (struct span line; glob_list_next(&rest, &line);) {
        struct span own = span_after(line, span_starts_with(line, "!"));
        own.length = span_find(own, ' ');
        if ((!is_all || (spares_kernel && is_for_kernel(own))) && !spans_equal(own, pattern) &&
            !(is_system && spans_equal((struct span){own.start, min_u64(own.length, system.length)}, system)))
            kept = (char *)memmove(kept, line.start, line.length + 1) + line.length + 1;
    }
    *kept = '\0';
}

static int add_line(char *list, struct span pattern, const char *line, struct error *error)
{
    if (!is_event_pattern(pattern, true))
        return FAIL(error, EINVAL, "'%.*s' is not an event: give SYSTEM:NAME, a system or a name",
                    SHOWN(pattern));
    if (strlen(list) + strlen(line) >= EVENT_RULES_BYTES)
        return FAIL(error, ENOSPC,
                    "the names of events, and their filters, may each take %zu KB; choose whole systems",
                    EVENT_RULES_BYTES / KB);
    stpcpy(list + strlen(list), line);
    return 0;
}

/* Whether an earlier line could select something that `pattern` does. Distinct names cannot. */
static bool may_overlap(const char *list, struct span pattern)
{
    for (struct span line; glob_list_next(&list, &line);) {
        struct span pair[] = {without_kernel_prefix((struct span){line.start, span_find(line, ' ')}),
                              without_kernel_prefix(pattern)};
        for (size_t i = 0; i < COUNT_OF(pair) && !span_starts_with(line, "!"); i++) {
            size_t colon = span_find(pair[i], ':');
            if (colon == pair[i].length || !is_event_pattern((struct span){pair[i].start, colon}, false) ||
                !is_event_pattern(span_after(pair[i], colon + 1), false))
                return true;
        }
    }
    return !is_event_pattern(pattern, true);
}

int events_enable(struct control *control, enum listener listener, struct span pattern, bool on,
                  struct error *error)
{
    char *list = control->settings->events[listener].enabled;
    remove_covered(list, pattern, on);
    if (listener == LISTENER_RINGS)
        triggers_note_switch(control, pattern, on);
    AUTO_FREE char *line = string_format("%s%.*s\n", on ? "" : "!", (int)pattern.length, pattern.start);
    return on || may_overlap(list, pattern) ? add_line(list, pattern, line, error) : 0;
}

int events_filter(struct control *control, enum listener listener, struct span pattern, const char *filter,
                  struct error *error)
{
    AUTO_FREE char *line = string_format("%.*s %s\n", (int)pattern.length, pattern.start, filter);
    struct span text = {line + pattern.length + 1, strlen(filter)};
    for (char *at = line; at < text.start + text.length; at++)
        *at = (char)(*at == '\n' || *at == '\r' ? ' ' : *at);
    int result = events_check_filter(control_catalog(control), pattern, text, error);
    if (result < 0)
        return result;
    char *list = control->settings->events[listener].filters;
    bool clears = span_is(text, "0");
    /* A system's filter leaves alone those of its events that lack the fields. */
    AUTO_FREE char *exact = string_format("%.*s ", (int)pattern.length, pattern.start);
    const char *rest = list;
    for (struct span old; !clears && glob_list_next(&rest, &old);)
        if (span_starts_with(old, exact))
            rest = memmove(list + (old.start - list), rest, strlen(rest) + 1);
    if (clears)
        remove_covered(list, pattern, false);
    return !clears || may_overlap(list, pattern) ? add_line(list, pattern, line, error) : 0;
}
