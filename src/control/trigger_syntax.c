#include "control/trigger_syntax.h"

#include "base/memory.h"
#include "base/parse.h"
#include "base/text.h"
#include "match/events.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define MAX_SLOWER_NS (UINT64_MAX >> 8)

const char *trigger_action_name(uint32_t action)
{
    static const char *const names[TRIGGER_ACTION_COUNT] = {
        "traceon",     "traceoff",     "snapshot", "stacktrace", "enable_event", "disable_event",
        "enable_hist", "disable_hist", "hist",     "slower",     "worst",        "usage",
    };
    return names[action];
}

static int parse_action(const char *word, enum trigger_subject subject, uint32_t *action, struct error *error)
{
    char names[256] = "";
    static const uint32_t limits[] = {[TRIGGER_ON_EVENT] = TRIGGER_SLOWER,
                                      [TRIGGER_ON_SPAN] = TRIGGER_USAGE,
                                      [TRIGGER_ON_FUNCTION] = TRIGGER_ACTION_COUNT};
    for (*action = 0; *action < limits[subject]; ++*action) {
        if (subject == TRIGGER_ON_FUNCTION && (*action == TRIGGER_HIST || action_switches_hists(*action)))
            continue;
        if (strcmp(word, trigger_action_name(*action)) == 0)
            return 0;
        text_append(names, sizeof names, ", ", trigger_action_name(*action));
    }
    return FAIL(error, EINVAL, "unknown %s '%.100s'; choose one of %s",
                subject == TRIGGER_ON_FUNCTION ? "function command" : "trigger", word, names);
}

static int parse_target(char **rest, struct parsed_trigger *parsed, struct error *error)
{
    const char *system = strsep(rest, ":");
    const char *name = strsep(rest, ":");
    const char *action = trigger_action_name(parsed->trigger.action);
    if (!name || !is_event_pattern(span_of(system), false) || !is_event_pattern(span_of(name), false))
        return FAIL(error, EINVAL, "%s needs one event: %s:SYSTEM:NAME", action, action);
    if ((size_t)snprintf(parsed->target, sizeof parsed->target, "%s:%s", system, name) >=
        sizeof parsed->target)
        return FAIL(error, EINVAL, "the event of %s may have %zu characters at most", action,
                    sizeof parsed->target - 1);
    return 0;
}

/* This also accepts "unlimited" and "count=N", which is how triggers are listed. */
static int parse_count(const char *word, struct parsed_trigger *parsed, struct error *error)
{
    uint64_t count;
    if (!word || strcmp(word, "unlimited") == 0)
        return 0;
    if (parsed->trigger.action == TRIGGER_USAGE)
        return FAIL(error, EINVAL, "usage takes no count; leave out ':%.100s'", word);
    if (!parse_u64(word + (strncmp(word, "count=", strlen("count=")) == 0 ? strlen("count=") : 0), &count) ||
        count >= TRIGGER_UNLIMITED)
        return FAIL(error, EINVAL, "the count of %s must be a whole number below %u, not '%.100s'",
                    trigger_action_name(parsed->trigger.action), TRIGGER_UNLIMITED, word);
    parsed->trigger.count = (uint32_t)count;
    parsed->has_count = true;
    return 0;
}

int trigger_parse(struct span text, enum trigger_subject subject, bool removes, struct parsed_trigger *parsed,
                  struct error *error)
{
    *parsed = (struct parsed_trigger){.trigger.count = TRIGGER_UNLIMITED};
    struct trigger *trigger = &parsed->trigger;
    AUTO_FREE char *copy = string_format("%.*s", (int)text.length, text.start);
    char *rest = copy;
    if (parse_action(strsep(&rest, ":"), subject, &trigger->action, error) < 0 ||
        ((action_switches_event(trigger->action) || action_switches_hists(trigger->action)) &&
         parse_target(&rest, parsed, error) < 0))
        return -EINVAL;
    if (trigger->action == TRIGGER_SLOWER && (rest || !removes)) {
        const char *time = strsep(&rest, ":");
        if (!time || !parse_duration(time, &trigger->ns) || !trigger->ns || trigger->ns > MAX_SLOWER_NS)
            return FAIL(error, EINVAL, "slower needs a time above 0 with its unit, such as 5ms, not '%.100s'",
                        time ? time : "");
    }
    return parse_count(rest, parsed, error);
}
