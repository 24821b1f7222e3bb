/* What an answer lacks, and what to record or ask next. */
#include "analysis/why/tail.h"
#include "read/short_labels.h"
#include "views/why/words.h"

#include <math.h>

/* Fewer slow calls than this may have little in common with the next ones. */
#define FEW_SLOW_CALLS 5
#define NOTABLE_SHARE 0.1
/* Beside a cause, less noise than this only counts as "elsewhere". */
#define NOTABLE_NOISE_SHARE 0.33

#define NOTE(notes, ...) ARRAY_PUSH((notes)->all, string_format(__VA_ARGS__))

/* It is rounded down, so that the flag takes in the calls that last just so long. */
static struct figure_text flag_time(uint64_t ns)
{
    uint64_t unit = 1;
    while (ns / unit >= 100)
        unit *= 10;
    struct figure_text words = time_words((double)(ns - ns % unit));
    char *space = strchr(words.text, ' ');
    memmove(space, space + 1, strlen(space));
    return words;
}

static void note_verdict(struct why_notes *notes, const struct why *why)
{
    bool is_against = why->request.against.trace;
    uint64_t calls = why->subjects.durations.count;
    if (why->verdict == WHY_TOO_FEW_CALLS && is_against)
        NOTE(notes, "The %s trace has no whole call of it.", calls ? "old" : "new");
    else if (why->verdict != WHY_COMPARED && why->subjects.untimed > calls &&
             (why->duration_reasons & REASON_UNTIMED))
        NOTE(notes, "Most of its calls are untimed, and the slow ones may be among those. Record with --args "
                    "and its name, which keeps it timed.");
    else if (why->verdict == WHY_TOO_FEW_CALLS && !calls)
        NOTE(notes, "The trace has no whole call of it. Record while the program has work to do.");
    else if (why->verdict == WHY_TOO_FEW_CALLS)
        NOTE(notes, "That is too few calls to tell slow from typical. Record for longer, or compare with a "
                    "good run: --against OLD.");
    else if (why->verdict == WHY_NO_TAIL && is_against)
        NOTE(notes, "The calls are no slower than the old ones, beyond their own variation.");
    else if (why->verdict == WHY_NO_TAIL && why->request.slower_ns)
        NOTE(notes, "No call took %s or more.", time_words((double)why->request.slower_ns).text);
    else if (why->verdict == WHY_NO_TAIL)
        NOTE(notes,
             "No calls stand clear of the rest, so there is no real tail. To compare the slowest 1%% all the "
             "same, give --slower %s. 'ftrail profile --tree' shows where all calls spend their time.",
             flag_time(why->high_ns).text);
    else if (why->verdict == WHY_NO_TYPICAL && (why->duration_reasons & REASON_THRESHOLD))
        NOTE(notes, "--thresh has left out the typical calls, so there is nothing to compare with. Record "
                    "with --budget instead.");
    else if (why->verdict == WHY_NO_TYPICAL && why->request.slower_ns)
        NOTE(notes, "The trace has no whole quicker call to compare with. Give --slower a longer time, or "
                    "record more: a larger -b keeps more in a snapshot.");
    else if (why->verdict == WHY_NO_TYPICAL)
        NOTE(notes, "Records are missing from all the calls to compare with. Record with a larger -b, or "
                    "with --lossless.");
    else if (why->verdict == WHY_NOT_WHOLE)
        NOTE(notes, "Records are missing from every slow call. Record with a larger -b, or with --lossless.");
}

static void note_chance(struct why_notes *notes, const struct why *why)
{
    const double *shares = why->causes.chance_shares;
    double all = 0;
    enum cause_kind most = CAUSE_SLOWER;
    for (enum cause_kind kind = 0; kind < CAUSE_KINDS; kind++) {
        all += shares[kind];
        most = shares[kind] > shares[most] ? kind : most;
    }
    static const char *const names[CAUSE_KINDS] = {
        [CAUSE_RARE_PATH] = "common branches", [CAUSE_MORE_CALLS] = "loops that vary anyway",
        [CAUSE_SLOWER] = "interrupts",         [CAUSE_FAULTS] = "page faults",
        [CAUSE_PREEMPTED] = "preemptions",     [CAUSE_QUEUE] = "time in a queue"};
    if (shares[CAUSE_OVERSLEPT] >= NOTABLE_SHARE) {
        NOTE(notes,
             "%.0f%% of the extra time went to sleeps that ended late. The trace does not show whether the "
             "CPUs were busy or the machine stood still; 'ftrail hwlat' measures the latter.",
             100 * shares[CAUSE_OVERSLEPT]);
        return;
    }
    if (all >= (why->causes.all.count ? NOTABLE_NOISE_SHARE : NOTABLE_SHARE))
        NOTE(notes,
             "%.0f%% of the extra time is too rare or too scattered to tell from any machine's noise, such "
             "as %s. Record for longer, or give --slower %s to see it all the same.",
             100 * all, names[most] ? names[most] : "late wakeups", flag_time(why->threshold_ns).text);
    else if (!why->causes.all.count)
        NOTE(notes, "The extra time is spread thinly over many paths, so no cause stands out.");
}

static void note_untraced(struct why_notes *notes, const struct why *why)
{
    const struct cause *running = NULL;
    const struct cause *sleep = NULL;
    for (size_t i = why->causes.all.count; i--;) {
        const struct cause *cause = &why->causes.all.items[i];
        running = cause->kind == CAUSE_SLOWER && cause->share >= NOTABLE_SHARE ? cause : running;
        sleep = cause->kind == CAUSE_SLEEP && !cause->call && cause->share >= NOTABLE_SHARE ? cause : sleep;
    }
    if (!why->tells_running && !why->is_span)
        NOTE(notes, "This trace does not tell running from being off the CPU. 'ftrail why FUNCTION -- CMD' "
                    "records what it takes.");
    else if (!why->tells_running)
        NOTE(notes, "This trace does not tell running from being off the CPU. Record with -p function_graph "
                    "-e sched,wait.");
    if (sleep && !why->has_waits)
        NOTE(notes, "It does not show what the thread slept for, or who woke it. Record with -e wait too.");
    if (!running)
        return;
    AUTO_FREE char *name = label_shorten(paths_name(&why->paths, running->node));
    if (why->share_reasons & REASON_BACKLOG)
        NOTE(notes,
             "The time of %s includes that of any short callees that lost their records while the recorder "
             "was behind. To "
             "see those, record with a larger -b, or with --lossless.",
             name);
    else if (why->share_reasons & REASON_BUDGET)
        NOTE(notes,
             "The time of %s includes that of any short callees that lost their records to the budget. To "
             "see those, record with a larger --budget.",
             name);
    else
        NOTE(notes,
             "The time of %s includes what it calls that is not traced. To look inside, record with "
             "--libcalls, or trace its libraries with -l ':mod:*'.",
             name);
}

static void note_comparison(struct why_notes *notes, const struct why *why)
{
    if (why->request.against.trace) {
        NOTE(notes, "One run on each side cannot show how much runs differ anyway; 'ftrail profile --diff "
                    "OLD... --vs NEW...' can.");
    } else if (why->slow_calls < FEW_SLOW_CALLS && why->causes.all.count) {
        NOTE(notes, "With so few slow calls, the next may have another cause. Record for longer to be sure.");
    }
    if (why->broken_calls)
        NOTE(notes, "%s of the slow calls are left out, since records are missing from them.",
             count_words((double)why->broken_calls).text);
    double preempted = 0;
    for (size_t i = 0; i < why->causes.all.count; i++)
        preempted += why->causes.all.items[i].preempted_share;
    if (preempted >= NOTABLE_SHARE)
        NOTE(notes, "The machine was busy: for %.0f%% of the extra time, that work was waiting for a CPU.",
             100 * preempted);
    note_chance(notes, why);
    note_untraced(notes, why);
}

struct why_notes why_notes_of(const struct why *why)
{
    struct why_notes notes = {0};
    note_verdict(&notes, why);
    if (why->verdict == WHY_COMPARED)
        note_comparison(&notes, why);
    if (why->subjects.untimed > why->subjects.durations.count / 100 + 1)
        NOTE(&notes, "%s more calls were not timed exactly, and are left out.",
             count_words((double)why->subjects.untimed).text);
    if (why->subjects.reasons & REASONS_OF_STEPS)
        NOTE(&notes, "Some of its calls lost their records to the budget. Naming it in --args keeps them.");
    return notes;
}

void why_notes_deinit(struct why_notes *notes)
{
    for (size_t i = 0; i < notes->all.count; i++)
        free(notes->all.items[i]);
    free(notes->all.items);
}
