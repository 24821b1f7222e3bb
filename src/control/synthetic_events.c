#include "control/synthetic_events.h"

#include "base/text.h"
#include "event/synthetic/definition.h"
#include "match/dynamic_events.h"

#include <errno.h>
#include <string.h>

#define DYNAMIC_MARK "s:"

bool is_synthetic_line(struct span line)
{
    return span_starts_with(probe_take_word(&line), DYNAMIC_MARK);
}

static int refuse(int code, struct span line, struct synthetic_failure failure, struct error *error)
{
    error_format(error, "bad synthetic event; %s", failure.advice);
    error_point(error, failure.reason, line, (size_t)(failure.at - line.start));
    error->source = "synthetic_events";
    return -code;
}

/* The definition as the kernel lists it. The caller frees the result. */
static char *normal_form(const struct synthetic_definition *definition)
{
    size_t room = (SYNTHETIC_MAX_FIELDS + 1) * (SYNTHETIC_NAME_BYTES + sizeof "; unsigned char[256] ");
    char *text = allocate_zeroed(room, 1);
    char *at = text + sprintf(text, "%.*s", (int)definition->name.length, definition->name.start);
    for (size_t i = 0; i < definition->field_count; i++) {
        const struct synthetic_field *field = &definition->fields[i];
        at += sprintf(at, "%s%s", i ? "; " : "\t", field->type);
        if (field->kind != SYNTHETIC_NUMBER)
            at += sprintf(at, "[%.0u]", field->size);
        at += sprintf(at, " %.*s", (int)field->name.length, field->name.start);
    }
    stpcpy(at, "\n");
    return text;
}

static int parse(struct synthetic_definition *definition, struct span line, bool is_dynamic,
                 struct error *error)
{
    struct span rest = line;
    struct span first = probe_take_word(&rest);
    size_t slash = span_find(first, '/');
    size_t skipped = is_dynamic ? strlen(DYNAMIC_MARK) : 0;
    if (is_dynamic && slash < first.length) {
        if (!span_is((struct span){first.start, slash}, DYNAMIC_MARK SYNTHETIC_SYSTEM))
            return refuse(EINVAL, line,
                          (struct synthetic_failure){
                              "Command must be of the form: s or -:[synthetic/]<name> field[;field] ...",
                              "its group can only be synthetic", line.start},
                          error);
        skipped = slash + 1;
    }
    struct synthetic_failure failure;
    struct span plain = span_between(first.start + skipped, line.start + line.length);
    if (synthetic_parse(definition, plain, &failure) < 0)
        return refuse(EINVAL, line, failure, error);
    AUTO_FREE struct format_buffer *buffer = allocate_zeroed(1, sizeof *buffer);
    if (synthetic_format(definition, buffer, &(struct event_format){0}) < 0)
        return refuse(EINVAL, line,
                      (struct synthetic_failure){
                          "Too many fields", "a record has 3,968 bytes, and a char[] or a long[] needs 260",
                          line.start},
                      error);
    return 0;
}

int synthetic_events_define(struct control *control, struct span line, bool is_dynamic,
                            char event[PROBE_EVENT_BYTES], struct error *error)
{
    struct synthetic_definition wanted;
    if (parse(&wanted, line, is_dynamic, error) < 0)
        return -EINVAL;
    snprintf(event, PROBE_EVENT_BYTES, SYNTHETIC_SYSTEM ":%.*s", (int)wanted.name.length, wanted.name.start);
    char *list = control->settings->synthetic_events;
    struct synthetic_definition other;
    size_t count = 0;
    for (const char *rest = list; synthetic_list_next(&rest, &other); count++) {
        /* A flag may repeat what an earlier command has left in the trail. */
        if (control->from_flags && other.key == wanted.key)
            return 0;
        if (spans_equal(other.name, wanted.name))
            return refuse(EEXIST, line,
                          (struct synthetic_failure){"Event already exists",
                                                     "choose another name, or first write !NAME to "
                                                     "synthetic_events",
                                                     wanted.name.start},
                          error);
    }
    AUTO_FREE char *stored = normal_form(&wanted);
    if (count == SYNTHETIC_LIMIT || strlen(list) + strlen(stored) >= SYNTHETIC_LIST_BYTES)
        return FAIL(error, ENOSPC, "a trail has room for %d synthetic events, in %zu KB; remove one first",
                    SYNTHETIC_LIMIT, SYNTHETIC_LIST_BYTES / KB);
    stpcpy(list + strlen(list), stored);
    dynamic_events_add(control_catalog(control), control->settings, !control->from_flags);
    return 0;
}

static bool is_in_use(const struct control *control, const struct synthetic_definition *definition)
{
    char room[SYNTHETIC_NAME_BYTES];
    struct event_format name = synthetic_name(definition, room);
    return control_wants_event(control, &name);
}

int synthetic_events_remove(struct control *control, struct span name, struct error *error)
{
    AUTO_FREE char *kept = allocate_zeroed(SYNTHETIC_LIST_BYTES, 1);
    struct synthetic_definition definition;
    int removed = 0;
    for (const char *start = control->settings->synthetic_events, *rest = start;
         synthetic_list_next(&rest, &definition); start = rest) {
        if (name.length && !spans_equal(name, definition.name))
            strncat(kept, start, (size_t)(rest - start));
        else if (is_in_use(control, &definition))
            return FAIL(
                error, EBUSY,
                "the synthetic event %.*s is in use; first switch it off, and remove its triggers and "
                "those that name it",
                (int)definition.name.length, definition.name.start);
        else
            removed++;
    }
    stpcpy(control->settings->synthetic_events, kept);
    dynamic_events_add(control_catalog(control), control->settings, !control->from_flags);
    return removed;
}

void synthetic_events_print(const struct settings *top, const char *prefix, FILE *out)
{
    struct synthetic_definition definition;
    for (const char *rest = top->synthetic_events; synthetic_list_next(&rest, &definition);) {
        AUTO_FREE char *line = normal_form(&definition);
        fprintf(out, "%s%s", prefix, line);
    }
}
