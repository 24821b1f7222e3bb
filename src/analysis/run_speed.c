#include "analysis/run_speed.h"

#include "analysis/significance.h"

/* A shorter time is mostly the clock's steps and cold caches. */
#define LEAST_NS 5000
/* With fewer, a change to a few functions would move the median. */
#define LEAST_SUBJECTS 10
#define MOST_RATIO 1000

/* Returns whether the samples from `first` on are one subject's in every run, and all long enough. */
static bool take_self_times(const struct profile_runs *runs, size_t first, int64_t *times)
{
    const struct run_sample *samples = &runs->samples.items[first];
    for (size_t run = 0; run < runs->runs.count; run++) {
        if (samples[run].subject != samples[0].subject || samples[run].values[FIGURE_SELF] < LEAST_NS)
            return false;
        times[run] = samples[run].values[FIGURE_SELF];
    }
    return true;
}

bool runs_find_slowness(const struct profile_runs *runs, int64_t *slowness)
{
    size_t run_count = runs->runs.count;
    size_t room = runs->samples.count / run_count;
    AUTO_FREE int64_t *times = allocate_zeroed(run_count, sizeof *times);
    AUTO_FREE int64_t *ratios = allocate_zeroed(run_count * room, sizeof *ratios);
    size_t count = 0;
    for (size_t first = 0; first + run_count <= runs->samples.count; first++) {
        if (!take_self_times(runs, first, times))
            continue;
        uint64_t usual = (uint64_t)median_of(times, run_count);
        for (size_t run = 0; run < run_count; run++) {
            uint64_t time = (uint64_t)times[run];
            ratios[run * room + count] = (int64_t)max_u64(
                time / MOST_RATIO < usual ? share_of(time, usual) : share_of(MOST_RATIO, 1), 1);
        }
        count++;
    }
    for (size_t run = 0; run < run_count && count >= LEAST_SUBJECTS; run++)
        slowness[run] = median_of(&ratios[run * room], count);
    return count >= LEAST_SUBJECTS;
}
