#include "read/event_choice.h"

#include "base/text.h"
#include "event/event_rules.h"
#include "event/glob.h"
#include "read/filter_refusal.h"

#include <string.h>

#define MOST_NAMED 8
#define SHOWN(span) (int)min_u64((span).length, 100), (span).start

struct chosen_event {
    bool is_chosen;
    bool misses_filter;    /* one was given for it, but does not fit its fields */
    struct filter *filter; /* NULL for all of its records */
};

struct event_choice {
    const struct symbols *symbols;
    ARRAY(struct chosen_event) events; /* by id */
};

static bool next_pattern(const char **patterns, struct span *pattern)
{
    *patterns += strspn(*patterns, BLANKS ",");
    *pattern = (struct span){*patterns, strcspn(*patterns, BLANKS ",")};
    *patterns += pattern->length;
    return pattern->length;
}

/*
 * A reader's patterns reach further than a recording's, since they switch nothing on: to the kernel's events
 * without their prefix, and to those that cannot be switched at all.
 */
static bool selects(struct span pattern, const struct event_format *format)
{
    static const struct catalog_event ordinary;
    struct event_format named = {.head = &ordinary, .system = format->system, .name = format->name};
    if (!is_for_kernel(pattern))
        named.system = without_kernel_prefix(span_of(named.system)).start;
    return pattern_selects(pattern, &named) || (event_is_printk(format) && span_is(pattern, "trace_printk"));
}

void event_names_add(struct name_table *names, const struct event_format *format)
{
    AUTO_FREE char *name = event_is_printk(format) ? string_copy("trace_printk")
                                                   : string_format("%s:%s", format->system, format->name);
    name_table_number(names, span_of(name));
}

/* The caller frees it. */
static char *join_names(const struct name_table *names)
{
    char text[640] = "";
    for (size_t i = 0; i < min_u64(names->names.count, MOST_NAMED); i++)
        text_append(text, sizeof text, ", ", names->names.items[i]);
    return names->names.count > MOST_NAMED
               ? string_format("%s and %zu more", text, names->names.count - MOST_NAMED)
               : string_copy(text);
}

static int refuse_pattern(const struct trace *trace, struct span pattern, struct error *error)
{
    const struct symbols *symbols = &trace->symbols;
    if (!symbols->events.count)
        return FAIL(error, ENOENT, "%s has no events; record them with 'ftrail record -e %.*s'", trace->name,
                    SHOWN(pattern));
    AUTO_FREE char *wanted = string_format("%.*s", SHOWN(pattern));
    struct suggestions suggestions = {.wanted = strchr(wanted, ':') ? strchr(wanted, ':') + 1 : wanted};
    struct name_table names = {0};
    for (size_t i = 0; i < symbols->events.count; i++) {
        event_names_add(&names, &symbols->events.items[i].format);
        suggestions_offer(&suggestions, symbols->events.items[i].format.name);
    }
    AUTO_FREE char *phrase = suggestions_phrase(&suggestions);
    AUTO_FREE char *list = join_names(&names);
    name_table_deinit(&names);
    return FAIL(error, ENOENT, "no event matches '%s'%s; %s has %s", wanted, phrase, trace->name, list);
}

/* Returns whether the pattern selects any event. */
static bool apply_pattern(struct event_choice *choice, struct span pattern, bool is_chosen)
{
    bool selects_any = false;
    for (size_t i = 0; i < choice->symbols->events.count; i++) {
        const struct event_format *format = &choice->symbols->events.items[i].format;
        if (selects(pattern, format)) {
            ARRAY_AT(choice->events, format->head->id)->is_chosen = is_chosen;
            selects_any = true;
        }
    }
    return selects_any;
}

/* As in the kernel, an event whose fields do not fit the filter is left unfiltered. */
static int apply_filter(struct event_choice *choice, struct span pattern, struct span text,
                        struct error *error)
{
    AUTO_FREE struct filter *filter = allocate_zeroed(1, sizeof *filter);
    struct filter_refusal refusal = {0};
    bool fits_any = false;
    for (size_t i = 0; i < choice->symbols->events.count; i++) {
        const struct event_format *format = &choice->symbols->events.items[i].format;
        /* Nothing says whether a span that was not timed would have passed. */
        if (!selects(pattern, format) || (format->head->flags & EVENT_IS_MISSED_SPAN))
            continue;
        struct chosen_event *event = ARRAY_AT(choice->events, format->head->id);
        struct filter_failure failure;
        if (filter_compile(filter, text, format, &failure) < 0) {
            filter_refusal_add(&refusal, format, failure);
            event->misses_filter = true;
            continue;
        }
        event->filter = event->filter ? event->filter : allocate_zeroed(1, sizeof *filter);
        *event->filter = *filter;
        fits_any = true;
    }
    return fits_any ? filter_check_functions(choice->symbols, text, error)
                    : filter_refusal_word(&refusal, pattern, text, error);
}

static int apply_request(struct event_choice *choice, const struct trace *trace, struct event_request request,
                         struct error *error)
{
    int result = 0;
    bool adds_any = false;
    for (struct span pattern; result == 0 && next_pattern(&request.patterns, &pattern);) {
        bool removes = span_starts_with(pattern, "!");
        pattern = span_after(pattern, removes);
        adds_any |= !removes;
        if (!apply_pattern(choice, pattern, !removes))
            result = refuse_pattern(trace, pattern, error);
        else if (request.filter && !removes)
            result = apply_filter(choice, pattern, span_of(request.filter), error);
    }
    if (result == 0 && request.filter && !adds_any)
        return FAIL(error, EINVAL, "-f filters the -e before it, but that only takes events out");
    return result;
}

int event_choice_create(const struct trace *trace, const struct event_request *requests, size_t count,
                        struct event_choice **choice, struct error *error)
{
    struct event_choice *made = allocate_zeroed(1, sizeof *made);
    made->symbols = &trace->symbols;
    if (count && requests[0].patterns[strspn(requests[0].patterns, BLANKS ",")] == '!')
        apply_pattern(made, span_of("all"), true);
    int result = 0;
    for (size_t i = 0; i < count && result == 0; i++)
        result = apply_request(made, trace, requests[i], error);
    if (result < 0)
        event_choice_destroy(made);
    else
        *choice = made;
    return result;
}

void event_choice_destroy(struct event_choice *choice)
{
    for (size_t id = 0; id < choice->events.capacity; id++)
        free(choice->events.items[id].filter);
    free(choice->events.items);
    free(choice);
}

void event_choice_add(struct event_choice *choice, uint32_t id)
{
    struct chosen_event *event = ARRAY_AT(choice->events, id);
    free(event->filter);
    *event = (struct chosen_event){.is_chosen = true};
}

struct record_context {
    struct filter_context common;
    const struct symbols *symbols;
    uint32_t image;
};

static bool is_in_function(const struct filter_context *context, struct span operand, uint64_t address)
{
    const struct record_context *record = (const struct record_context *)context;
    uint32_t function = symbols_locate_code(record->symbols, record->image, address).function;
    uint64_t other;
    if (filter_function_address(operand, &other))
        return function && symbols_locate_code(record->symbols, record->image, other).function == function;
    struct function_name name;
    return symbols_name(record->symbols, function, &name) && glob_selects_as(operand, &name, MATCH_CLONES);
}

bool event_choice_accepts(const struct event_choice *choice, const struct event *event)
{
    if (event->function >= choice->events.capacity)
        return false;
    const struct chosen_event *chosen = &choice->events.items[event->function];
    struct record_context context = {
        {event->function, event->task->tid, event->cpu, event->task->name, is_in_function},
        choice->symbols,
        event->task->image};
    return chosen->is_chosen &&
           (!chosen->filter || filter_accepts(chosen->filter, event->record, &context.common));
}

void event_choice_say_unfiltered(const struct event_choice *choice, caveat_callback *say)
{
    struct name_table names = {0};
    for (uint32_t id = 0; id < choice->events.capacity; id++) {
        const struct chosen_event *event = &choice->events.items[id];
        if (event->is_chosen && event->misses_filter && !event->filter)
            event_names_add(&names, &symbols_event(choice->symbols, id)->format);
    }
    AUTO_FREE char *list = join_names(&names);
    AUTO_FREE char *sentence =
        string_format("the filter does not fit the fields of %s, so all of their records were kept", list);
    if (names.names.count)
        say(sentence);
    name_table_deinit(&names);
}
