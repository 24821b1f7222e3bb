/* The answer of "ftrail why", for people. */
#include "base/text.h"
#include "read/matching.h"
#include "read/short_labels.h"
#include "views/why/words.h"

#include <math.h>

#define LINE_COLUMNS 110
#define LEAST_SHOWN_SHARE 0.1
#define MOST_SNAPSHOT_CAUSES 3

static void print_headline(const struct why *why, struct output *output)
{
    uint64_t calls = why->subjects.durations.count;
    const char *sign = quality_sign(mark_estimated(why->duration_reasons & REASON_OVERHEAD).quality);
    AUTO_FREE char *name = label_shorten(why->name);
    output_format(output, "%s%s%s: %s%s %s%s.", colour_if(output, COLOUR_BOLD), name,
                  colour_if(output, COLOUR_OFF),
                  quality_sign(mark_of(FIGURE_CALLS, why->duration_reasons & ~REASON_OVERHEAD).quality),
                  count_words((double)calls).text, why->is_span ? "span" : "call", calls == 1 ? "" : "s");
    if (calls == 1 && !why->request.against.trace && why->verdict != WHY_NO_TYPICAL) {
        output_format(
            output, " It took %s%s.\n", sign,
            time_words((double)timeline_duration(&why->trace->timeline, why_worst(why)->duration)).text);
        return;
    }
    if (why->verdict == WHY_NO_TYPICAL && !why->old_calls) {
        output_format(output, " %s of them took %s or more.\n", count_words((double)why->slow_calls).text,
                      time_words((double)why->threshold_ns).text);
        return;
    }
    if (calls && why->old_calls)
        output_format(output, " They take %s%s on average; the %s old one%s took %s%s.", sign,
                      time_words((double)why->slow_ns).text, count_words((double)why->old_calls).text,
                      why->old_calls == 1 ? "" : "s", sign, time_words((double)why->typical_ns).text);
    else if (calls && !why->request.against.trace)
        output_format(output, " A typical one takes %s%s; the ", sign,
                      time_words((double)why->typical_ns).text);
    if (why->slow_calls > 1)
        output_format(output, "%s slow ones %s%s.", count_words((double)why->slow_calls).text, sign,
                      time_words((double)why->slow_ns).text);
    else if (calls && !why->request.against.trace)
        output_format(
            output, "%s %s%s.", why->slow_calls ? "one slow one" : "worst", sign,
            time_words((double)timeline_duration(&why->trace->timeline, why_worst(why)->duration)).text);
    output_format(output, "%s\n", why->causes.all.count ? " Of the extra time:\n" : "");
}

static char *detail_of(const struct why *why, const struct cause *cause)
{
    bool has_more = cause->slow_count >= 2 * fmax(cause->typical_count, 1);
    uint32_t first_named = 0;
    size_t named = 0;
    for (uint32_t node = cause->node; cause->turns_off_at && node >= cause->turns_off_at;
         node = paths_parent(&why->paths, node))
        if (label_has_name(paths_name(&why->paths, node))) {
            first_named = node;
            named++;
        }
    if (named > 1) {
        AUTO_FREE char *name = label_shorten(paths_name(&why->paths, first_named));
        struct span bare = label_split(name, (char[MODULE_NAME_BYTES]){0});
        return string_format("rare from %.*s on", (int)bare.length, bare.start);
    }
    if (cause->slow_ns <= 0 || cause->kind == CAUSE_RARE_PATH || cause->kind == CAUSE_PREEMPTED)
        return NULL;
    if (cause->kind == CAUSE_SLOWER ||
        (cause->kind != CAUSE_MORE_CALLS && !has_more && cause->typical_count >= 0.5))
        return string_format("%s, against %s", time_words(cause->slow_ns).text,
                             time_words(cause->typical_ns).text);
    if (cause->kind == CAUSE_MORE_CALLS || has_more)
        return string_format("%s each, against %s", count_words(cause->slow_count).text,
                             count_words(cause->typical_count).text);
    return NULL;
}

static const char *relation_of(enum time_use use)
{
    static const char *const words[USE_COUNT] = {[USE_LOCK] = "held by",
                                                 [USE_WAIT] = "woken by",
                                                 [USE_PREEMPTED] = "by",
                                                 [USE_SUSPENDED] = "for",
                                                 [USE_QUEUE] = "for"};
    return words[use] ? words[use] : "by";
}

static char *doing_of(const struct culprit *culprit)
{
    static const char *const words[USE_COUNT] = {[USE_RUNNING] = "",
                                                 [USE_FAULTS] = "with page faults",
                                                 [USE_PREEMPTED] = "preempted",
                                                 [USE_OVERSLEPT] = "asleep",
                                                 [USE_SLEEP] = "asleep",
                                                 [USE_LOCK] = "waiting for a lock",
                                                 [USE_WAIT] = "waiting",
                                                 [USE_SUSPENDED] = "",
                                                 [USE_QUEUE] = ""};
    if (culprit->use == USE_SLEEP && culprit->call && !strstr(culprit->call, "sleep"))
        return string_format("    blocked on %s", culprit->call);
    return string_format("%s%s", *words[culprit->use] ? "    " : "", words[culprit->use]);
}

static void print_culprits(const struct why *why, const struct cause *cause, struct output *output)
{
    enum time_use use = use_of_cause(cause->kind);
    for (size_t i = 0; i < cause->culprit_count; i++) {
        const struct culprit *culprit = &cause->culprits[i];
        AUTO_FREE char *path = path_words(&why->paths, culprit->node, 0);
        AUTO_FREE char *doing = doing_of(culprit);
        output_format(output, "%*s%s %s-%u%s%s in  %s%s\n", 9 + 2 * (int)i, "", relation_of(use),
                      culprit->task.name, culprit->task.tid, culprit->has_peers ? " or a peer" : "",
                      use == USE_QUEUE || use == USE_SUSPENDED ? ", which was" : "", path, doing);
        use = culprit->use;
    }
}

/* Rounding goes by the running sum, so that the percentages add up as the shares do. */
static void print_causes(const struct why *why, struct output *output)
{
    if (!why->causes.all.count)
        return;
    const struct cause *const first = why->causes.all.items;
    const struct cause *const end = first + why->causes.all.count;
    int width = 0;
    size_t groups = 0;
    for (const struct cause *cause = first; cause < end; cause++) {
        AUTO_FREE char *words = cause_words(why, cause);
        width = (int)max_u64((uint64_t)width, strlen(words));
        groups += cause->calls > 0;
    }
    double sum = 0;
    for (const struct cause *cause = first; cause < end; cause++) {
        AUTO_FREE char *words = cause_words(why, cause);
        AUTO_FREE char *path = path_words(&why->paths, cause->node, cause->unusual_from);
        AUTO_FREE char *detail = detail_of(why, cause);
        AUTO_FREE char *percent = string_format("%s%.0f%%", quality_sign(share_mark(why, cause).quality),
                                                round(100 * (sum + cause->share)) - round(100 * sum));
        sum += cause->share;
        output_format(output, "%5s  %-*s  %s%s%s%s", percent, width, words, path,
                      cause->has_other_paths ? ", and by other paths" : "", detail ? "    " : "",
                      detail ? detail : "");
        if (cause->calls > 0 && (groups > 1 || cause->calls < 0.9 * (double)why->slow_calls))
            output_format(output, "    (%s of the slow calls)", count_words(round(cause->calls)).text);
        output_format(output, "\n");
        print_culprits(why, cause, output);
    }
    if (round(100 * sum) < 100)
        output_format(output, "%4.0f%%  elsewhere\n", 100 - round(100 * sum));
}

static void print_predictor(const struct why *why, struct output *output)
{
    const struct predictors *predictors = &why->predictors;
    if (!predictors->all.count)
        return;
    const struct predictor *best = predictors->all.items;
    if (predictors->slow == why->slow_calls)
        output_format(output, "%s of the slow calls had ", count_words((double)best->slow).text);
    else
        output_format(output, "%s of a sample of %s slow calls had ", count_words((double)best->slow).text,
                      count_words((double)predictors->slow).text);
    output_format(output,
                  why->subjects.halvings ? "%s, and %s of a sample of %s others.\n"
                                         : "%s, and %s of the other %s.\n",
                  best->condition, count_words((double)best->others).text,
                  count_words((double)predictors->others).text);
}

static void print_wrapped(const char *sentence, struct output *output)
{
    while (*sentence) {
        size_t length = strlen(sentence);
        const char *space = length > LINE_COLUMNS ? memrchr(sentence, ' ', LINE_COLUMNS) : NULL;
        length = space ? (size_t)(space - sentence) : length;
        output_format(output, "%.*s\n", (int)length, sentence);
        sentence += length + (space != NULL);
    }
}

/* NULL if the snapshot's call has no cause of that rank that is worth a line. */
static char *snapshot_cause(const struct why *why, const struct why_snapshot *snapshot, size_t rank)
{
    if (!snapshot->causes || rank >= min_u64(snapshot->causes->all.count, MOST_SNAPSHOT_CAUSES))
        return NULL;
    const struct cause *cause = &snapshot->causes->all.items[rank];
    AUTO_FREE char *words = cause_words(why, cause);
    AUTO_FREE char *path = path_words(&why->paths, cause->node, cause->unusual_from);
    return rank && cause->share < LEAST_SHOWN_SHARE
               ? NULL
               : string_format("%.0f%% %s %s", 100 * cause->share, words, path);
}

static const char *lack_of(const struct why *why, const struct why_snapshot *snapshot)
{
    if (snapshot->main_path)
        return snapshot->main_path;
    if (why->verdict == WHY_NO_TYPICAL)
        return "there is no typical call to compare it with";
    return "the trace does not have all of it";
}

char *why_snapshot_summary(const struct why *why, const struct why_snapshot *snapshot)
{
    AUTO_FREE char *part = snapshot_cause(why, snapshot, 0);
    return string_copy(part ? part : lack_of(why, snapshot));
}

static void print_snapshots(const struct why_view *view, struct output *output)
{
    for (size_t number = 0; number < view->snapshot_count; number++) {
        const struct why_snapshot *snapshot = &view->snapshots[number];
        AUTO_FREE char *name = label_shorten(snapshot->subject);
        AUTO_FREE char *path = text_escape(snapshot->path);
        output_format(output, "%s: %s took %s in thread %u\n", path, name,
                      time_words((double)snapshot->ns).text, snapshot->tid);
        size_t shown = 0;
        for (char *part; (part = snapshot_cause(view->why, snapshot, shown)); shown++) {
            output_format(output, "  %s\n", part);
            free(part);
        }
        if (!shown)
            output_format(output, "  %s\n", lack_of(view->why, snapshot));
    }
    if (view->snapshot_count)
        output_format(output, "\n%s", view->snapshot_count > 1 ? "All of them together:\n" : "");
}

void why_print_text(const struct why_view *view, struct output *output)
{
    const struct why *why = view->why;
    print_snapshots(view, output);
    print_headline(why, output);
    print_causes(why, output);
    output_format(output, "\n");
    print_predictor(why, output);
    struct why_notes notes = why_notes_of(why);
    for (size_t i = 0; i < notes.all.count; i++)
        print_wrapped(notes.all.items[i], output);
    why_notes_deinit(&notes);
    unsigned reasons = why->duration_reasons & REASON_OVERHEAD;
    for (size_t i = 0; i < why->causes.all.count; i++)
        reasons |= share_mark(why, &why->causes.all.items[i]).reasons;
    if (reasons)
        output_format(output, "~ %s\n", mark_text(mark_estimated(reasons)).text);
    AUTO_FREE char *command = command_for_worst(view);
    if (command)
        output_format(output, "The worst: %s\n", command);
}
