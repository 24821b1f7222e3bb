/* "ftrail profile" runs one analysis of a trace, and prints its table. */
#include "base/parse.h"
#include "cli/commands/commands.h"
#include "cli/profile/request.h"
#include "cli/terminal.h"
#include "event/glob_syntax.h"
#include "read/field_choice.h"
#include "read/matching.h"
#include "views/tables/function_names.h"
#include "views/tables/results.h"
#include "views/tables/source_columns.h"

#include <errno.h>
#include <inttypes.h>

#define DEFAULT_SLOWEST 10
#define MOST_SLOWEST 1000000

enum {
    FLAG_CSV = FLAG_FIRST_FREE,
    FLAG_JSON,
    FLAG_ONLY,
    FLAG_FULL_NAMES,
    FLAG_RAW,
    FLAG_TREE,
    FLAG_MIN_SHARE,
    FLAG_FLATTEN,
    FLAG_VS,
    /* Each of these chooses another table. */
    FLAG_MEMORY,
    FLAG_PER_THREAD,
    FLAG_DIFF,
    FLAG_BY,
    FLAG_CALLERS, /* this and the later ones take the names of functions */
    FLAG_CALLEES,
    FLAG_HISTOGRAM,
    FLAG_SLOWEST,
};

static void say_overhead(const struct trace *trace)
{
    const struct call_cost *cost = trace->calibration.costs[RINGS_OF_CPUS];
    enum ring_kind rings = cost->inside || cost->outside ? RINGS_OF_CPUS : RINGS_OF_POOL;
    cost = trace->calibration.costs[rings];
    const struct call_cost *of_values = &trace->calibration.value_costs[rings][ARGUMENTS_FETCHED];
    bool has_value_costs = of_values->inside || of_values->outside;
    uint64_t ns =
        timeline_duration(&trace->timeline, ((uint64_t)cost->inside + cost->outside) / CALL_COST_PARTS);
    AUTO_FREE char *hooks =
        ns ? string_format("the hooks' cost, about %" PRIu64 " ns for a timed call%s, and ", ns,
                           has_value_costs ? " and more for its values" : "")
           : string_copy("");
    say("Total and Self leave out %sany waits for the recorder; --raw leaves that in, as the other times do",
        hooks);
}

static int choose_functions(struct profile_request *request, bool *chosen, struct error *error)
{
    struct trace *trace = &request->reading.trace;
    AUTO_FREE char *globs = allocate_zeroed(GLOB_LIST_BYTES, 1);
    int result = request->view >= FLAG_HISTOGRAM ? trace_require_timed_calls(trace, error) : 0;
    if (result == 0)
        result = globs_add(globs, request->subject, error);
    if (result < 0)
        return result;
    if (!*globs)
        return FAIL(error, EINVAL, "the name of the function is empty");
    return match_functions(&trace->symbols, globs, chosen, error);
}

static int tabulate_memory(struct profile_request *request, struct table *table, struct error *error)
{
    struct memory_profile profile;
    int result = memory_profile_init(&profile, &request->reading.trace, request->reading.narrowing,
                                     progress_of_reading, error);
    if (result < 0)
        return result;
    memory_profile_tabulate(&profile, request->style == TABLE_FOR_PEOPLE, table);
    memory_profile_deinit(&profile);
    return 0;
}

static int tabulate_by_value(struct profile_request *request, struct table *table, struct error *error)
{
    struct profile profile;
    int result = profile_init_by_value(&profile, &request->reading.trace, request->reading.narrowing,
                                       request->subject, progress_of_reading, error);
    profile_tabulate(&profile, table);
    request->has_overhead = profile.has_overhead;
    if (profile.has_other_values)
        profile_add_note(request,
                         string_format("only the first %d values have rows of their own; --slowest shows "
                                       "single calls with their values",
                                       CHOSEN_VALUE_LIMIT));
    profile_deinit(&profile);
    return result;
}

static enum profile_mode mode_of(int view)
{
    switch (view) {
    case FLAG_PER_THREAD:
        return PROFILE_PER_THREAD;
    case FLAG_CALLERS:
        return PROFILE_CALLERS;
    case FLAG_CALLEES:
        return PROFILE_CALLEES;
    default:
        return PROFILE_FUNCTIONS;
    }
}

static int tabulate(struct profile_request *request, struct table *table, struct error *error)
{
    if (request->view == FLAG_MEMORY)
        return tabulate_memory(request, table, error);
    if (request->view == FLAG_BY)
        return tabulate_by_value(request, table, error);
    if (request->view == FLAG_DIFF)
        return profile_tabulate_diff(request, table, error);
    if (request->is_tree)
        return profile_tabulate_tree(request, table, error);
    struct trace *trace = &request->reading.trace;
    struct narrowing *narrowing = request->reading.narrowing;
    AUTO_FREE bool *chosen = allocate_zeroed(trace->symbols.id_limit, sizeof *chosen);
    int result = request->view >= FLAG_CALLERS ? choose_functions(request, chosen, error) : 0;
    if (result < 0)
        return result;
    if (request->view == FLAG_HISTOGRAM) {
        struct duration_counts counts;
        duration_counts_init(&counts, trace, narrowing, chosen, progress_of_reading);
        duration_counts_tabulate(&counts, table);
    } else if (request->view == FLAG_SLOWEST) {
        struct slowest_calls slowest;
        size_t count = request->rows ? min_u64(request->rows, MOST_SLOWEST) : DEFAULT_SLOWEST;
        slowest_calls_init(&slowest, trace, narrowing, chosen, count, progress_of_reading);
        slowest_calls_tabulate(&slowest, table);
        slowest_calls_deinit(&slowest);
    } else {
        struct profile profile;
        profile_init(&profile, trace, narrowing, mode_of(request->view), chosen, progress_of_reading);
        profile_tabulate(&profile, table);
        request->has_overhead = profile.has_overhead;
        profile_deinit(&profile);
    }
    return 0;
}

static bool has_estimates(const struct table *table)
{
    for (size_t i = 0; i < table->cells.count; i++)
        if (table->cells.items[i].mark.reasons & REASON_UNTIMED)
            return true;
    return false;
}

static void take_flag(struct profile_request *request, int flag)
{
    if (flag >= FLAG_MEMORY && request->view && (flag != FLAG_DIFF || request->view != FLAG_DIFF))
        usage_error(&profile_command, "choose one of --per-thread, --callers, --callees, --by, --histogram, "
                                      "--slowest, --diff and --memory");
    if (flag == 'n' && (!parse_u64(optarg, &request->rows) || !request->rows))
        usage_error(&profile_command, "-n takes a number above 0, not '%s'", optarg);
    if (flag == FLAG_DIFF)
        run_list_add(&request->old_runs, &profile_command, optarg);
    if (flag >= FLAG_MEMORY) {
        request->view = flag;
        request->subject = optarg;
    } else if (flag == FLAG_CSV || flag == FLAG_JSON) {
        request->style = flag == FLAG_CSV ? TABLE_CSV : TABLE_JSON;
    } else if (flag == FLAG_FULL_NAMES) {
        request->has_full_names = true;
    } else if (flag == FLAG_RAW) {
        request->is_raw = true;
    } else if (flag == FLAG_TREE) {
        request->is_tree = true;
    } else if (flag == FLAG_MIN_SHARE) {
        request->min_share = optarg;
    } else if (flag == FLAG_FLATTEN) {
        request->shape.recursion = RECURSION_FLATTENED;
    } else if (flag == FLAG_VS) {
        if (request->first_after_vs)
            usage_error(&profile_command, "give --vs once, between the old runs and the new");
        request->first_after_vs = optind;
    } else if (flag == 's') {
        request->order = optarg;
    } else if (flag == FLAG_ONLY) {
        request->only = optarg;
    } else {
        reading_take_flag(&request->reading, flag);
    }
}

static void check_flags(struct profile_request *request)
{
    if (request->only && request->view >= FLAG_HISTOGRAM)
        usage_error(&profile_command,
                    "--histogram and --slowest choose their functions themselves; leave out --only");
    if (request->first_after_vs && request->view != FLAG_DIFF)
        usage_error(&profile_command, "--vs needs the old runs before it: --diff OLD... --vs NEW...");
    if (!request->is_tree && (request->min_share || request->shape.recursion))
        usage_error(&profile_command, "--min-share and --flatten go with --tree");
    if (request->is_tree && request->view && request->view != FLAG_PER_THREAD && request->view != FLAG_DIFF)
        usage_error(&profile_command, "of the other tables, --tree goes only with --per-thread or --diff; "
                                      "for the tree below one function, give --function");
    request->shape.is_per_thread = request->view == FLAG_PER_THREAD;
    profile_choose_folding(request);
}

static int run(int argc, char **argv)
{
    static const struct option longs[] = {
        READING_FLAGS,
        {"csv", no_argument, NULL, FLAG_CSV},
        {"json", no_argument, NULL, FLAG_JSON},
        {"sort", required_argument, NULL, 's'},
        {"only", required_argument, NULL, FLAG_ONLY},
        {"full-names", no_argument, NULL, FLAG_FULL_NAMES},
        {"raw", no_argument, NULL, FLAG_RAW},
        {"top", required_argument, NULL, 'n'},
        {"memory", no_argument, NULL, FLAG_MEMORY},
        {"per-thread", no_argument, NULL, FLAG_PER_THREAD},
        {"diff", required_argument, NULL, FLAG_DIFF},
        {"by", required_argument, NULL, FLAG_BY},
        {"vs", no_argument, NULL, FLAG_VS},
        {"tree", no_argument, NULL, FLAG_TREE},
        {"min-share", required_argument, NULL, FLAG_MIN_SHARE},
        {"flatten", no_argument, NULL, FLAG_FLATTEN},
        {"callers", required_argument, NULL, FLAG_CALLERS},
        {"callees", required_argument, NULL, FLAG_CALLEES},
        {"histogram", required_argument, NULL, FLAG_HISTOGRAM},
        {"slowest", required_argument, NULL, FLAG_SLOWEST},
        {0},
    };
    struct profile_request request = {.reading.command = &profile_command};
    /* getopt moves the files behind the flags, but their places say on which side of --vs they are. */
    AUTO_FREE char **typed = allocate_zeroed((size_t)argc, sizeof *typed);
    memcpy(typed, argv, (size_t)argc * sizeof *typed);
    for (int flag; (flag = next_flag(&profile_command, argc, argv, READING_SHORT_FLAGS "s:n:", longs)) != -1;)
        take_flag(&request, flag);
    check_flags(&request);
    int status = request.view == FLAG_DIFF ? profile_open_diff(&request, argc, argv, typed)
                                           : reading_open(&request.reading, argc, argv);
    if (status)
        return status;

    struct error error;
    struct table table = {0};
    request.reading.trace.keeps_overhead = request.is_raw;
    if (tabulate(&request, &table, &error) < 0) {
        status = fail_with(STATUS_FAILED, &error);
    } else if (request.order && table_sort(&table, request.order, &error) < 0) {
        status = fail_with(STATUS_USAGE, &error);
    } else {
        struct symbols *symbols = &request.reading.trace.symbols;
        enum name_style names = request.has_full_names ? NAMES_FULL : NAMES_SHORT;
        table_keep_functions(&table, symbols, request.only, request.rows ? request.rows : SIZE_MAX);
        table_add_sources(&table, symbols);
        table_present_names(&table, symbols, request.style == TABLE_FOR_PEOPLE ? names : NAMES_FOR_SCRIPTS);
        struct screen screen;
        screen_open(&screen, !request.reading.no_pager && request.style == TABLE_FOR_PEOPLE);
        table_print(&table, request.style, screen.output);
        status = screen_close(&screen);
        for (size_t i = 0; i < request.notes.names.count; i++)
            say_once(request.notes.names.items[i]);
        if (has_estimates(&table))
            say("the times of untimed calls are estimates, and their percentiles are those of a timed sample "
                "of about 1 in 48");
        reading_say_losses(&request.reading.trace);
        if (request.has_overhead && request.style == TABLE_FOR_PEOPLE)
            say_overhead(&request.reading.trace);
    }
    table_deinit(&table);
    name_table_deinit(&request.notes);
    run_list_deinit(&request.old_runs);
    run_list_deinit(&request.new_runs);
    reading_close(&request.reading);
    return status;
}

const struct command profile_command = {
    .name = "profile",
    .summary = "show calls and time for each function",
    .run = run,
    .help =
        "usage: ftrail profile [FLAG]... [FILE]...\n"
        "       ftrail profile [FLAG]... --diff OLD... --vs NEW...\n"
        "\n"
        "Shows each function's calls, its total time, its self time (what its traced callees leave), and\n"
        "percentiles of its durations. With sched_switch, it splits the total into running, sleeping and\n"
        "preempted. A figure that is not exact has a sign: >= at least, ~ estimated, * censored.\n"
        "Or instead:\n"
        "\n"
        "  --tree               a call tree, with each path's share; also with --per-thread or --diff\n"
        "  --per-thread         a row for each function in each thread\n"
        "  --callers GLOB       that function's calls, by who made them\n"
        "  --callees GLOB       the calls that it made\n"
        "  --by FIELD           a row for each value of an argument, or of a probe's or a span's field\n"
        "  --histogram GLOB     its durations\n"
        "  --slowest GLOB       its slowest calls, with their values, and the flags that make report show "
        "each\n"
        "  --diff OLD           the change from that trace to FILE. Either may be a directory of runs\n"
        "  --vs                 with --diff: the files before this are old runs, and those after it new.\n"
        "                       From 4 runs of each, the table says which changes exceed the noise\n"
        "  --memory             bytes and leaks by call site, from -e kmem\n"
        "\n"
        "  -s, --sort COLUMN    calls, total, self, min, p50, p99, p999, max, function...\n"
        "  --only GLOB          only the rows with such a name\n"
        "  -n, --top N          only the first N rows (10 for --slowest); in a tree, the N largest\n"
        "  --min-share PERCENT  in a tree, fold away the paths that have less of the time (1)\n"
        "  --flatten            in a tree, merge all recursion, and not only functions that call themselves\n"
        "  --raw                leave the hooks' own cost, and waits for the recorder, in Total and Self\n"
        "  --full-names         C++ names with every template argument\n"
        "  --csv, --json        for programs, with full names and in nanoseconds\n" READING_HELP "\n"
        "example: ftrail profile --slowest handle_request -n 3\n",
};
