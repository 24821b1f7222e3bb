#include "read/files/merge_description.h"

#include "base/text.h"
#include "read/files/merge_catalog.h"

#include <string.h>

static enum call_recording calls_of(const struct trace *trace)
{
    return trace_tracer(trace)->traits.calls;
}

/* The first recording that has calls says how the trace is shown; failing that, the first with any tracer. */
static int choose_leader(const struct merged_part *parts, size_t count, const struct trace **leader,
                         struct error *error)
{
    *leader = parts->trace;
    for (size_t i = 1; i < count; i++) {
        const struct trace *other = parts[i].trace;
        bool has_calls = calls_of(*leader) != CALLS_NOT_RECORDED;
        if (has_calls && calls_of(other) != CALLS_NOT_RECORDED && calls_of(other) != calls_of(*leader))
            return FAIL(error, EINVAL,
                        "%.300s has the tracer %s and %.300s has %s, whose calls cannot be shown together; "
                        "read them apart",
                        (*leader)->name, trace_tracer(*leader)->name, other->name, trace_tracer(other)->name);
        if (!has_calls &&
            (calls_of(other) != CALLS_NOT_RECORDED || trace_tracer(*leader) == tracer_default()))
            *leader = other;
    }
    return 0;
}

static void translate_costs(const struct translation *translation, struct call_cost *costs, size_t count)
{
    for (struct call_cost *cost = costs; cost < costs + count; cost++)
        *cost = (struct call_cost){(uint32_t)translate_duration(translation, cost->inside),
                                   (uint32_t)translate_duration(translation, cost->outside)};
}

static struct file_calibration translate_calibration(const struct translation *translation,
                                                     struct file_calibration calibration)
{
    for (size_t kind = 0; kind < RING_KINDS; kind++) {
        translate_costs(translation, calibration.costs[kind], COSTED_LEVELS);
        translate_costs(translation, calibration.value_costs[kind], VALUES_KINDS);
    }
    return calibration;
}

/* Whatever casts doubt on one recording's figures casts it on the whole's. */
static void add_settings(struct trace *trace, const struct merged_part *part)
{
    const struct trace *other = part->trace;
    trace->info.cpus = (uint32_t)max_u64(trace->info.cpus, other->info.cpus);
    info_set_options(&trace->info,
                     info_options(&trace->info) |
                         (info_options(&other->info) & (OPTION_GRAPH_RETVAL | OPTION_GRAPH_RETADDR)));
    trace->info.max_graph_depth = (uint32_t)max_u64(trace->info.max_graph_depth, other->info.max_graph_depth);
    if (trace_is_graph(other))
        trace->info.thresh_ns = max_u64(trace->info.thresh_ns, other->info.thresh_ns);
    struct file_calibration calibration = translate_calibration(&part->translation, other->calibration);
    calibration_complete(&trace->calibration, &calibration);
    if (!trace->expects_untimed) {
        trace->expects_untimed = other->expects_untimed;
        trace->clock_cost = (uint32_t)translate_duration(&part->translation, other->clock_cost);
    }
    if (strcmp(trace->host.architecture, other->host.architecture) != 0)
        memset(trace->host.architecture, 0, sizeof trace->host.architecture);
    if (strcmp(trace->kernel_release, other->kernel_release) != 0) {
        free(trace->kernel_release);
        trace->kernel_release = string_copy("?");
    }
    trace->has_end &= other->has_end;
    trace->missing += other->missing;
    trace->end.dropped += other->end.dropped;
    if (other->end.ending == ENDING_UNKNOWN)
        trace->end.ending = ENDING_UNKNOWN;
    for (size_t counter = 0; counter < LOSS_COUNTER_ROOM; counter++)
        trace->end.loss_counters[counter] += other->end.loss_counters[counter];
}

static void add_remarks(struct trace *trace, const struct merged_part *part)
{
    const struct trace *other = part->trace;
    AUTO_FREE char *host = text_escape(other->host.name);
    AUTO_FREE char *prefix =
        other->recordings.count ? string_copy("") : string_format("%.200s on %s: ", other->command, host);
    for (size_t i = 0; i < other->remarks.count; i++) {
        AUTO_FREE char *remark = string_format("%s%s", prefix, other->remarks.items[i]);
        combined_add_remark(trace, remark);
    }
    int64_t at_end = part->to_unix_ns;
    timeline_find_wall_clock(&other->timeline, part->usage.last_time, &at_end);
    AUTO_FREE char *step =
        string_format("%sthe wall clock moved by %+.3f s against the trace's, which is lined up by its start",
                      prefix, ((double)at_end - (double)part->to_unix_ns) / NS_PER_S);
    if (at_end != part->to_unix_ns)
        combined_add_remark(trace, step);
}

/* A sum that lacks one recording's share would pass for exact, so there are counts only if all have them. */
static void add_counts(struct trace *trace, const struct merged_part *parts, size_t count)
{
    for (const struct merged_part *part = parts; part < parts + count; part++) {
        if (!part->trace->counts.count && catalog_has_counted_steps(part->trace)) {
            trace->counts.count = 0;
            return;
        }
        for (size_t i = 0; i < part->trace->counts.count; i++) {
            struct file_count counted = part->trace->counts.items[i];
            counted.function = translate_function(&part->translation, counted.function);
            ARRAY_PUSH(trace->counts, counted);
        }
    }
}

/* Merging the same records again gives the same positions, so cuts of such a merge can be joined. */
static void add_identity(struct trace *trace, const struct merged_part *part)
{
    const uint64_t facts[] = {
        part->trace->identity.recording, part->trace->records,  part->trace->lost,
        part->usage.first_time,          part->usage.last_time, part->translation.new_time,
        part->translation.scale};
    trace->identity.recording = hash_bytes(trace->identity.recording, facts, sizeof facts);
}

int merge_describe(struct trace *trace, const struct merged_part *parts, size_t count, uint64_t tick,
                   struct error *error)
{
    const struct trace *leader;
    int result = choose_leader(parts, count, &leader, error);
    if (result < 0)
        return result;
    trace->info = leader->info;
    trace->info.tick_source = TICKS_POSIX;
    trace->info.clock = trace_has_seconds(parts->trace) ? parts->trace->info.clock : TRACE_CLOCK_LOCAL;
    /* That layout has a header about one delay. */
    if (leader->max_latency.number)
        info_set_options(&trace->info, info_options(&trace->info) & ~(uint64_t)OPTION_LATENCY_FORMAT);
    trace->kernel_release = string_copy(leader->kernel_release);
    trace->command = string_copy(leader->command);
    trace->host = parts->trace->host;
    trace->host.to_unix_ns = parts->to_unix_ns;
    timeline_add(&trace->timeline, (struct clock_point){0, 0});
    timeline_add(&trace->timeline, (struct clock_point){UINT64_C(1) << 32, tick});
    trace->has_end = true;
    trace->end.ending = ENDING_EXIT;
    trace->identity.recording = HASH_SEED;
    for (size_t i = 0; i < count; i++) {
        add_settings(trace, &parts[i]);
        add_remarks(trace, &parts[i]);
        add_identity(trace, &parts[i]);
        trace_add_hists(trace, parts[i].trace, parts[i].translation.image_offset);
    }
    add_counts(trace, parts, count);
    return 0;
}

static struct trace_recording only_recording(const struct trace *trace)
{
    struct trace_recording recording = {
        {.origin = recording_origin(trace->host.name, trace->timeline.points.items[0]),
         .last_time = UINT64_MAX,
         .first_pool_stream = trace->info.cpus,
         .ending = (uint16_t)trace->end.ending,
         .lacks_switches =
             calls_of(trace) != CALLS_NOT_RECORDED && !symbols_builtin_id(&trace->symbols, BUILTIN_SWITCH),
         .code = trace->end.code},
        trace->command};
    memcpy(recording.head.costs, trace->calibration.costs, sizeof recording.head.costs);
    memcpy(recording.head.host, trace->host.name, sizeof recording.head.host);
    memcpy(recording.head.architecture, trace->host.architecture, sizeof recording.head.architecture);
    return recording;
}

static bool repeats_records(const struct trace *trace, const struct file_recording *added, size_t earlier)
{
    for (size_t i = 0; i < earlier; i++) {
        const struct file_recording *other = &trace->recordings.items[i].head;
        if (other->origin == added->origin &&
            max_u64(other->first_time, added->first_time) <= min_u64(other->last_time, added->last_time))
            return true;
    }
    return false;
}

int merge_add_recordings(struct trace *trace, const struct merged_part *part, const uint32_t *streams,
                         struct error *error)
{
    const struct trace *other = part->trace;
    const struct translation *translation = &part->translation;
    size_t earlier = trace->recordings.count;
    for (size_t i = 0; i < max_u64(other->recordings.count, 1); i++) {
        struct trace_recording added =
            other->recordings.count ? other->recordings.items[i] : only_recording(other);
        struct file_recording *head = &added.head;
        head->first_time = translate_time(translation, max_u64(head->first_time, part->usage.first_time));
        head->last_time = translate_time(translation, min_u64(head->last_time, part->usage.last_time));
        head->first_stream = streams[min_u64(head->first_stream, other->streams.count)];
        head->first_pool_stream = streams[min_u64(head->first_pool_stream, other->streams.count)];
        head->first_image =
            (uint32_t)min_u64(head->first_image, part->usage.last_image) + translation->image_offset;
        head->pid_offset += translation->pid_offset;
        for (size_t kind = 0; kind < RING_KINDS; kind++)
            translate_costs(translation, head->costs[kind], COSTED_LEVELS);
        if (other->records && repeats_records(trace, head, earlier))
            return FAIL(
                error, EINVAL,
                "%.400s and another file have the same stretch of one recording, in forms that cannot be "
                "matched, such as a merged file and its source; leave one of them out",
                other->name);
        ARRAY_PUSH(trace->recordings, (struct trace_recording){*head, string_copy(added.command)});
    }
    return 0;
}
