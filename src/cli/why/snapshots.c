#include "cli/why/snapshots.h"

#include "base/parse.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/why/main_path.h"

#include <math.h>
#include <string.h>
#include <sys/stat.h>

#define REMARK_START "snapshot: "
#define TOOK " took "
/* The recorder and a reader convert ticks at slightly different rates. */
#define TOLERANCE 0.01
/* A recording must not take long to end. */
#define MOST_SAID 32

/* The remark is "snapshot: NAME took 1.234 ms in THREAD-TID", and may go on after a semicolon. */
static bool parse_remark(const char *remark, struct why_snapshot *snapshot)
{
    const char *took = strstr(remark, TOOK);
    if (!span_starts_with(span_of(remark), REMARK_START) || !took || took < remark + strlen(REMARK_START))
        return false;
    char *unit;
    double time = strtod(took + strlen(TOOK), &unit);
    const char *end = strstr(unit, "; much of");
    const char *dash = memrchr(unit, '-', end ? (size_t)(end - unit) : strlen(unit));
    if (!dash || !(time > 0 && time < 1e12))
        return false;
    struct span name = span_between(remark + strlen(REMARK_START), took);
    bool is_span = span_starts_with(name, "span:");
    name = span_after(name, is_span ? strlen("span:") : 0);
    snapshot->subject = string_format("%.*s", (int)name.length, name.start);
    snapshot->ns =
        (uint64_t)(time * (double)(span_starts_with(span_of(unit), " ms") ? NS_PER_MS : NS_PER_US));
    snapshot->tid = (uint32_t)strtoul(dash + 1, NULL, 10);
    return true;
}

static bool add_snapshot(struct snapshot_set *set, char *path)
{
    struct trace trace;
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) ||
        inputs_open(&trace, (struct path_list){&path, 1}, &(struct error){0}) < 0)
        return false;
    struct why_snapshot snapshot = {0};
    for (size_t i = 0; i < trace.remarks.count && !parse_remark(trace.remarks.items[i], &snapshot);)
        i++;
    trace_close(&trace);
    if (!snapshot.subject || (set->all.count && strcmp(snapshot.subject, set->all.items[0].subject) != 0)) {
        free(snapshot.subject);
        return false;
    }
    snapshot.path = string_copy(path);
    ARRAY_PUSH(set->all, snapshot);
    return true;
}

static int compare_paths(const void *a, const void *b)
{
    return strverscmp(((const struct why_snapshot *)a)->path, ((const struct why_snapshot *)b)->path);
}

bool trace_has_snapshots(const struct trace *trace)
{
    for (size_t i = 0; i < trace->remarks.count; i++)
        if (strstr(trace->remarks.items[i], REMARK_START))
            return true;
    return false;
}

void snapshot_set_init(struct snapshot_set *set, struct path_list paths)
{
    struct input_list files;
    *set = (struct snapshot_set){0};
    bool is_set = input_list_init(&files, paths, &(struct error){0}) == 0;
    for (size_t i = 0; i < files.paths.count && is_set; i++)
        is_set = add_snapshot(set, files.paths.items[i]);
    input_list_deinit(&files);
    if (is_set && set->all.count)
        qsort(set->all.items, set->all.count, sizeof *set->all.items, compare_paths);
    else
        snapshot_set_deinit(set);
}

void snapshot_set_deinit(struct snapshot_set *set)
{
    for (size_t i = 0; i < set->all.count; i++) {
        free(set->all.items[i].path);
        free(set->all.items[i].subject);
        free(set->all.items[i].main_path);
    }
    free(set->all.items);
    *set = (struct snapshot_set){0};
}

void snapshot_set_ask(const struct snapshot_set *set, struct why_request *request)
{
    uint64_t least = UINT64_MAX;
    for (size_t i = 0; i < set->all.count; i++)
        least = min_u64(least, set->all.items[i].ns);
    if (!set->all.count)
        return;
    request->subject = set->all.items[0].subject;
    request->slower_ns =
        request->slower_ns ? request->slower_ns : (uint64_t)((double)least * (1 - TOLERANCE));
    request->is_of_snapshots = true;
}

void snapshot_set_match(struct snapshot_set *set, const struct why *why)
{
    for (size_t number = 0; number < set->all.count; number++) {
        struct why_snapshot *snapshot = &set->all.items[number];
        double least = TOLERANCE * (double)snapshot->ns;
        for (size_t i = 0; i < why->read.all.count && why->own_causes; i++) {
            const struct subject_call *call = why->read.all.items[i].call;
            double error = fabs((double)timeline_duration(&why->trace->timeline, call->end - call->start) -
                                (double)snapshot->ns);
            if (call->task.tid != snapshot->tid || error > least)
                continue;
            least = error;
            snapshot->causes = why->own_causes[i].all.count ? &why->own_causes[i] : NULL;
        }
        if (!snapshot->causes && !why->is_span)
            snapshot->main_path = main_path_of(snapshot);
    }
}

static void say_why(struct snapshot_set *set, struct why_side side)
{
    struct why_request request = {0};
    struct why why;
    snapshot_set_ask(set, &request);
    if (why_init(&why, side, request, &(struct error){0}) == 0) {
        snapshot_set_match(set, &why);
        for (size_t i = 0; i < set->all.count; i++) {
            AUTO_FREE char *summary = why_snapshot_summary(&why, &set->all.items[i]);
            say("%s: %s", set->all.items[i].path, summary);
        }
    }
    why_deinit(&why);
}

static void say_why_of_files(struct snapshot_set *set, struct path_list paths)
{
    struct trace trace;
    struct why_side side = {.trace = &trace};
    struct error error;
    if (inputs_open(&trace, paths, &error) < 0)
        return;
    if (narrowing_create(&trace, &(struct narrowing_request){0}, &side.narrowing, &error) == 0) {
        say_why(set, side);
        narrowing_destroy(side.narrowing);
    }
    trace_close(&trace);
}

/* Files of one function that follow each other are read together, and so share their typical calls. */
void say_why_of_snapshots(struct path_list paths)
{
    size_t count = min_u64(paths.count, MOST_SAID);
    for (size_t first = 0, end = 0; first < count; first = max_u64(end, first + 1)) {
        struct snapshot_set set = {0};
        for (end = first; end < count && add_snapshot(&set, paths.items[end]);)
            end++;
        if (set.all.count)
            say_why_of_files(&set, (struct path_list){paths.items + first, end - first});
        snapshot_set_deinit(&set);
    }
}
