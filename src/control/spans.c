#include "control/spans.h"

#include "base/text.h"
#include "control/kernel_events.h"
#include "control/late_events.h"
#include "event/event_rules.h"
#include "event/probe/format.h"
#include "event/span/format.h"
#include "event/span/key.h"
#include "match/dynamic_events.h"
#include "match/events.h"
#include "match/program_events.h"
#include "shm/live_spans.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define NAMED(span) (int)(span).length, (span).start
/* The group of the probes that spans define for themselves. */
#define PROBE_GROUP "span_ends"

static const char *const side_names[SPAN_SIDES] = {"start", "end"};

static int refuse(struct span line, struct span_failure failure, const char *advice, struct error *error)
{
    error_format(error, "bad span; %s",
                 advice ? advice : "an example is 'wait=jobs:queued(id)..jobs:started(id)'");
    error_point(error, failure.reason, line, (size_t)(failure.at - line.start));
    error->source = "spans";
    return -EINVAL;
}

static const struct event_format *last_selected(struct control *control, const struct span_end *end)
{
    const struct symbols *symbols = control_catalog(control);
    for (size_t i = symbols->events.count; i--;)
        if (span_end_selects(end, &symbols->events.items[i].format))
            return &symbols->events.items[i].format;
    return NULL;
}

static bool is_common_key(struct span key)
{
    return span_is(key, SPAN_THREAD_KEY) || span_is(key, SPAN_PROCESS_KEY);
}

/*
 * An end is an event if there is one of that name. Otherwise it is a function, unless it is written as
 * SYSTEM:NAME, since a program that comes later may have that event. Any event that a probe can stand on may
 * also be given that probe's arguments.
 */
static bool needs_probe(struct control *control, const struct span_end *end)
{
    if (end->arguments.length || !is_event_pattern(end->target, true))
        return true;
    for (size_t i = 0; i < end->key_count; i++)
        for (size_t at = 0; at < end->keys[i].length; at++)
            if (!is_word_character(end->keys[i].start[at]))
                return true;
    if (last_selected(control, end))
        return false;
    size_t colon = span_find(end->target, ':');
    bool has_glob = span_find(end->target, '*') < end->target.length;
    return !has_glob &&
           (colon == end->target.length || span_starts_with(span_after(end->target, colon), "::") ||
            span_starts_with(end->target, "lib"));
}

static void print_end(FILE *out, const struct span_end *end)
{
    fprintf(out, "%.*s", NAMED(end->target));
    for (size_t i = 0; i < end->key_count; i++)
        fprintf(out, "%s%.*s%s", i ? "," : "(", NAMED(end->keys[i]), i + 1 == end->key_count ? ")" : "");
    if (end->filter.length)
        fprintf(out, " if %.*s", NAMED(end->filter));
}

/* The caller frees the result. */
static char *text_of(const struct span_definition *definition)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        memory_exhausted();
    fprintf(out, "%.*s=", NAMED(definition->name));
    print_end(out, &definition->ends[SPAN_START]);
    fputs("..", out);
    print_end(out, &definition->ends[SPAN_END]);
    if (definition->entries != SPAN_DEFAULT_ENTRIES)
        fprintf(out, " size=%u", definition->entries);
    if (fclose(out) != 0)
        memory_exhausted();
    /* A filter may have come with line breaks, and a definition is listed as one line. */
    for (char *at = text; (at = strpbrk(at, "\r\n"));)
        *at = ' ';
    return text;
}

/*
 * Defines a probe whose first arguments are the end's keys, and turns the end into that probe's event. The
 * end then points into `event`, and into the control's catalog.
 */
static int add_probe(struct control *control, struct span name, enum span_side side, struct span_end *end,
                     char event[PROBE_EVENT_BYTES], struct error *error)
{
    char keys[SPAN_TEXT_BYTES + 128] = " ";
    for (size_t i = 0; i < end->key_count; i++) {
        struct span key = end->keys[i];
        /* Left to itself, a probe would name these by their place in its own list. */
        bool is_variable = span_is(key, "$retval") || (span_starts_with(key, "$arg") && key.length == 5);
        struct span label = span_after(key, is_variable ? 1 : key.length);
        AUTO_FREE char *word = string_format("%.*s%s%.*s", NAMED(label), is_variable ? "=" : "", NAMED(key));
        if (!is_common_key(key))
            text_append(keys, sizeof keys, " ", word);
    }
    AUTO_FREE char *line = string_format("f:" PROBE_GROUP "/%.*s_%s %.*s%s %.*s", NAMED(name),
                                         side_names[side], NAMED(end->target), keys, NAMED(end->arguments));
    int result = probes_define(control, span_of(line), event, error);
    if (result == -ENOENT && is_event_pattern(end->target, false))
        text_append(error->text, sizeof error->text, "; ",
                    "for an event of a program that starts later, write SYSTEM:NAME");
    if (result < 0)
        return result;
    end->target = span_of(event);
    end->arguments.length = 0;
    const struct event_format *format = last_selected(control, end);
    const struct catalog_field *field =
        format ? event_format_field(format, span_of(PROBE_FAULTS_FIELD)) : NULL;
    for (size_t i = 0; field && i < end->key_count; i++)
        if (!is_common_key(end->keys[i]) && ++field < format->fields + format->head->field_count)
            end->keys[i] = span_of(format->strings + field->name);
    return 0;
}

static bool is_late(struct control *control, const struct span_end *end)
{
    AUTO_FREE char *target = kernel_resolve_pattern(control, end->target);
    return events_are_late(control, span_of(target));
}

static int refuse_key(struct span line, struct span_failure failure, const struct event_format *format,
                      struct error *error)
{
    char names[640] = "";
    for (size_t i = 0; i < format->head->field_count; i++)
        if (!span_starts_with(span_of(format->strings + format->fields[i].name), "__probe"))
            text_append(names, sizeof names, ", ", format->strings + format->fields[i].name);
    text_append(names, sizeof names, ", ", SPAN_THREAD_KEY " and " SPAN_PROCESS_KEY);
    AUTO_FREE char *advice =
        string_format("%.100s:%.100s has the fields %s", format->system, format->name, names);
    return refuse(line, failure, advice, error);
}

/* Checks an end against the events that are known. `key` is left empty if none is. */
static int check_end(struct control *control, struct span line, const struct span_end *end,
                     struct span_key *key, struct error *error)
{
    *key = (struct span_key){0};
    struct span_failure failure = {"This event cannot start or end a span", end->target.start};
    if (span_starts_with(end->target, SPAN_SYSTEM ":"))
        return refuse(line, failure, "an end cannot be another span", error);
    if (is_late(control, end))
        return refuse(
            line, failure,
            "spans are timed within the program, and the scheduler's and the kernel's events, with those "
            "that "
            "they generate, are fired from outside it; hist triggers can time one of those to another",
            error);
    const struct symbols *symbols = control_catalog(control);
    const struct event_format *format = last_selected(control, end);
    if (!format && !control_keeps_unmatched(control))
        return events_check_pattern(symbols, end->target, error);
    if (format && span_key_compile(key, end, format, &failure) < 0)
        return refuse_key(line, failure, format, error);
    if (span_is(end->filter, "0"))
        return refuse(line, (struct span_failure){"'if 0' is no filter", end->filter.start}, NULL, error);
    return end->filter.length ? events_check_filter(symbols, end->target, end->filter, error) : 0;
}

static int check_ends(struct control *control, struct span line, struct error *error)
{
    struct span_definition definition;
    struct span_failure failure;
    if (span_parse(&definition, line, &failure) < 0)
        return refuse(line, failure, NULL, error);
    struct span_key keys[SPAN_SIDES];
    for (enum span_side side = 0; side < SPAN_SIDES; side++) {
        int result = check_end(control, line, &definition.ends[side], &keys[side], error);
        if (result < 0)
            return result;
    }
    for (size_t i = 0; i < min_u64(keys[SPAN_START].count, keys[SPAN_END].count); i++)
        if ((keys[SPAN_START].fields[i].source == KEY_TEXT) != (keys[SPAN_END].fields[i].source == KEY_TEXT))
            return refuse(line,
                          (struct span_failure){"A string never equals a number",
                                                definition.ends[SPAN_END].keys[i].start},
                          "a probe reads a pointer as a string with ':string'", error);
    return 0;
}

static int find_slot(const struct settings *top, struct span name)
{
    struct span_definition definition;
    for (int slot = 0; slot < SPAN_LIMIT; slot++)
        if (name.length ? span_in_slot(top, (size_t)slot, &definition) && spans_equal(definition.name, name)
                        : !top->spans[slot][0])
            return slot;
    return -ENOENT;
}

bool spans_include(const struct settings *top, struct span name)
{
    return name.length && find_slot(top, name) >= 0;
}

int spans_define(struct control *control, struct span line, char event[PROBE_EVENT_BYTES],
                 struct error *error)
{
    struct settings *settings = control->settings;
    struct span_definition definition;
    struct span_failure failure;
    if (line.length >= SPAN_TEXT_BYTES)
        return FAIL(error, EINVAL, "a span's definition may have %d characters at most", SPAN_TEXT_BYTES - 1);
    if (span_parse(&definition, line, &failure) < 0)
        return refuse(line, failure, NULL, error);
    snprintf(event, PROBE_EVENT_BYTES, SPAN_SYSTEM ":%.*s", NAMED(definition.name));
    struct error exists;
    error_format(&exists, "the span %.*s exists already; choose another name, or first write !%.*s to spans",
                 NAMED(definition.name), NAMED(definition.name));
    int old_slot = find_slot(settings, definition.name);
    if (old_slot >= 0 && !control->from_flags)
        return FAIL(error, EEXIST, "%s", exists.text);
    if (control->program)
        program_events_add_all(control_catalog(control), control->program);
    char probes[SPAN_SIDES][PROBE_EVENT_BYTES];
    for (enum span_side side = 0; side < SPAN_SIDES; side++) {
        struct span_end *end = &definition.ends[side];
        int result = needs_probe(control, end)
                         ? add_probe(control, definition.name, side, end, probes[side], error)
                         : 0;
        if (result < 0)
            return result == -EEXIST && old_slot >= 0 ? FAIL(error, EEXIST, "%s", exists.text) : result;
    }
    AUTO_FREE char *text = text_of(&definition);
    /* A flag may repeat what an earlier command has left in the trail. */
    if (old_slot >= 0)
        return strcmp(text, settings->spans[old_slot]) == 0 ? 0 : FAIL(error, EEXIST, "%s", exists.text);
    int result = check_ends(control, span_of(text), error);
    if (result < 0)
        return result;
    int slot = find_slot(settings, span_of(""));
    if (slot < 0 || strlen(text) >= SPAN_TEXT_BYTES)
        return FAIL(error, ENOSPC, "a trail has room for %d spans, of %d characters each", SPAN_LIMIT,
                    SPAN_TEXT_BYTES - 1);
    stpcpy(settings->spans[slot], text);
    settings->span_tables[slot] = (struct span_place){.entries = definition.entries};
    dynamic_events_add(control_catalog(control), settings, !control->from_flags);
    return 0;
}

/* A probe that the user has switched on stays. */
static void remove_own_probes(struct control *control, struct span name)
{
    for (enum span_side side = 0; side < SPAN_SIDES; side++) {
        AUTO_FREE char *probe = string_format(PROBE_GROUP "/%.*s_%s", NAMED(name), side_names[side]);
        probes_remove(control, span_of(probe), &(struct error){0});
    }
}

int spans_remove(struct control *control, struct span name, struct error *error)
{
    static const struct catalog_event head = {.flags = EVENT_IS_SPAN};
    struct settings *settings = control->settings;
    if (name.length && !spans_include(settings, name))
        return FAIL(error, ENOENT, "there is no span '%.*s'; 'ftrail get spans' lists them",
                    (int)min_u64(name.length, 100), name.start);
    struct span_definition definition;
    for (size_t slot = 0; slot < SPAN_LIMIT; slot++) {
        if (!span_in_slot(settings, slot, &definition) ||
            (name.length && !spans_equal(name, definition.name)))
            continue;
        AUTO_FREE char *own = string_format("%.*s", NAMED(definition.name));
        if (control_wants_event(control,
                                &(struct event_format){.head = &head, .system = SPAN_SYSTEM, .name = own}))
            return FAIL(error, EBUSY,
                        "the span %s is in use; first switch the event span:%s off, and remove its triggers",
                        own, own);
        settings->spans[slot][0] = '\0';
        settings->span_tables[slot] = (struct span_place){0};
        remove_own_probes(control, span_of(own));
    }
    dynamic_events_add(control_catalog(control), settings, !control->from_flags);
    return 0;
}

void spans_print(const struct control *control, FILE *out)
{
    const struct settings *settings = control->settings;
    for (size_t slot = 0; slot < SPAN_LIMIT; slot++) {
        struct span_table table;
        if (!settings->spans[slot][0] || !live_span_map(control->live, settings->span_tables[slot], &table))
            continue;
        AUTO_FREE char *safe = text_escape(settings->spans[slot]);
        fprintf(out, "%s\n# %" PRIu64 " open", safe, span_table_count_open(&table));
        for (enum span_miss miss = 0; miss < SPAN_MISS_KINDS; miss++) {
            uint64_t count = LOAD(table.head->misses[miss]);
            if (count)
                fprintf(out, "; %" PRIu64 " %s", count, span_miss_text(miss, count));
        }
        fputc('\n', out);
        live_span_unmap(&table, settings->span_tables[slot]);
    }
}

void spans_publish_ends(struct control *control, struct trail *trail)
{
    const struct symbols *symbols = settings_have_spans(control->settings) ? control_catalog(control) : NULL;
    for (size_t i = 0; symbols && i < symbols->events.count; i++) {
        const struct event_format *format = &symbols->events.items[i].format;
        if (spans_use_event(control->settings, format))
            trail_publish_event(trail, format->head, format->size);
    }
}
