/* The file dynamic_events, which lists, defines and removes probes. */
#include "base/text.h"
#include "control/files/handlers.h"
#include "control/probes.h"

#include <errno.h>
#include <string.h>

int read_probes(const struct file_request *request)
{
    struct probe_definition definition;
    struct span written;
    for (const char *rest = request->control->settings->probes;
         probe_list_next(&rest, &definition, &written);) {
        probe_take_word(&written);
        AUTO_FREE char *line = string_format("%c:%s/%s%.*s", definition.kind, definition.system,
                                             definition.name, (int)written.length, written.start);
        AUTO_FREE char *safe = text_escape(line);
        fprintf(request->out, "%s\n", safe);
    }
    return 0;
}

static int take_line(const struct file_request *request, struct span line)
{
    char event[PROBE_EVENT_BYTES];
    struct span rest = line;
    struct span first = probe_take_word(&rest);
    if (!span_starts_with(first, "-"))
        return first.length ? probes_define(request->control, line, event, request->error) : 0;
    if (!span_starts_with(first, "-:") || span_is(first, "-:"))
        return FAIL(request->error, EINVAL, "a probe is removed with -:EVENT or -:GROUP/EVENT");
    return probes_remove(request->control, span_after(first, strlen("-:")), request->error);
}

/* "#" starts a comment, except in a name such as "{lambda()#2}", and in the tag of a shortened name. */
static struct span without_comment(struct span line)
{
    for (size_t at = 0; at < line.length; at++) {
        if (line.start[at] != '#')
            continue;
        size_t digits = strspn(line.start + at + 1, "0123456789abcdef");
        char next = line.start[at + 1 + digits];
        bool is_tag = digits == NAME_TAG_BYTES - 1 && !is_word_character(next);
        if (!at || is_blank(line.start[at - 1]) || !(is_tag || (digits && next == '}')))
            return (struct span){line.start, at};
    }
    return line;
}

int write_probes(const struct file_request *request)
{
    int result =
        request->mode == WRITE_REPLACE ? probes_remove(request->control, span_of(""), request->error) : 0;
    for (const char *rest = request->word; result == 0 && *rest; rest += strspn(rest, "\r\n")) {
        result = take_line(request, without_comment((struct span){rest, strcspn(rest, "\r\n")}));
        rest += strcspn(rest, "\r\n");
    }
    return result;
}
