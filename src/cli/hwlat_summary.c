#include "cli/hwlat_summary.h"

#include <inttypes.h>

#define BAR_COLUMNS 30

void hwlat_summary_add_gap(struct hwlat_summary *summary, uint32_t cpu, const struct gap *gap)
{
    struct cause_total *total = &summary->causes[gap->cause];
    /* The progress line reads these two from another thread. */
    STORE(total->gaps, total->gaps + 1);
    STORE(total->longest_ns, max_u64(total->longest_ns, gap->ns));
    total->ns += gap->ns;
    total->buckets[min_u64(63 - __builtin_clzll(gap->ns / NS_PER_US | 1), HWLAT_BUCKETS - 1)]++;
    if (gap->cause == GAP_HARDWARE && cpu < BUFFER_MAX_CPUS)
        summary->longest_ns[cpu] = max_u64(summary->longest_ns[cpu], gap->ns);
}

void hwlat_summary_add_window(struct hwlat_summary *summary, const struct hwlat_window *window)
{
    summary->windows++;
    summary->samples += window->record.count > 0;
    summary->sampled_ns += window->ns;
    summary->turns += window->turns;
    summary->knows_smis |= window->knows_smis;
    summary->knows_steal |= window->knows_steal;
    summary->smis += window->record.smi_count;
    summary->steal_us += window->record.steal_us;
}

const char *hwlat_cause_name(const struct hwlat_summary *summary, enum gap_cause cause)
{
    static const char *const names[GAP_CAUSES] = {"hardware", "interrupt", "preemption"};
    return cause == GAP_HARDWARE && !summary->request->has_interrupt_detector ? "unexplained" : names[cause];
}

static bool is_sampled(const struct hwlat_summary *summary, unsigned cpu)
{
    return cpu < BUFFER_MAX_CPUS && (summary->request->settings.cpus[cpu / 64] >> cpu % 64 & 1);
}

void hwlat_print_heading(const struct hwlat_summary *summary, FILE *out)
{
    const struct hwlat_settings *settings = &summary->request->settings;
    const char *separator = "CPU ";
    for (unsigned cpu = 0; cpu < BUFFER_MAX_CPUS; cpu++) {
        bool goes_on = is_sampled(summary, cpu - 1);
        if (is_sampled(summary, cpu) && !(goes_on && is_sampled(summary, cpu + 1))) {
            fprintf(out, "%s%u", goes_on ? "-" : separator, cpu);
            separator = ",";
        }
    }
    fprintf(out, " (%s): %u us of each %u us, for gaps over %" PRIu64 " us\n",
            hwlat_mode_name(settings->mode), settings->width_us, settings->window_us,
            summary->request->thresh_ns / NS_PER_US);
    if (!summary->request->has_interrupt_detector)
        fputs("Note: " HWLAT_BLIND_REMARK "\n", out);
}

static uint64_t in_bucket(const struct hwlat_summary *summary, size_t bucket)
{
    uint64_t gaps = 0;
    for (size_t cause = 0; cause < GAP_CAUSES; cause++)
        gaps += summary->causes[cause].buckets[bucket];
    return gaps;
}

/* From the first bucket with a gap, to just past the last. Returns the most that one holds. */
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
        fprintf(out, " %11s", hwlat_cause_name(summary, cause));
    for (; fputc('\n', out), bucket < end; bucket++) {
        fprintf(out, "%8" PRIu64 " - %8" PRIu64, UINT64_C(1) << bucket, (UINT64_C(2) << bucket) - 1);
        for (int cause = 0; cause < GAP_CAUSES; cause++)
            fprintf(out, " %11" PRIu64, summary->causes[cause].buckets[bucket]);
        for (uint64_t column = 0; column * most < in_bucket(summary, bucket) * BAR_COLUMNS; column++)
            fputs(column ? "#" : "  #", out);
    }
}

static double ns_a_turn(const struct hwlat_summary *summary)
{
    uint64_t ns = summary->sampled_ns;
    for (int cause = 0; cause < GAP_CAUSES; cause++)
        ns = excess_over(ns, summary->causes[cause].ns);
    return summary->turns ? (double)ns / (double)summary->turns : 0;
}

void hwlat_print_summary(const struct hwlat_summary *summary, FILE *out)
{
    fprintf(out, "\n%-19s %11s %11s %11s\n", "cause", "gaps", "max us", "total us");
    for (int cause = 0; cause < GAP_CAUSES; cause++) {
        const struct cause_total *total = &summary->causes[cause];
        fprintf(out, "%-19s %11" PRIu64 " %11" PRIu64 " %11" PRIu64 "\n", hwlat_cause_name(summary, cause),
                total->gaps, total->longest_ns / NS_PER_US, total->ns / NS_PER_US);
    }
    print_histogram(summary, out);
    fprintf(out, "\nSampled: %.3f s in %" PRIu64 " windows, %.1f ns a turn\n",
            (double)summary->sampled_ns / NS_PER_S, summary->windows, ns_a_turn(summary));
    fprintf(out, summary->knows_smis ? "SMIs: %" PRIu64 "\n" : "SMIs: not readable\n", summary->smis);
    fprintf(out, summary->knows_steal ? "Steal time: %" PRIu64 " us\n" : "Steal time: not readable\n",
            summary->steal_us);
    /* The rest is worded as hwlatdetect's is, for the scripts that read it. */
    uint64_t longest = summary->causes[GAP_HARDWARE].longest_ns / NS_PER_US;
    fprintf(out, longest ? "Max Latency: %" PRIu64 "us\n" : "Max Latency: Below threshold\n", longest);
    fprintf(out, "Samples recorded: %" PRIu64 "\nSamples exceeding threshold: %" PRIu64 "\n",
            summary->samples, summary->causes[GAP_HARDWARE].gaps);
}

static void print_optional(FILE *out, const char *key, bool is_known, uint64_t value)
{
    fprintf(out, is_known ? "  \"%s\": %" PRIu64 ",\n" : "  \"%s\": null,\n", key, value);
}

void hwlat_print_json(const struct hwlat_summary *summary, FILE *out)
{
    const struct hwlat_request *request = summary->request;
    fprintf(out,
            "{\n  \"duration_s\": %.3f,\n  \"threshold_us\": %" PRIu64
            ",\n  \"width_us\": %u,\n  \"window_us\": %u,\n"
            "  \"mode\": \"%s\",\n  \"tells_interrupts\": %s,\n  \"windows\": %" PRIu64
            ",\n  \"samples\": %" PRIu64 ",\n"
            "  \"sampled_s\": %.3f,\n  \"ns_per_turn\": %.2f,\n  \"max_latency_us\": %" PRIu64 ",\n",
            (double)summary->elapsed_ns / NS_PER_S, request->thresh_ns / NS_PER_US,
            request->settings.width_us, request->settings.window_us, hwlat_mode_name(request->settings.mode),
            request->has_interrupt_detector ? "true" : "false", summary->windows, summary->samples,
            (double)summary->sampled_ns / NS_PER_S, ns_a_turn(summary),
            summary->causes[GAP_HARDWARE].longest_ns / NS_PER_US);
    print_optional(out, "hardlimit_us", summary->hardlimit_us,
                   summary->hardlimit_us ? *summary->hardlimit_us : 0);
    print_optional(out, "smis", summary->knows_smis, summary->smis);
    print_optional(out, "steal_us", summary->knows_steal, summary->steal_us);
    fprintf(out, "  \"passed\": %s,\n  \"cpus\": [", hwlat_summary_fails(summary) ? "false" : "true");
    for (unsigned cpu = 0, printed = 0; cpu < BUFFER_MAX_CPUS; cpu++)
        if (is_sampled(summary, cpu))
            fprintf(out, "%s\n    {\"cpu\": %u, \"max_latency_us\": %" PRIu64 "}", printed++ ? "," : "", cpu,
                    summary->longest_ns[cpu] / NS_PER_US);
    fputs("\n  ],\n  \"causes\": {", out);
    for (int cause = 0; cause < GAP_CAUSES; cause++) {
        const struct cause_total *total = &summary->causes[cause];
        fprintf(out,
                "%s\n    \"%s\": {\"gaps\": %" PRIu64 ", \"max_us\": %" PRIu64 ", \"total_us\": %" PRIu64 "}",
                cause ? "," : "", hwlat_cause_name(summary, cause), total->gaps,
                total->longest_ns / NS_PER_US, total->ns / NS_PER_US);
    }
    fputs("\n  },\n  \"histogram\": [", out);
    size_t first;
    size_t end;
    bucket_range(summary, &first, &end);
    for (size_t bucket = first; bucket < end; bucket++) {
        fprintf(out, "%s\n    {\"from_us\": %" PRIu64, bucket > first ? "," : "", UINT64_C(1) << bucket);
        for (int cause = 0; cause < GAP_CAUSES; cause++)
            fprintf(out, ", \"%s\": %" PRIu64, hwlat_cause_name(summary, cause),
                    summary->causes[cause].buckets[bucket]);
        fputc('}', out);
    }
    fputs("\n  ]\n}\n", out);
}
