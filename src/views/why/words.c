#include "views/why/words.h"

#include "read/short_labels.h"
#include "views/call_flags.h"

#include <math.h>
#include <stdio.h>

/* A long path keeps this many functions at its start, and this many at its end. */
#define OUTER_KEPT 1
#define INNER_KEPT 5

struct figure_text count_words(double count)
{
    struct figure_text words = {""};
    char digits[24];
    if (count < 10 && fabs(count - round(count)) >= 0.05) {
        snprintf(words.text, sizeof words.text, "%.1f", count);
        return words;
    }
    int length = snprintf(digits, sizeof digits, "%.0f", fmin(count, 1e20));
    for (int from = 0, to = 0; from < length; from++) {
        if (from && (length - from) % 3 == 0)
            words.text[to++] = ',';
        words.text[to++] = digits[from];
    }
    return words;
}

struct figure_text time_words(double ns)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    size_t unit = 0;
    for (; unit + 1 < COUNT_OF(units) && ns >= 999.5; unit++)
        ns /= 1000;
    struct figure_text words;
    snprintf(words.text, sizeof words.text, "%.*f %s", unit && ns < 9.95, ns, units[unit]);
    return words;
}

static const struct {
    const char *key;
    const char *words;
} kinds[CAUSE_KINDS] = {
    [CAUSE_RARE_PATH] = {"rare-path", "took a rare path to"},
    [CAUSE_MORE_CALLS] = {"more-calls", "more calls of"},
    [CAUSE_SLOWER] = {"slower", "ran for longer in"},
    [CAUSE_FAULTS] = {"faults", "had page faults in"},
    [CAUSE_PREEMPTED] = {"preempted", "was preempted in"},
    [CAUSE_SLEEP] = {"sleep", "slept in"},
    [CAUSE_LOCK] = {"lock", "waited for a lock in"},
    [CAUSE_WAIT] = {"wait", "waited for a thread in"},
    [CAUSE_SUSPENDED] = {"wait", "was suspended in"},
    [CAUSE_QUEUE] = {"queue", "stood in a queue in"},
};

const char *cause_key(enum cause_kind kind)
{
    return kinds[kind].key;
}

char *cause_words(const struct why *why, const struct cause *cause)
{
    if (cause->kind == CAUSE_SLOWER && !why->tells_running)
        return string_copy("took longer in");
    if (cause->kind == CAUSE_SLEEP && cause->call && !strstr(cause->call, "sleep"))
        return string_format("blocked on %s in", cause->call);
    return string_copy(kinds[cause->kind].words);
}

struct path_nodes path_nodes_of(const struct paths *paths, uint32_t node)
{
    struct path_nodes nodes = {0};
    for (uint32_t at = node; at > PATH_OF_THREAD; at = paths_parent(paths, at))
        ARRAY_PUSH(nodes.all, 0);
    for (size_t i = nodes.all.count; i--; node = paths_parent(paths, node))
        nodes.all.items[i] = node;
    return nodes;
}

char *path_words(const struct paths *paths, uint32_t node, uint32_t kept)
{
    struct path_nodes nodes = path_nodes_of(paths, node);
    size_t count = nodes.all.count;
    char *text = string_copy(count ? "" : "code that is not traced");
    bool is_cutting = false;
    for (size_t i = 0; i < count; i++) {
        bool is_cut = count > OUTER_KEPT + INNER_KEPT + 1 && i >= OUTER_KEPT && i < count - INNER_KEPT &&
                      nodes.all.items[i] != kept;
        if (is_cut && is_cutting)
            continue;
        is_cutting = is_cut;
        AUTO_FREE char *before = text;
        AUTO_FREE char *name =
            is_cut ? string_copy("...") : label_shorten(paths_name(paths, nodes.all.items[i]));
        text = string_format("%s%s%s", before, i ? " > " : "", name);
    }
    free(nodes.all.items);
    return text;
}

char *command_for_worst(const struct why_view *view)
{
    const struct subject_call *worst = why_worst(view->why);
    if (!worst)
        return NULL;
    AUTO_FREE char *flags = flags_for_call(view->why->trace, (struct time_range){worst->start, worst->end},
                                           worst->first_tid, worst->task.tid);
    return string_format("ftrail report %s%s", flags, view->input);
}

struct mark share_mark(const struct why *why, const struct cause *cause)
{
    /* Functions without records move time to their callers, and so matter only to time that ran. */
    unsigned reasons = why->share_reasons & (cause->kind <= CAUSE_SLOWER ? ~0U : ~(unsigned)REASONS_OF_STEPS);
    reasons |= why->read.all.count < why->slow_calls ? REASON_SAMPLED : 0;
    reasons |= cause->kind == CAUSE_FAULTS ? REASON_FAULTS : 0;
    return mark_estimated(reasons | (why->broken_calls ? REASON_LOST : 0));
}
