#include "views/why/words.h"

#include "read/matching.h"
#include "read/short_labels.h"
#include "views/call_flags.h"

#include <math.h>
#include <stdio.h>

/* A longer path than this keeps its first function, and about this many at its end. */
#define SHORT_PATH 7
#define INNER_KEPT 4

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
    [CAUSE_OVERSLEPT] = {"preempted", "woke late from a sleep in"},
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
    if (cause->is_scattered && cause->kind <= CAUSE_MORE_CALLS)
        return string_copy(cause->kind == CAUSE_RARE_PATH ? "took rare paths in" : "made more calls in");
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

bool label_has_name(const char *label)
{
    return !strstr(label, "+0x");
}

/* Marks the functions of a path that are worth their room. One that has no name is so only at either end. */
static void choose_shown(const struct paths *paths, struct path_nodes nodes, uint32_t kept, bool *is_shown)
{
    size_t count = nodes.all.count;
    AUTO_FREE size_t *named = allocate_zeroed(count, sizeof *named);
    size_t named_count = 0;
    size_t turn = 0; /* how many of them come before `kept` */
    for (size_t i = 0; i < count; i++) {
        if (i && i + 1 < count && !label_has_name(paths_name(paths, nodes.all.items[i])))
            continue;
        turn += nodes.all.items[i] < kept;
        named[named_count++] = i;
    }
    /* On an unusual path, the last function that has a name says more than an address after it. */
    named_count -=
        turn && turn + 1 < named_count && !label_has_name(paths_name(paths, nodes.all.items[count - 1]));
    size_t inner = turn ? INNER_KEPT - 1 : INNER_KEPT;
    for (size_t i = 0; i < named_count; i++)
        is_shown[named[i]] =
            count <= SHORT_PATH || !i || i + inner >= named_count || i == turn || i + 1 == turn;
    for (size_t i = 1; i + 1 < count; i++)
        is_shown[i] |=
            is_shown[i - 1] && is_shown[i + 1] && label_has_name(paths_name(paths, nodes.all.items[i]));
}

char *path_words(const struct paths *paths, uint32_t node, uint32_t kept)
{
    struct path_nodes nodes = path_nodes_of(paths, node);
    size_t count = nodes.all.count;
    AUTO_FREE bool *is_shown = allocate_zeroed(count + 1, sizeof *is_shown);
    if (count)
        choose_shown(paths, nodes, kept, is_shown);
    char *text = string_copy(count ? "" : "code that is not traced");
    char last_module[MODULE_NAME_BYTES] = "";
    for (size_t i = 0; i < count; i++) {
        if (!is_shown[i])
            continue;
        AUTO_FREE char *before = text;
        AUTO_FREE char *label = label_shorten(paths_name(paths, nodes.all.items[i]));
        char module[MODULE_NAME_BYTES];
        size_t length = label_split(label, module).length;
        const char *separator = i && !is_shown[i - 1] ? " > ... > " : " > ";
        text = string_format("%s%s%.*s", before, i ? separator : "",
                             (int)(strcmp(module, last_module) == 0 ? length : strlen(label)), label);
        memcpy(last_module, module, sizeof module);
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
