/*
 * "ftrail profile --diff". The last new run is the command's own trace, and stays open, because it names the
 * rows. The others are read one at a time, so that many runs need little more memory than two.
 */
#include "cli/memory_limit.h"
#include "cli/profile/request.h"
#include "cli/terminal.h"
#include "read/caveats.h"
#include "read/input.h"
#include "views/tables/results.h"

#include <inttypes.h>
#include <sys/stat.h>

struct other_run {
    const char *path;
    struct trace trace;
    bool is_open;
    uint64_t recording; /* as in struct file_identity */
};

struct diff_reader {
    struct profile_request *request;
    struct other_run *others; /* the old runs first */
    size_t other_count;
    bool drops_calibration;
    struct profile_runs runs;
};

/* A caveat's callback has no context. Most caveats hold for every run, and as notes they are said once. */
static struct profile_request *noting_request;

static void note_caveat(const char *sentence)
{
    profile_add_note(noting_request, string_copy(sentence));
}

static bool was_typed_before(const char *word, char *const *typed, int place)
{
    for (int i = 0; i < place; i++)
        if (typed[i] == word)
            return true;
    return false;
}

int profile_open_diff(struct profile_request *request, int argc, char **argv, char *const *typed)
{
    const struct command *command = request->reading.command;
    struct run_list *old = &request->old_runs;
    struct run_list *new = &request->new_runs;
    for (int i = optind; i < argc; i++)
        run_list_add(was_typed_before(argv[i], typed, request->first_after_vs) ? old : new, command, argv[i]);
    /* A shell makes these of "--diff old* new*", and nothing in them says where the old runs end. */
    size_t files = (size_t)(argc - optind);
    if (!request->first_after_vs && files > 1 && (old->paths.count == 1 || new->paths.count != files))
        usage_error(command, "say which runs are old and which are new: --diff OLD... --vs NEW...");
    if (request->reading.live_name && new->paths.count)
        usage_error(command, "with -t, the live trail is the new run; leave out '%s'", new->paths.items[0]);
    if (!request->reading.live_name && !new->paths.count) {
        if (request->first_after_vs)
            usage_error(command, "name the new runs after --vs");
        run_list_add(new, command, DEFAULT_FILE);
    }
    const char *repeat = old->paths.count + new->paths.count > 2 ? run_lists_find_repeat(old, new) : NULL;
    if (repeat)
        usage_error(command, "%s is named twice, but each run must be a recording of its own", repeat);
    optind = 0;
    if (!new->paths.count)
        return reading_open(&request->reading, 0, argv);
    return reading_open(&request->reading, 1, &new->paths.items[new->paths.count - 1]);
}

static int open_run(struct other_run *run, struct error *error)
{
    int result = run->is_open ? 0 : input_open(&run->trace, run->path, error);
    run->is_open = result == 0;
    run->recording = run->is_open ? run->trace.identity.recording : 0;
    return result;
}

static void close_run(struct other_run *run)
{
    if (run->is_open)
        trace_close(&run->trace);
    run->is_open = false;
}

static bool can_be_read_again(const char *path)
{
    struct stat status;
    return strcmp(path, "-") != 0 && stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

/* With the hooks' cost taken out of some traces alone, the change would be mostly that. */
static int check_calibrations(struct diff_reader *reader, struct error *error)
{
    const struct trace *last = &reader->request->reading.trace;
    bool last_lacks_it = calibration_is_empty(&last->calibration);
    for (size_t i = 0; i < reader->other_count; i++) {
        struct other_run *run = &reader->others[i];
        int result = open_run(run, error);
        if (result < 0)
            return result;
        if (!reader->request->is_raw && !reader->drops_calibration &&
            calibration_is_empty(&run->trace.calibration) != last_lacks_it) {
            reader->drops_calibration = true;
            profile_add_note(reader->request,
                             string_format("%s does not have the hooks' cost, so that is left in %s traces",
                                           last_lacks_it ? last->name : run->trace.name,
                                           reader->other_count == 1 ? "both" : "all"));
        }
        if (i && can_be_read_again(run->path))
            close_run(run);
    }
    return 0;
}

/* Other commands join such files. Taken as runs, they have a fraction of the calls each, and no true spread.
 */
static void note_shared_recording(const struct diff_reader *reader)
{
    const struct trace *last = &reader->request->reading.trace;
    size_t old_count = reader->request->old_runs.paths.count;
    for (size_t i = 0; i < reader->other_count; i++) {
        const struct other_run *run = &reader->others[i];
        const char *partner =
            i >= old_count && last->identity.recording == run->recording ? last->name : NULL;
        for (size_t other = i + 1; other < (i < old_count ? old_count : reader->other_count) && !partner;
             other++)
            partner = reader->others[other].recording == run->recording ? reader->others[other].path : NULL;
        if (partner && run->recording) {
            profile_add_note(reader->request,
                             string_format("%s and %s are parts of one recording, but each counts as a whole "
                                           "run here; 'ftrail export -F trail' joins them",
                                           run->path, partner));
            return;
        }
    }
}

static int add_run(struct diff_reader *reader, struct trace *trace, struct narrowing *narrowing,
                   struct error *error)
{
    trace->keeps_overhead = reader->request->is_raw;
    if (reader->drops_calibration)
        trace->calibration = (struct file_calibration){0};
    if (!reader->request->is_tree) {
        struct profile profile;
        profile_init(&profile, trace, narrowing, PROFILE_FUNCTIONS, NULL, progress_of_reading);
        profile_runs_add(&reader->runs, &profile);
        profile_deinit(&profile);
        return 0;
    }
    /* A path that is small here may be large in another run. */
    struct tree_folding folding = {.most_rows = TREE_MOST_ROWS};
    struct tree_profile profile;
    int result = profile_read_tree(reader->request, trace, narrowing, folding, &profile, error);
    if (result < 0)
        return result;
    profile_runs_add_tree(&reader->runs, &profile);
    profile_note_cut(reader->request, profile.is_cut && !reader->request->folding.min_share);
    tree_profile_deinit(&profile);
    return 0;
}

static void note_caveats(struct profile_request *request, const struct trace *trace)
{
    if (trace->symbols.has_unpaired)
        note_caveat("functions without a symbol are not compared between two builds, since their addresses "
                    "mean other code; the earlier ones are marked [" EARLIER_BUILD "]");
    if (trace->lost)
        profile_add_note(request, string_format("%" PRIu64 " records were lost from %s, so its figures cover "
                                                "only part of the run",
                                                trace->lost, trace->name));
    debug_files_say_lacks(&trace->symbols, note_caveat);
    caveats_of_trace(trace, note_caveat);
}

static int add_other_run(struct diff_reader *reader, struct other_run *run, struct error *error)
{
    struct reading *reading = &reader->request->reading;
    struct narrowing *narrowing;
    int result;
    if ((result = open_run(run, error)) < 0)
        return result;
    reading_use_debug_files(reading, &run->trace);
    if ((result = memory_limit_apply(&run->trace, error)) < 0 ||
        (result = narrowing_create(&run->trace, &reading->request, &narrowing, error)) < 0)
        return result;
    symbols_pair_builds(&run->trace.symbols, &reading->trace.symbols);
    result = add_run(reader, &run->trace, narrowing, error);
    note_caveats(reader->request, &run->trace);
    narrowing_destroy(narrowing);
    close_run(run);
    return result;
}

static char *verdict_of(const struct profile_change *change)
{
    AUTO_FREE char *runs =
        change->runs.old + change->runs.new == 2
            ? string_copy("one run of each is")
            : string_format("the figures are medians of %zu old and %zu new runs%s", change->runs.old,
                            change->runs.new, change->is_tested ? "" : ", which are");
    if (!change->is_tested)
        return string_format("%s too few to tell a change from noise; that takes %d of each, and more find "
                             "smaller changes: --diff OLD... --vs NEW...",
                             runs, SIGNIFICANCE_LEAST_RUNS);
    size_t count = 0;
    for (size_t i = 0; i < change->rows.count; i++)
        count += change_exceeds_noise(&change->rows.items[i]);
    if (!count)
        return string_format("%s; no change exceeds the noise, though more runs may yet find one", runs);
    return string_format("%s; %zu of %zu %s changed by more than the noise", runs, count, change->rows.count,
                         change->is_tree ? "paths" : "functions");
}

static bool shows_adjusted(const struct profile_change *change)
{
    for (size_t i = 0; i < change->rows.count; i++)
        for (enum figure figure = 0; figure < SUMMED_FIGURES; figure++)
            if (median_exceeds_noise(&change->rows.items[i].figures[figure].adjusted) &&
                !median_exceeds_noise(&change->rows.items[i].figures[figure].measured))
                return true;
    return false;
}

static void tabulate_runs(struct diff_reader *reader, struct table *table)
{
    struct profile_request *request = reader->request;
    struct profile_change change;
    profile_change_init(&change, &reader->runs, request->old_runs.paths.count, request->folding);
    profile_change_tabulate(&change, table);
    request->has_overhead = reader->runs.has_overhead;
    profile_note_cut(request, change.is_cut);
    if (reader->other_count > 1 || request->style == TABLE_FOR_PEOPLE)
        profile_add_note(request, verdict_of(&change));
    if (request->style == TABLE_FOR_PEOPLE && shows_adjusted(&change))
        note_caveat("an adjusted change is one against the typical function, since some runs were slower "
                    "throughout");
    profile_change_deinit(&change);
}

int profile_tabulate_diff(struct profile_request *request, struct table *table, struct error *error)
{
    size_t old_count = request->old_runs.paths.count;
    size_t count = old_count + excess_over(request->new_runs.paths.count, 1);
    AUTO_FREE struct other_run *others = allocate_zeroed(count, sizeof *others);
    for (size_t i = 0; i < count; i++)
        others[i].path =
            i < old_count ? request->old_runs.paths.items[i] : request->new_runs.paths.items[i - old_count];
    struct diff_reader reader = {request, others, .other_count = count};
    noting_request = request;
    int result = check_calibrations(&reader, error);
    note_shared_recording(&reader);
    for (size_t i = 0; i < count && result == 0; i++)
        result = add_other_run(&reader, &others[i], error);
    if (result == 0)
        result = add_run(&reader, &request->reading.trace, request->reading.narrowing, error);
    if (result == 0)
        tabulate_runs(&reader, table);
    for (size_t i = 0; i < count; i++)
        close_run(&others[i]);
    profile_runs_deinit(&reader.runs);
    return result;
}
