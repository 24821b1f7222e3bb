/* set_event, and the files under events/. */
#include "base/text.h"
#include "control/events.h"
#include "control/files/handlers.h"
#include "control/hists.h"
#include "control/kernel_events.h"
#include "control/triggers.h"
#include "event/event_rules.h"
#include "event/glob.h"
#include "event/hist/save.h"
#include "event/print/format_file.h"
#include "match/events.h"
#include "shm/collector.h"
#include "views/hists.h"
#include "views/kernel_formats.h"

#include <errno.h>
#include <string.h>

static const struct event_rules *rules_of(const struct file_request *request)
{
    return &request->control->settings->events[LISTENER_RINGS];
}

char *event_pattern_of(const struct file_request *request)
{
    struct span system = request->place.system.length ? request->place.system : span_of("*");
    struct span name = request->place.name.length ? request->place.name : span_of("*");
    AUTO_FREE char *plain =
        string_format("%.*s:%.*s", (int)system.length, system.start, (int)name.length, name.start);
    return request->place.file->flags & FILE_IS_MARKERS
               ? string_copy(plain)
               : kernel_resolve_pattern(request->control, span_of(plain));
}

/* The format of the file's event. If it has several, the latest is the most likely to be in use. */
static const struct event_format *format_of(const struct file_request *request)
{
    const struct symbols *symbols = control_catalog(request->control);
    AUTO_FREE char *pattern = event_pattern_of(request);
    size_t at = symbols->events.count - 1;
    while (at && !pattern_selects(span_of(pattern), &symbols->events.items[at].format))
        at--;
    return &symbols->events.items[at].format;
}

/*
 * Whether triggers keep the event's sites on even while it is not recorded. The kernel calls that "soft
 * mode".
 */
static bool is_soft(const struct file_request *request, const struct event_format *format)
{
    return triggers_of_event(request->control->settings, format) ||
           triggers_switching_event(request->control->settings, format);
}

/* As in the kernel, an event in soft mode counts as on everywhere but in its own file. */
static bool counts_as_on(const struct file_request *request, const struct event_format *format)
{
    return is_soft(request, format) || rules_enable(rules_of(request), format);
}

static int print_events(const struct file_request *request, bool enabled_only)
{
    AUTO_EVENTS struct event_list events = events_sorted(control_catalog(request->control));
    for (size_t i = 0; i < events.count; i++) {
        AUTO_FREE char *name = string_format("%s:%s", events.items[i]->system, events.items[i]->name);
        AUTO_FREE char *safe = text_escape(name);
        if (enabled_only ? counts_as_on(request, events.items[i]) : !is_for_kernel(span_of(name)))
            fprintf(request->out, "%s\n", safe);
    }
    return 0;
}

void await_triggers(const struct file_request *request)
{
    const struct control *control = request->control;
    if (control->settings->event_triggers)
        collector_await(control->live, control->instance->index);
}

int read_available_events(const struct file_request *request)
{
    return print_events(request, false);
}

/* Prints the events that are on, and then the patterns that match no event yet. */
int read_set_event(const struct file_request *request)
{
    print_events(request, true);
    const char *rest = rules_of(request)->enabled;
    struct error unused;
    for (struct span line; glob_list_next(&rest, &line);)
        if (!span_starts_with(line, "!") && is_event_pattern(line, true) &&
            events_check_pattern(control_catalog(request->control), line, &unused) < 0)
            fprintf(request->out, "%.*s\n", (int)line.length, line.start);
    return 0;
}

/* The kernel's file takes a star only for a whole system or name. */
static bool has_partial_glob(struct span pattern)
{
    pattern = without_kernel_prefix(pattern);
    size_t colon = span_find(pattern, ':');
    struct span parts[] = {{pattern.start, colon}, span_after(pattern, min_u64(colon + 1, pattern.length))};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (parts[i].length && !span_is(parts[i], "*") && !is_event_pattern(parts[i], false))
            return true;
    return false;
}

int write_set_event(const struct file_request *request)
{
    struct control *control = request->control;
    if (request->mode == WRITE_REPLACE)
        events_enable(control, LISTENER_RINGS, span_of("*:*"), false, request->error);
    for (const char *rest = request->word; *(rest += strspn(rest, BLANKS));) {
        bool on = *rest != '!';
        struct span pattern = {rest + !on, strcspn(rest + !on, BLANKS)};
        rest = pattern.start + pattern.length;
        if (!control->from_flags && has_partial_glob(pattern))
            return FAIL(request->error, EINVAL,
                        "set_event takes SYSTEM:NAME, where either may be * or left out, not '%.*s'",
                        (int)min_u64(pattern.length, 100), pattern.start);
        AUTO_FREE char *resolved = kernel_resolve_pattern(control, pattern);
        pattern = span_of(resolved);
        bool is_everything = strspn(pattern.start, "*:") == pattern.length && pattern.length;
        /* A pattern for the kernel's events is left to control_check(), which gives a better message. */
        if ((!control_keeps_unmatched(control) && !is_everything && !is_for_kernel(pattern) &&
             events_check_pattern(control_catalog(control), pattern, request->error) < 0))
            return -EINVAL;
        int result = events_enable(control, LISTENER_RINGS, pattern, on, request->error);
        if (result < 0)
            return result;
    }
    return 0;
}

int read_enable(const struct file_request *request)
{
    const struct event_format *format = request->place.name.length ? format_of(request) : NULL;
    if (format && is_soft(request, format)) {
        await_triggers(request);
        uint64_t switches = triggers_switching_event(request->control->settings, format);
        fprintf(request->out, "%d*\n",
                switches ? instance_has_switched_on(request->control->instance->head, switches)
                         : rules_enable(rules_of(request), format));
        return 0;
    }
    AUTO_FREE char *pattern = event_pattern_of(request);
    AUTO_EVENTS struct event_list events = events_sorted(control_catalog(request->control));
    bool seen[2] = {false, false};
    for (size_t i = 0; i < events.count; i++)
        if (pattern_selects(span_of(pattern), events.items[i]))
            seen[counts_as_on(request, events.items[i])] = true;
    if (seen[true] && seen[false])
        fputs("X\n", request->out);
    else
        print_number(request, seen[true]);
    return 0;
}

int write_enable(const struct file_request *request)
{
    uint64_t on;
    AUTO_FREE char *pattern = event_pattern_of(request);
    int result = take_number(request, 1, "0 or 1", &on);
    return result < 0 ? result
                      : events_enable(request->control, LISTENER_RINGS, span_of(pattern), on, request->error);
}

int read_filter(const struct file_request *request)
{
    if (!request->place.name.length) {
        fputs("### global filter ###\n"
              "# Use this to set filters for multiple events.\n"
              "# Only events with the given fields will be affected.\n"
              "# If no events are modified, an error message will be displayed here\n",
              request->out);
        return 0;
    }
    AUTO_FREE struct filter *filter = allocate_zeroed(1, sizeof *filter);
    struct span text = rules_filter(rules_of(request), format_of(request), filter);
    AUTO_FREE char *safe = allocate_zeroed(text.length + 1, 4);
    text_put_escaped(safe, text);
    fprintf(request->out, "%s\n", text.length ? safe : "none");
    return 0;
}

int write_filter(const struct file_request *request)
{
    AUTO_FREE char *pattern = event_pattern_of(request);
    return events_filter(request->control, LISTENER_RINGS, span_of(pattern), request->word, request->error);
}

int read_trigger(const struct file_request *request)
{
    uint64_t slots = triggers_of_event(request->control->settings, format_of(request));
    await_triggers(request);
    if (!slots)
        triggers_print_available(request->out);
    triggers_print(request->control, slots & ~settings_triggers_for(request->control->settings, TRIGGER_HIST),
                   request->out);
    hists_print(request->control, slots, request->out);
    return 0;
}

int read_hist(const struct file_request *request)
{
    struct control *control = request->control;
    const struct event_format *format = format_of(request);
    uint64_t slots = triggers_of_event(control->settings, format);
    await_triggers(request);
    hists_print_misfits(control, slots, format, request->out);
    hist_save_tables(control->instance, slots, hist_view_print,
                     &(struct hist_view){.symbols = control_catalog(control), .out = request->out});
    return 0;
}

int write_trigger(const struct file_request *request)
{
    AUTO_FREE char *pattern = event_pattern_of(request);
    AUTO_FREE char *lines = string_copy(request->word);
    char *rest = lines;
    int result = request->mode == WRITE_REPLACE
                     ? hists_truncate(request->control, span_of(pattern), request->error)
                     : 0;
    for (const char *line; result == 0 && (line = strsep(&rest, "\r\n"));)
        if (*(line += strspn(line, BLANKS)))
            result = triggers_write_for_events(request->control, span_of(pattern), line, request->error);
    return result;
}

/* An event of the kernel's gets its id when that is first needed. */
static const struct event_format *format_with_id(const struct file_request *request)
{
    const struct event_format *format = format_of(request);
    int id = format->head->id
                 ? 0
                 : trail_publish_event(&request->control->live->trail, format->head, format->size);
    if (id > 0)
        ((struct catalog_event *)format->head)->id = (uint16_t)id;
    return format;
}

int read_format(const struct file_request *request)
{
    event_format_print(format_with_id(request), request->out);
    return 0;
}

int read_id(const struct file_request *request)
{
    fprintf(request->out, "%u\n", format_with_id(request)->head->id);
    return 0;
}

static const struct ftrace_event *builtin_of(const struct file_request *request)
{
    const struct ftrace_event *event = kernel_events;
    while (!span_is(request->place.name, event->name))
        event++;
    return event;
}

int read_builtin_format(const struct file_request *request)
{
    kernel_event_print_format(builtin_of(request), request->out);
    return 0;
}

int read_builtin_id(const struct file_request *request)
{
    fprintf(request->out, "%u\n", builtin_of(request)->id);
    return 0;
}

int read_header(const struct file_request *request)
{
    AUTO_FREE char *header_page = kernel_header_page(settings_page_bytes(request->control->settings));
    fputs(request->place.file->variant ? header_page : kernel_header_event, request->out);
    return 0;
}
