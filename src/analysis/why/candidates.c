#include "analysis/why/candidates.h"

#include "analysis/why/why.h"

#include <string.h>

#define WAITING_SHARE 0.9

static int compare_candidates(const void *a, const void *b)
{
    const struct why_candidate *first = a;
    const struct why_candidate *second = b;
    if (first->tail.extra != second->tail.extra)
        return first->tail.extra > second->tail.extra ? -1 : 1;
    return strcmp(first->row->name, second->row->name);
}

void why_candidates_init(struct why_candidates *candidates, struct trace *trace, struct narrowing *narrowing,
                         progress_callback *progress)
{
    *candidates = (struct why_candidates){0};
    profile_init(&candidates->profile, trace, narrowing, PROFILE_FUNCTIONS, NULL, progress);
    for (size_t i = 0; i < candidates->profile.rows.count; i++) {
        const struct profile_row *row = &candidates->profile.rows.items[i];
        struct tail tail = tail_of(&row->durations, why_interruption(trace));
        bool only_waits = (double)row->off_cpu.sleeping >= WAITING_SHARE * (double)row->total &&
                          (double)row->off_cpu.sleeping - tail.extra > (tail.total - tail.extra) / 2;
        if (tail.count)
            ARRAY_PUSH(candidates->all, (struct why_candidate){row, tail, only_waits});
    }
    if (candidates->all.count)
        qsort(candidates->all.items, candidates->all.count, sizeof *candidates->all.items,
              compare_candidates);
}

void why_candidates_deinit(struct why_candidates *candidates)
{
    profile_deinit(&candidates->profile);
    free(candidates->all.items);
}
