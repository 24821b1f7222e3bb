#include "control/events.h"

#include "base/text.h"
#include "control/triggers.h"
#include "event/event_rules.h"
#include "event/glob.h"
#include "match/events.h"
#include "read/filter_refusal.h"
#include "views/kernel_pages.h"

#include <errno.h>
#include <string.h>

#define SHOWN(span) (int)min_u64((span).length, 100), (span).start

/*
 * Removes the lines that a new line for `pattern` overrides. With `spares_kernel`, a pattern for all events
 * leaves the lines for the kernel's events, because switching all events on does not include those.
 */
static void remove_covered(char *list, struct span pattern, bool spares_kernel)
{
    size_t colon = span_find(pattern, ':');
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

/* Whether an earlier line could select an event that `pattern` selects. Two different full names cannot. */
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

char *events_name_functions(struct control *control, const char *text)
{
    char *named = string_copy("");
    for (struct span rest = span_of(text), operand; filter_next_function(&rest, &operand);) {
        uint64_t address;
        struct function_name name;
        if (!filter_function_address(operand, &address) ||
            kernel_function_at(address) >= control_catalog(control)->id_limit ||
            !symbols_name(control_catalog(control), (uint32_t)kernel_function_at(address), &name))
            continue;
        AUTO_FREE char *earlier = named;
        named = string_format("%s%.*s%s:mod:%s", earlier, (int)(operand.start - text), text,
                              name.symbol ? name.symbol : name.text, name.module);
        text = operand.start + operand.length;
    }
    AUTO_FREE char *start = named;
    return string_format("%s%s", start, text);
}

int events_filter(struct control *control, enum listener listener, struct span pattern, const char *written,
                  struct error *error)
{
    AUTO_FREE char *filter = events_name_functions(control, written);
    AUTO_FREE char *line = string_format("%.*s %s\n", (int)pattern.length, pattern.start, filter);
    struct span text = {line + pattern.length + 1, strlen(filter)};
    for (char *at = line; at < text.start + text.length; at++)
        *at = (char)(*at == '\n' || *at == '\r' ? ' ' : *at);
    int result = events_check_filter(control_catalog(control), pattern, text, error);
    if (result == 0 && !control_keeps_unmatched(control))
        result = filter_check_functions(control_catalog(control), text, error);
    if (result < 0)
        return result;
    char *list = control->settings->events[listener].filters;
    bool clears = span_is(text, "0");
    /*
     * Only a filter for the very same pattern is replaced. A system's filter does not apply to the events
     * that lack its fields, so those keep their own.
     */
    AUTO_FREE char *exact = string_format("%.*s ", (int)pattern.length, pattern.start);
    const char *rest = list;
    for (struct span old; !clears && glob_list_next(&rest, &old);)
        if (span_starts_with(old, exact))
            rest = memmove(list + (old.start - list), rest, strlen(rest) + 1);
    if (clears)
        remove_covered(list, pattern, false);
    return !clears || may_overlap(list, pattern) ? add_line(list, pattern, line, error) : 0;
}
