#include "read/files/line_up.h"

#include "read/files/merge_catalog.h"

#include <string.h>

/* Each recording measures its host's offset to the wall clock anew. Two that differ by less are the same. */
#define OFFSET_NOISE_NS (100 * NS_PER_US)
/* It is above every pid that Linux gives out, so a pid can still be read off after a multiple has been added.
 */
#define PID_STEP 10000000U
#define SMALL_PID_STEP 1000U
#define ID_LIMIT ((uint64_t)INT32_MAX)

void merged_part_deinit(struct merged_part *part)
{
    id_map_deinit(&part->usage.pids);
    id_map_deinit(&part->translation.events);
    free(part->translation.modules.items);
}

static uint64_t ns_of(const struct trace *trace, uint64_t ticks)
{
    return clock_ns_at(trace->timeline.points.items[0], trace->timeline.rate, ticks);
}

static int refuse(const struct trace *trace, const char *cause, struct error *error)
{
    return FAIL(error, EINVAL, "%.400s cannot be lined up with other recordings, since %s; read it by itself",
                trace->name, cause);
}

static int find_start(struct merged_part *part, struct error *error)
{
    struct trace *trace = part->trace;
    if (!trace_has_durations(trace))
        return refuse(trace, "its clock, 'counter', gives no times", error);
    if (!trace->host.name[0])
        return refuse(trace, "it has no wall clock", error);
    if (timeline_has_jumps(&trace->timeline))
        return refuse(trace, "its clock jumped", error);
    part->usage = (struct trace_usage){.first_time = UINT64_MAX, .last_image = catalog_last_image(trace)};
    usage_add(&part->usage, trace);
    if (part->usage.first_time == UINT64_MAX)
        part->usage.first_time = part->usage.last_time = trace->timeline.points.items[0].ticks;
    part->to_unix_ns = trace->host.to_unix_ns;
    if (!timeline_find_wall_clock(&trace->timeline, part->usage.first_time, &part->to_unix_ns))
        return refuse(trace, "the wall clock of its first records is not known", error);
    part->start_ns = ns_of(trace, part->usage.first_time) + (uint64_t)part->to_unix_ns;
    return 0;
}

static int compare_starts(const void *a, const void *b)
{
    const struct merged_part *first = a;
    const struct merged_part *second = b;
    if (first->start_ns != second->start_ns)
        return first->start_ns < second->start_ns ? -1 : 1;
    return (first->trace->identity.recording > second->trace->identity.recording) -
           (first->trace->identity.recording < second->trace->identity.recording);
}

static void translate_times(struct merged_part *part, const struct merged_part *first, uint64_t tick)
{
    const struct timeline *timeline = &part->trace->timeline;
    uint64_t shift = (uint64_t)part->to_unix_ns - (uint64_t)first->to_unix_ns;
    if (strcmp(part->trace->host.name, first->trace->host.name) == 0 &&
        shift + OFFSET_NOISE_NS < 2 * OFFSET_NOISE_NS)
        shift = 0;
    part->translation.old_time = timeline->points.items[0].ticks;
    /* The recording's clock may have started before the first one's host did. */
    part->translation.new_time = (uint64_t)((__int128)(int64_t)(timeline->points.items[0].ns + shift) *
                                            (INT64_C(1) << 32) / (__int128)tick);
    part->translation.scale = (uint64_t)(((unsigned __int128)timeline->rate.ns_per_tick << 32) / tick);
}

static bool is_free(const struct id_map *taken, const struct id_map *pids, uint32_t offset)
{
    for (size_t i = 0; i < pids->capacity; i++)
        if (pids->cells[i].id && id_map_find(taken, pids->cells[i].id + offset))
            return false;
    return true;
}

/* Returns whether there is an offset that keeps the part's pids apart from those that are taken. */
static bool take_pids(struct id_map *taken, struct merged_part *part)
{
    const struct id_map *pids = &part->usage.pids;
    uint64_t highest = 0;
    for (size_t i = 0; i < pids->capacity; i++)
        highest = max_u64(highest, pids->cells[i].id);
    uint32_t offset = 0;
    while (highest + offset <= ID_LIMIT && !is_free(taken, pids, offset))
        offset += PID_STEP;
    /* Those steps are used up by 215 containers, in each of which the program has pid 1. */
    if (highest + offset > ID_LIMIT)
        for (offset = PID_STEP; highest + offset <= ID_LIMIT && !is_free(taken, pids, offset);)
            offset += SMALL_PID_STEP;
    if (highest + offset > ID_LIMIT)
        return false;
    for (size_t i = 0; i < pids->capacity; i++)
        if (pids->cells[i].id)
            id_map_add(taken, pids->cells[i].id + offset, 0);
    part->translation.pid_offset = offset;
    return true;
}

/* Each recording's image 0 gets a number too, so that any thread's image tells its recording. */
static int translate_ids(struct merged_part *parts, size_t count, struct error *error)
{
    struct id_map pids = {0};
    uint64_t threads = 0;
    uint64_t images = 0;
    uint64_t stacks = 0;
    int result = 0;
    for (struct merged_part *part = parts; part < parts + count && result == 0; part++) {
        part->translation.thread_offset = (uint32_t)threads;
        part->translation.image_offset = (uint32_t)images;
        part->translation.stack_offset = (uint32_t)stacks;
        threads += part->usage.last_thread;
        images += part->usage.last_image + UINT64_C(1);
        stacks += part->usage.last_stack;
        if (max_u64(threads, max_u64(images, stacks)) > ID_LIMIT || !take_pids(&pids, part))
            result = refuse(part->trace,
                            "together they have more threads, processes or coroutines than can be numbered",
                            error);
    }
    id_map_deinit(&pids);
    return result;
}

int line_up(struct merged_part *parts, size_t count, uint64_t *tick, struct error *error)
{
    /* A run must stay within 2^30 ticks, so no recording's ticks may be made shorter. */
    *tick = TICKS_ARE_NS.ns_per_tick;
    for (size_t i = 0; i < count; i++) {
        int result = find_start(&parts[i], error);
        if (result < 0)
            return result;
        *tick = max_u64(*tick, parts[i].trace->timeline.rate.ns_per_tick);
    }
    qsort(parts, count, sizeof *parts, compare_starts);
    for (size_t i = 0; i < count; i++)
        translate_times(&parts[i], parts, *tick);
    return translate_ids(parts, count, error);
}
