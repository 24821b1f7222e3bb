#include "control/probes.h"

#include "base/text.h"
#include "control/probe_listing.h"
#include "control/usdt_probes.h"
#include "event/event_rules.h"
#include "event/glob.h"
#include "event/glob_syntax.h"
#include "event/probe/format.h"
#include "match/probes.h"
#include "probe/names.h"
#include "probe/site.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define SHOWN(span) (int)min_u64((span).length, 100), (span).start

/* The key that identifies the format of the probe's event, or 0 if no format can be made. */
static uint64_t key_of(const struct probe_definition *definition)
{
    AUTO_FREE struct format_buffer *buffer = allocate_zeroed(1, sizeof *buffer);
    struct event_format format;
    return probe_format(definition, buffer, &format) == 0 ? format.head->key : 0;
}

static bool is_named(const struct probe_definition *definition, struct span name)
{
    size_t slash = span_find(name, '/');
    if (slash < name.length && !span_is((struct span){name.start, slash}, definition->system))
        return false;
    name = span_after(name, slash < name.length ? slash + 1 : 0);
    return !name.length || span_is(name, definition->name);
}

/*
 * Refuses a name that is taken, and a full list. As in the kernel, several probes can share an event if their
 * fields are the same. Returns 1 if a flag repeats a line that is stored already.
 */
static int check_name(struct control *control, const struct probe_definition *wanted, const char *line,
                      const char *event, struct error *error)
{
    const struct symbols *symbols = control_catalog(control);
    for (size_t i = 0; i < symbols->events.count; i++) {
        const struct event_format *format = &symbols->events.items[i].format;
        if (pattern_selects(span_of(event), format) && !(format->head->flags & EVENT_IS_PROBE))
            return FAIL(error, EEXIST, "%s is an event already; give the probe another name", event);
    }
    struct probe_definition other;
    size_t count = 0;
    for (const char *start = control->settings->probes, *rest = start;
         probe_list_next(&rest, &other, &(struct span){0}); start = rest, count++) {
        if (control->from_flags && span_is(span_between(start, rest), line))
            return 1;
        if (strcmp(other.system, wanted->system) == 0 && strcmp(other.name, wanted->name) == 0 &&
            (key_of(&other) != key_of(wanted) ||
             (spans_equal(other.target.function, wanted->target.function) &&
              spans_equal(other.target.module, wanted->target.module))))
            return FAIL(
                error, EEXIST,
                "the probe %s exists already%s; name this one (%c:NAME), or remove that with -:%s", event,
                key_of(&other) == key_of(wanted) ? "" : ", with other fields or marks of stale memory",
                wanted->kind, wanted->name);
    }
    if (count == PROBE_LIMIT || strlen(control->settings->probes) + strlen(line) >= PROBE_LIST_BYTES)
        return FAIL(error, ENOSPC, "a trail has room for %d probes, in %zu KB; remove one first", PROBE_LIMIT,
                    PROBE_LIST_BYTES / KB);
    return 0;
}

/*
 * The words of a definition have no blanks, but a user may write the function as a table shows it, such as
 * "f<a, b> [libfoo]". This turns that into "libfoo:f<a,b>". The caller frees the result.
 */
static char *with_function_as_one_word(struct span line)
{
    static const char mark[] = ":mod:";
    struct span kind = probe_take_word(&line);
    AUTO_FREE char *after_kind = string_format("%.*s", (int)line.length, line.start);
    const char *rest = after_kind;
    AUTO_FREE char *function = globs_next(&rest);
    if (!function)
        return string_format("%.*s", (int)kind.length, kind.start);
    char *end = function;
    for (const char *at = function; *at; at++)
        if (!is_blank(*at))
            *end++ = *at;
    *end = '\0';
    char *module = strstr(function, mark);
    while (module && module[strlen(mark)] == ':')
        module = strstr(module + 1, mark);
    if (module)
        *module = '\0';
    return string_format("%.*s %s%s%s%s", (int)kind.length, kind.start, module ? module + strlen(mark) : "",
                         module ? ":" : "", function, rest);
}

static void report_warnings(struct control *control, const char *warnings, const char *written)
{
    for (struct span line; glob_list_next(&warnings, &line);) {
        struct error warning;
        error_format(&warning, "%.*s", (int)line.length, line.start);
        if (control->live)
            control_log(control, "dynamic_events", &warning, written);
        /* Flags are tried on a draft before they reach a live trail, so the user has been warned already. */
        if (control->warn && !(control->from_flags && control->live))
            control->warn(warning.text);
    }
}

int probes_define(struct control *control, struct span line, char event[PROBE_EVENT_BYTES],
                  struct error *error)
{
    AUTO_FREE char *joined = with_function_as_one_word(line);
    line = span_of(joined);
    /* The stored form is one line, in which a tab is a separator, so the words are joined by spaces. */
    AUTO_FREE char *written = allocate_zeroed(line.length + 1, 1);
    for (struct span word; (word = probe_take_word(&line)).length;)
        sprintf(written + strlen(written), "%s%.*s", *written ? " " : "", (int)word.length, word.start);
    AUTO_FREE char *resolved = NULL;
    AUTO_FREE char *warnings = NULL;
    struct probe_scope scope = {control->program, control_catalog(control)};
    int result = is_probe_of_usdt(span_of(written))
                     ? usdt_probe_resolve(control, span_of(written), &resolved, error)
                     : probe_resolve_names(scope, span_of(written), &resolved, &warnings, error);
    if (result < 0)
        return result;
    struct probe_definition definition;
    struct probe_failure failure;
    if (probe_parse(&definition, span_of(resolved), &failure) < 0)
        return probe_refuse(span_of(resolved), failure, error);
    if (!key_of(&definition))
        return probe_refuse(span_of(resolved),
                            (struct probe_failure){"Event too big (too many fields?)", resolved}, error);
    snprintf(event, PROBE_EVENT_BYTES, "%s:%s", definition.system, definition.name);
    AUTO_FREE char *stored = string_format("%s\t%s\n", resolved, written);
    if (!control_keeps_unmatched(control) && !definition.target.module.length)
        result = probes_check_function(control_catalog(control), definition.target, error);
    if (result < 0 || (result = check_name(control, &definition, stored, event, error)) != 0)
        return result < 0 ? result : 0;
    stpcpy(control->settings->probes + strlen(control->settings->probes), stored);
    probes_add_events(control_catalog(control), control->settings);
    if (warnings)
        report_warnings(control, warnings, written);
    return 0;
}

static bool is_in_use(const struct control *control, const struct probe_definition *definition)
{
    static const struct catalog_event head = {.flags = EVENT_IS_PROBE};
    struct event_format name = {.head = &head, .system = definition->system, .name = definition->name};
    return control_wants_event(control, &name);
}

static bool is_meant(const struct probe_definition *definition, struct span written, struct span words)
{
    if (!is_named(definition, probe_take_word(&words)))
        return false;
    AUTO_FREE char *line = probe_normal_form(definition, written);
    struct span listed = span_of(line);
    probe_take_word(&listed);
    for (struct span word; (word = probe_take_word(&words)).length;) {
        struct span own = probe_take_word(&listed);
        if (!spans_equal(word, own) &&
            !(spans_equal(word, definition->target.function) && span_find(own, '=') == own.length))
            return false;
    }
    return true;
}

int probes_remove(struct control *control, struct span words, struct error *error)
{
    AUTO_FREE char *kept = allocate_zeroed(PROBE_LIST_BYTES, 1);
    struct probe_definition definition;
    struct span written;
    bool is_found = !words.length;
    for (const char *start = control->settings->probes, *rest = start;
         probe_list_next(&rest, &definition, &written); start = rest) {
        bool goes = is_meant(&definition, written, words);
        if (!goes)
            strncat(kept, start, (size_t)(rest - start));
        else if (is_in_use(control, &definition))
            return FAIL(error, EBUSY,
                        "the probe %s:%s is in use; first switch its event off, and remove any trigger or "
                        "span that names it",
                        definition.system, definition.name);
        is_found |= goes;
    }
    if (!is_found)
        return FAIL(error, ENOENT, "there is no probe '%.*s'; dynamic_events lists them", SHOWN(words));
    stpcpy(control->settings->probes, kept);
    probes_add_events(control_catalog(control), control->settings);
    return 0;
}
