/* The files dynamic_events and synthetic_events, which list, define and remove probes and synthetic events.
 */
#include "base/text.h"
#include "control/files/handlers.h"
#include "control/probe_listing.h"
#include "control/probes.h"
#include "control/synthetic_events.h"
#include "event/synthetic/definition.h"

#include <errno.h>
#include <string.h>

int read_probes(const struct file_request *request)
{
    struct probe_definition definition;
    struct span written;
    for (const char *rest = request->control->settings->probes;
         probe_list_next(&rest, &definition, &written);) {
        AUTO_FREE char *line = probe_normal_form(&definition, written);
        AUTO_FREE char *safe = text_escape(line);
        fprintf(request->out, "%s\n", safe);
    }
    synthetic_events_print(request->control->settings, "s:" SYNTHETIC_SYSTEM "/", request->out);
    return 0;
}

/* `words` are as for probes_remove(). Without a group, they may mean both kinds of event. */
static int remove_events(const struct file_request *request, struct span words)
{
    struct span name = probe_take_word(&(struct span){words.start, words.length});
    size_t slash = span_find(name, '/');
    bool has_group = slash < name.length;
    int removed = !has_group || span_is((struct span){name.start, slash}, SYNTHETIC_SYSTEM)
                      ? synthetic_events_remove(request->control, span_after(name, has_group ? slash + 1 : 0),
                                                request->error)
                      : 0;
    int result = removed < 0 ? removed : probes_remove(request->control, words, request->error);
    return removed > 0 && result == -ENOENT ? 0 : result;
}

static int take_line(const struct file_request *request, struct span line)
{
    char event[PROBE_EVENT_BYTES];
    struct span rest = line;
    struct span first = probe_take_word(&rest);
    if (is_synthetic_line(line))
        return synthetic_events_define(request->control, line, true, event, request->error);
    /* "!" before a definition removes it too. */
    struct span name = span_after(first, min_u64(span_find(first, ':') + 1, first.length));
    if (span_starts_with(first, "!") && name.length)
        return remove_events(request, span_between(name.start, line.start + line.length));
    if (!span_starts_with(first, "-") && !span_starts_with(first, "!"))
        return first.length ? probes_define(request->control, line, event, request->error) : 0;
    if (!span_starts_with(first, "-:") || span_is(first, "-:"))
        return FAIL(request->error, EINVAL, "a probe is removed with -:EVENT or -:GROUP/EVENT");
    return remove_events(request, span_between(name.start, line.start + line.length));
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

static int take_lines(const struct file_request *request,
                      int (*take)(const struct file_request *request, struct span line))
{
    int result = 0;
    for (const char *rest = request->word; result == 0 && *rest; rest += strspn(rest, "\r\n")) {
        result = take(request, without_comment((struct span){rest, strcspn(rest, "\r\n")}));
        rest += strcspn(rest, "\r\n");
    }
    return result;
}

int write_probes(const struct file_request *request)
{
    int result = request->mode == WRITE_REPLACE ? remove_events(request, span_of("")) : 0;
    return result < 0 ? result : take_lines(request, take_line);
}

int read_synthetic_events(const struct file_request *request)
{
    synthetic_events_print(request->control->settings, "", request->out);
    return 0;
}

/* As in the kernel, any fields after "!NAME" are ignored. */
static int take_synthetic_line(const struct file_request *request, struct span line)
{
    char event[PROBE_EVENT_BYTES];
    struct span rest = line;
    struct span first = probe_take_word(&rest);
    if (!span_starts_with(first, "!"))
        return first.length ? synthetic_events_define(request->control, line, false, event, request->error)
                            : 0;
    struct span name = span_after(first, 1);
    int removed = name.length ? synthetic_events_remove(request->control, name, request->error) : 0;
    if (!removed)
        return FAIL(request->error, ENOENT, "there is no synthetic event '%.*s'; synthetic_events lists them",
                    (int)min_u64(name.length, 100), name.start);
    return removed < 0 ? removed : 0;
}

int write_synthetic_events(const struct file_request *request)
{
    int result = request->mode == WRITE_REPLACE
                     ? synthetic_events_remove(request->control, span_of(""), request->error)
                     : 0;
    return result < 0 ? result : take_lines(request, take_synthetic_line);
}
