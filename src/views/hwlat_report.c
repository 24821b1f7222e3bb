#include "views/hwlat_report.h"

#include <inttypes.h>

#define BAR_COLUMNS 30

const char *hwlat_cause_name(const struct hwlat_plan *plan, enum gap_cause cause)
{
    static const char *const names[GAP_CAUSES] = {"hardware", "interrupt", "preemption"};
    return cause == GAP_HARDWARE && !plan->has_interrupt_detector ? "unexplained" : names[cause];
}

static bool is_sampled(const struct hwlat_plan *plan, unsigned cpu)
{
    return cpu < BUFFER_MAX_CPUS && (plan->settings.cpus[cpu / 64] >> cpu % 64 & 1);
}

void hwlat_print_heading(const struct hwlat_plan *plan, FILE *out)
{
    const struct hwlat_settings *settings = &plan->settings;
    const char *separator = "CPU ";
    for (unsigned cpu = 0; cpu < BUFFER_MAX_CPUS; cpu++) {
        bool follows_previous = is_sampled(plan, cpu - 1);
        if (is_sampled(plan, cpu) && !(follows_previous && is_sampled(plan, cpu + 1))) {
            fprintf(out, "%s%u", follows_previous ? "-" : separator, cpu);
            separator = ",";
        }
    }
    fprintf(out, " (%s): %u us of each %u us, for gaps over %" PRIu64 " us\n",
            hwlat_mode_name(settings->mode), settings->width_us, settings->window_us,
            plan->thresh_ns / NS_PER_US);
    if (!plan->has_interrupt_detector)
        fputs("Note: " HWLAT_BLIND_REMARK "\n", out);
}

void hwlat_print_sample(uint32_t cpu, const struct hwlat_payload *sample, FILE *out)
{
    fprintf(out, "ts: %" PRId64 ".%09" PRId64 ", inner:%" PRIu64 ", outer:%" PRIu64 ", cpu:%u\n",
            sample->seconds, sample->nanoseconds, sample->inner_us, sample->outer_us, cpu);
    fflush(out);
}

static uint64_t in_bucket(const struct hwlat_summary *summary, size_t bucket)
{
    uint64_t gaps = 0;
    for (size_t cause = 0; cause < GAP_CAUSES; cause++)
        gaps += summary->causes[cause].buckets[bucket];
    return gaps;
}

/* Finds the first bucket with a gap, and the one just past the last. Returns the count of the fullest bucket.
 */
static uint64_t bucket_range(const struct hwlat_summary *summary, size_t *first, size_t *end)
{
    uint64_t most = 0;
    *first = *end = 0;
    for (size_t bucket = 0; bucket < HWLAT_BUCKETS; bucket++) {
        *first = most ? *first : bucket;
        most = max_u64(most, in_bucket(summary, bucket));
        *end = in_bucket(summary, bucket) ? bucket + 1 : *end;
    }
    return most;
}

static void print_histogram(const struct hwlat_summary *summary, FILE *out)
{
    size_t bucket;
    size_t end;
    uint64_t most = bucket_range(summary, &bucket, &end);
    if (!most)
        return;
    fprintf(out, "\n%19s", "histogram, us");
    for (int cause = 0; cause < GAP_CAUSES; cause++)
        fprintf(out, " %11s", hwlat_cause_name(summary->plan, cause));
    for (; fputc('\n', out), bucket < end; bucket++) {
        fprintf(out, "%8" PRIu64 " - %8" PRIu64, UINT64_C(1) << bucket, (UINT64_C(2) << bucket) - 1);
        for (int cause = 0; cause < GAP_CAUSES; cause++)
            fprintf(out, " %11" PRIu64, summary->causes[cause].buckets[bucket]);
        for (uint64_t column = 0; column * most < in_bucket(summary, bucket) * BAR_COLUMNS; column++)
            fputs(column ? "#" : "  #", out);
    }
}

void hwlat_print_summary(const struct hwlat_summary *summary, FILE *out)
{
    fprintf(out, "\n%-19s %11s %11s %11s\n", "cause", "gaps", "max us", "total us");
    for (int cause = 0; cause < GAP_CAUSES; cause++) {
        const struct cause_total *total = &summary->causes[cause];
        fprintf(out, "%-19s %11" PRIu64 " %11" PRIu64 " %11" PRIu64 "\n",
                hwlat_cause_name(summary->plan, cause), total->gaps, total->max_ns / NS_PER_US,
                total->ns / NS_PER_US);
    }
    print_histogram(summary, out);
    fprintf(out, "\nSampled: %.3f s in %" PRIu64 " windows, %.1f ns an iteration\n",
            (double)summary->sampled_ns / NS_PER_S, summary->windows, hwlat_ns_per_iteration(summary));
    fprintf(out, summary->knows_smis ? "SMIs: %" PRIu64 "\n" : "SMIs: not readable\n", summary->smis);
    fprintf(out, summary->knows_steal ? "Steal time: %" PRIu64 " us\n" : "Steal time: not readable\n",
            summary->steal_us);
    /* The rest is worded as hwlatdetect's is, for the scripts that read it. */
    uint64_t max_us = hwlat_max_latency_us(summary);
    fprintf(out, max_us ? "Max Latency: %" PRIu64 "us\n" : "Max Latency: Below threshold\n", max_us);
    fprintf(out, "Samples recorded: %" PRIu64 "\nSamples exceeding threshold: %" PRIu64 "\n",
            summary->samples, summary->causes[GAP_HARDWARE].gaps);
}

static void print_optional(FILE *out, const char *key, bool is_known, uint64_t value)
{
    fprintf(out, is_known ? "  \"%s\": %" PRIu64 ",\n" : "  \"%s\": null,\n", key, value);
}

void hwlat_print_json(const struct hwlat_summary *summary, FILE *out)
{
    const struct hwlat_plan *plan = summary->plan;
    fprintf(out,
            "{\n  \"duration_s\": %.3f,\n  \"threshold_us\": %" PRIu64
            ",\n  \"width_us\": %u,\n  \"window_us\": %u,\n"
            "  \"mode\": \"%s\",\n  \"tells_interrupts\": %s,\n  \"windows\": %" PRIu64
            ",\n  \"samples\": %" PRIu64 ",\n"
            "  \"sampled_s\": %.3f,\n  \"ns_per_turn\": %.2f,\n  \"max_latency_us\": %" PRIu64 ",\n",
            (double)summary->elapsed_ns / NS_PER_S, plan->thresh_ns / NS_PER_US, plan->settings.width_us,
            plan->settings.window_us, hwlat_mode_name(plan->settings.mode),
            plan->has_interrupt_detector ? "true" : "false", summary->windows, summary->samples,
            (double)summary->sampled_ns / NS_PER_S, hwlat_ns_per_iteration(summary),
            hwlat_max_latency_us(summary));
    print_optional(out, "hardlimit_us", plan->has_hardlimit, plan->hardlimit_us);
    print_optional(out, "smis", summary->knows_smis, summary->smis);
    print_optional(out, "steal_us", summary->knows_steal, summary->steal_us);
    fprintf(out, "  \"passed\": %s,\n  \"cpus\": [", hwlat_summary_fails(summary) ? "false" : "true");
    for (unsigned cpu = 0, printed = 0; cpu < BUFFER_MAX_CPUS; cpu++)
        if (is_sampled(plan, cpu))
            fprintf(out, "%s\n    {\"cpu\": %u, \"max_latency_us\": %" PRIu64 "}", printed++ ? "," : "", cpu,
                    summary->cpu_max_ns[cpu] / NS_PER_US);
    fputs("\n  ],\n  \"causes\": {", out);
    for (int cause = 0; cause < GAP_CAUSES; cause++) {
        const struct cause_total *total = &summary->causes[cause];
        fprintf(out,
                "%s\n    \"%s\": {\"gaps\": %" PRIu64 ", \"max_us\": %" PRIu64 ", \"total_us\": %" PRIu64 "}",
                cause ? "," : "", hwlat_cause_name(summary->plan, cause), total->gaps,
                total->max_ns / NS_PER_US, total->ns / NS_PER_US);
    }
    fputs("\n  },\n  \"histogram\": [", out);
    size_t first;
    size_t end;
    bucket_range(summary, &first, &end);
    for (size_t bucket = first; bucket < end; bucket++) {
        fprintf(out, "%s\n    {\"from_us\": %" PRIu64, bucket > first ? "," : "", UINT64_C(1) << bucket);
        for (int cause = 0; cause < GAP_CAUSES; cause++)
            fprintf(out, ", \"%s\": %" PRIu64, hwlat_cause_name(summary->plan, cause),
                    summary->causes[cause].buckets[bucket]);
        fputc('}', out);
    }
    fputs("\n  ]\n}\n", out);
}
