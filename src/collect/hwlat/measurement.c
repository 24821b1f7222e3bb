#include "collect/hwlat/measurement.h"

#include <signal.h>

#define PROGRESS_NS (500 * NS_PER_MS)

struct hwlat_measurement {
    struct hwlat_summary *summary;
    const struct hwlat_observer *observer;
};

void hwlat_plan_complete(struct hwlat_plan *plan)
{
    if (plan->has_hardlimit)
        plan->thresh_ns = min_u64(plan->thresh_ns, plan->hardlimit_us * NS_PER_US);
    plan->has_interrupt_detector = hwlat_has_interrupt_detector(&plan->settings);
}

static void take_gap(void *context, const struct hwlat_sampler *sampler, const struct gap *gap)
{
    const struct hwlat_measurement *measurement = context;
    struct hwlat_summary *summary = measurement->summary;
    struct cause_total *total = &summary->causes[gap->cause];
    /* These two stores pair with the loads in report_progress(), which runs on another thread and takes no
     * lock. */
    STORE(total->gaps, total->gaps + 1);
    STORE(total->max_ns, max_u64(total->max_ns, gap->ns));
    total->ns += gap->ns;
    total->buckets[min_u64(63 - __builtin_clzll(gap->ns / NS_PER_US | 1), HWLAT_BUCKETS - 1)]++;
    if (gap->cause == GAP_HARDWARE && sampler->cpu < BUFFER_MAX_CPUS)
        summary->cpu_max_ns[sampler->cpu] = max_u64(summary->cpu_max_ns[sampler->cpu], gap->ns);
    measurement->observer->on_gap(measurement->observer->context, sampler->cpu, gap);
}

static void take_window(void *context, const struct hwlat_sampler *sampler, struct hwlat_window *window)
{
    const struct hwlat_measurement *measurement = context;
    struct hwlat_summary *summary = measurement->summary;
    summary->windows++;
    summary->sampled_ns += window->ns;
    summary->iterations += window->iterations;
    summary->knows_smis |= window->knows_smis;
    summary->knows_steal |= window->knows_steal;
    summary->smis += window->record.smi_count;
    summary->steal_us += window->record.steal_us;
    if (window->record.count) {
        summary->samples++;
        measurement->observer->on_sample(measurement->observer->context, sampler->cpu, &window->record);
    }
}

static void report_progress(const struct hwlat_measurement *measurement, uint64_t elapsed_ns)
{
    const struct cause_total *totals = measurement->summary->causes;
    struct hwlat_progress progress = {.elapsed_ns = elapsed_ns,
                                      .max_hardware_ns = LOAD(totals[GAP_HARDWARE].max_ns)};
    for (enum gap_cause cause = 0; cause < GAP_CAUSES; cause++)
        progress.gaps[cause] = LOAD(totals[cause].gaps);
    measurement->observer->on_progress(measurement->observer->context, &progress);
}

int hwlat_measure(const struct hwlat_plan *plan, const struct hwlat_observer *observer,
                  struct hwlat_summary *summary, struct error *error)
{
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    sigaddset(&endings, SIGHUP);
    sigprocmask(SIG_BLOCK, &endings, NULL);

    *summary = (struct hwlat_summary){.plan = plan};
    struct hwlat_measurement measurement = {summary, observer};
    struct hwlat_request request = {.settings = plan->settings,
                                    .thresh_ns = plan->thresh_ns,
                                    .has_interrupt_detector = plan->has_interrupt_detector,
                                    .take_gap = take_gap,
                                    .take_window = take_window,
                                    .context = &measurement};
    struct hwlat *hwlat;
    int result = hwlat_start(&request, &hwlat, error);
    if (result < 0)
        return result;
    uint64_t start = clock_ns(CLOCK_MONOTONIC);
    for (uint64_t elapsed; (elapsed = clock_ns(CLOCK_MONOTONIC) - start) < plan->duration_ns;) {
        report_progress(&measurement, elapsed);
        struct timespec pause = timespec_of(min_u64(PROGRESS_NS, plan->duration_ns - elapsed));
        if (sigtimedwait(&endings, NULL, &pause) > 0)
            break;
    }
    hwlat_stop(hwlat);
    summary->elapsed_ns = clock_ns(CLOCK_MONOTONIC) - start;
    return 0;
}

double hwlat_ns_per_iteration(const struct hwlat_summary *summary)
{
    uint64_t ns = summary->sampled_ns;
    for (int cause = 0; cause < GAP_CAUSES; cause++)
        ns = excess_over(ns, summary->causes[cause].ns);
    return summary->iterations ? (double)ns / (double)summary->iterations : 0;
}
