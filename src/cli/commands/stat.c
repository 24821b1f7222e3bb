#include "base/text.h"
#include "cli/selection.h"
#include "cli/untraced.h"
#include "collect/supervisor.h"
#include "control/counting.h"
#include "control/kernel_events.h"
#include "event/event_rules.h"
#include "event/probe_definition.h"
#include "match/events.h"
#include "match/program_events.h"
#include "record/diagnostics/diagnostics.h"
#include "record/session.h"

#include <inttypes.h>
#include <string.h>

#define SMALLEST_RING_KB 8

struct request {
    struct selection selection;
    bool whole_trail;
    const char *trail_name;
    const char *separator; /* NULL for the table */
    struct control *draft;
    const struct event_rules *rules;
    struct launch launch;
    int status; /* of the command, as wait() gives it */
    bool lacks_processes;
};

static void print_row(const struct request *request, const char *count, const char *event)
{
    AUTO_FREE char *safe = text_escape(event);
    if (request->separator)
        fprintf(stderr, "%s%s%s\n", count, request->separator, safe);
    else
        fprintf(stderr, "%18s      %s\n", count, safe);
}

/* A trail in which events are counted. With -a, the kernel's have a private one, which sees the whole
 * machine. */
struct counter {
    struct live_trail live;
    struct live_instance *instance; /* NULL if it is not in use */
    struct symbols symbols;
    uint64_t lost_before;
    counter_row before;
    counter_row counts;
};

struct result {
    struct counter shared; /* the live trail */
    struct counter private;
    uint64_t elapsed_ns;
    uint32_t processes;
};

/* An event that several patterns select stands with the first. Returns whether it selects any. */
static bool print_rows(const struct request *request, const struct counter *counter, struct span pattern,
                       struct id_map *printed)
{
    AUTO_EVENTS struct event_list events = events_sorted(&counter->symbols);
    bool matched = false;
    for (size_t i = 0; i < events.count; i++) {
        const struct event_format *event = events.items[i];
        if (!pattern_selects(pattern, event))
            continue;
        matched = true;
        uint32_t key = (uint32_t)event->head->key | 1;
        if (id_map_find(printed, key) || !rules_enable(request->rules, event))
            continue;
        id_map_add(printed, key, 0);
        AUTO_FREE char *name = string_format("%s:%s", event->system, event->name);
        AUTO_FREE char *count =
            string_format("%" PRIu64, counting_total(&counter->symbols, event, counter->counts));
        print_row(request, count, name);
    }
    return matched;
}

/* Its first two words name it. The caller frees it. */
static char *event_of_probe(const char *line)
{
    struct span rest = span_of(line);
    probe_take_word(&rest);
    probe_take_word(&rest);
    struct probe_definition definition;
    probe_parse(&definition, span_between(line, rest.start), &(struct probe_failure){0});
    return string_format("%s:%s", definition.system, definition.name);
}

static void print_all_rows(const struct request *request, const struct result *result)
{
    struct id_map printed = {0};
    for (size_t flag = 0; flag < request->selection.flags.count; flag++) {
        struct selection_flag given = request->selection.flags.items[flag];
        AUTO_FREE char *probe = given.flag == FLAG_PROBE ? event_of_probe(given.value) : NULL;
        const char *patterns = probe ? probe : given.flag == 'e' ? given.value : "";
        for (char *pattern; (pattern = selection_next_pattern(&patterns)); free(pattern)) {
            AUTO_FREE char *resolved = kernel_resolve_pattern(request->draft, span_of(pattern));
            bool is_shared = result->shared.instance && !is_for_kernel(span_of(resolved));
            if (pattern[0] != '!' && !print_rows(request, is_shared ? &result->shared : &result->private,
                                                 span_of(resolved), &printed))
                print_row(request, "<not counted>", pattern);
        }
    }
    id_map_deinit(&printed);
}

static void print_heading(const struct request *request, const struct result *result)
{
    char subject[1024] = "";
    for (char *const *argument = request->launch.arguments; *argument; argument++)
        text_append(subject, sizeof subject, " ", *argument);
    AUTO_FREE char *safe = text_escape(subject);
    fputs("\n Performance counter stats for ", stderr);
    if (result->shared.instance)
        fprintf(stderr, "the whole live trail '%s' (%u other process%s)%s", result->shared.live.name,
                result->processes, result->processes == 1 ? "" : "es",
                result->private.instance ? ", and " : "");
    if (result->private.instance)
        fprintf(stderr, request->whole_trail ? "the kernel's events on the whole machine" : "'%s'", safe);
    fputs(":\n\n", stderr);
}

static void print_result(const struct request *request, const struct result *result)
{
    if (!request->separator)
        print_heading(request, result);
    print_all_rows(request, result);
    if (!request->separator)
        fprintf(stderr, "\n%8" PRIu64 ".%09" PRIu64 " seconds time elapsed\n\n",
                result->elapsed_ns / NS_PER_S, result->elapsed_ns % NS_PER_S);
}

/* Counters only grow, so a count is the difference across the command's run. */
static void read_counter(struct counter *counter, bool is_end)
{
    if (!counter->instance)
        return;
    counting_read(&counter->live, is_end ? counter->counts : counter->before);
    for (size_t id = 0; id < EVENT_ID_LIMIT && is_end; id++)
        counter->counts[id] -= counter->before[id];
    uint64_t lost = LOAD(counter->instance->head->collector.lost) - counter->lost_before;
    counter->lost_before = is_end ? counter->lost_before : lost;
    if (is_end && lost)
        say("the kernel dropped at least %" PRIu64
            " records, so the counts of sched events and its own are too low; choose fewer",
            lost);
    symbols_deinit(&counter->symbols);
    counter->symbols = (struct symbols){0};
    if (is_end)
        symbols_load(&counter->symbols, &counter->live.trail);
}

struct progress {
    const struct request *request;
    struct result *result;
    uint64_t start_ns;
};

/* Always as a table, so that no script takes them for the final rows. */
static void print_counts_so_far(void *context)
{
    const struct progress *progress = context;
    struct request request = *progress->request;
    request.separator = NULL;
    say("%s has closed its output and is idle, so this closes it too, after the counts so far; to get the "
        "final ones, keep standard error apart",
        request.launch.arguments[0]);
    progress->result->elapsed_ns = clock_ns(CLOCK_MONOTONIC) - progress->start_ns;
    read_counter(&progress->result->shared, true);
    read_counter(&progress->result->private, true);
    print_result(&request, progress->result);
}

static int count(struct request *request, struct result *result)
{
    struct error error;
    struct progress progress = {request, result, 0};
    struct session session = {.launch = &request->launch,
                              .report_early = print_counts_so_far,
                              .context = &progress,
                              .output = -1,
                              .instance = result->shared.instance ? result->shared.instance
                                                                  : result->private.instance};
    read_counter(&result->shared, false);
    read_counter(&result->private, false);
    progress.start_ns = clock_ns(CLOCK_MONOTONIC);
    int failure = session_run(&session, &error);
    result->elapsed_ns = clock_ns(CLOCK_MONOTONIC) - progress.start_ns;
    request->lacks_processes = session.lacks_processes;
    if (failure < 0)
        return session.lacks_processes ? STATUS_FAILED : fail_with(status_for_launch(failure), &error);
    read_counter(&result->shared, true);
    read_counter(&result->private, true);
    diagnostics_of_counting(&session, (struct diagnostics_voice){say_sentence, say_error});
    print_result(request, result);
    request->status = session.status;
    return 0;
}

static int open_shared(const struct request *request, const struct event_rules *rules, struct result *result,
                       struct error *error)
{
    struct live_trail *live = &result->shared.live;
    int failure = live_open(live, live_chosen_name(request->trail_name), error);
    if (failure < 0)
        return failure;
    if ((failure = counting_start(live, rules, say_sentence, error)) == 0 &&
        (failure = live_instance_open(live, TOP_INSTANCE, &result->shared.instance, error)) < 0)
        counting_stop(live);
    result->processes = live_count_processes(live);
    if (failure < 0)
        live_close(live);
    return failure;
}

static int open_private(const struct request *request, const struct event_rules *rules,
                        struct counter *counter, struct error *error)
{
    AUTO_CONTROL struct control draft;
    control_init_draft(&draft);
    draft.warn = say_sentence;
    draft.settings->events[LISTENER_COUNTERS] = *rules;
    stpcpy(draft.settings->probes, request->draft->settings->probes);
    draft.settings->buffer_kb = SMALLEST_RING_KB;
    draft.settings->options |= OPTION_NO_PRINTK | (request->whole_trail ? OPTION_KERNEL_ALL_TASKS : 0);
    int failure = create_private_trail(&draft, &counter->live, "stat", TRAIL_FLIGHT, error);
    if (failure == 0 &&
        (failure = live_instance_open(&counter->live, TOP_INSTANCE, &counter->instance, error)) < 0) {
        live_remove(counter->live.name, &(struct error){0});
        live_close(&counter->live);
    }
    return failure;
}

static void close_counter(struct counter *counter)
{
    if (!counter->instance)
        return;
    if (live_is_changeable(&counter->live)) {
        counting_stop(&counter->live);
    } else {
        sources_stop(counter->instance);
        live_remove(counter->live.name, &(struct error){0});
    }
    symbols_deinit(&counter->symbols);
    live_instance_close(counter->instance);
    live_close(&counter->live);
}

static int open_and_count(struct request *request)
{
    AUTO_FREE struct result *result = allocate_zeroed(1, sizeof *result);
    AUTO_FREE struct event_rules *shared = allocate_zeroed(2, sizeof *shared);
    struct event_rules *private = shared + 1;
    *private = *request->rules;
    if (request->whole_trail)
        counting_split_rules(request->rules, shared, private);
    struct error error;
    bool has_shared = request->whole_trail && (shared->enabled[0] || !private->enabled[0]);
    int failure = has_shared ? open_shared(request, shared, result, &error) : 0;
    if (failure == 0 && (!has_shared || private->enabled[0]))
        failure = open_private(request, private, &result->private, &error);
    int status = failure < 0
                     ? fail_or_run_untraced(request->whole_trail ? NULL : &request->launch, failure, &error)
                     : count(request, result);
    close_counter(&result->shared);
    close_counter(&result->private);
    if (request->lacks_processes)
        run_untraced_for_lack_of_processes(&request->launch);
    return status;
}

static void parse_flags(int argc, char **argv, struct request *request)
{
    static const struct option longs[] = {HELP_FLAG,
                                          {"filter", required_argument, NULL, 'f'},
                                          {"probe", required_argument, NULL, FLAG_PROBE},
                                          {0}};
    for (int flag; (flag = next_flag(&stat_command, argc, argv, "+:hat:x:e:f:", longs)) != -1;) {
        if (flag == 'a')
            request->whole_trail = true;
        else if (flag == 't')
            request->trail_name = optarg;
        else if (flag == 'x')
            request->separator = strcmp(optarg, "\\t") == 0 ? "\t" : optarg;
        else
            selection_take(&request->selection, flag);
    }
    if (!selection_has_events(&request->selection))
        usage_error(&stat_command, "name the events to count with -e");
    if (request->whole_trail && selection_has(&request->selection, FLAG_PROBE))
        usage_error(&stat_command, "with -a, define the probe in dynamic_events, and name its event with -e");
    if (optind == argc)
        usage_error(&stat_command, "name the command to count over%s",
                    request->whole_trail ? ", such as 'sleep 5'" : "");
    if (request->trail_name && !request->whole_trail)
        usage_error(&stat_command, "-t names the trail for -a; without -a, only the command is counted");
}

static int run(int argc, char **argv)
{
    struct request request = {.selection = {.command = &stat_command, .listener = LISTENER_COUNTERS}};
    parse_flags(argc, argv, &request);
    struct error error;
    AUTO_CONTROL struct control draft;
    control_init_draft(&draft);
    request.draft = &draft;
    draft.program = argv[optind];
    draft.warn = say_sentence;
    request.rules = &draft.settings->events[LISTENER_COUNTERS];
    int result = launch_init(&request.launch, argv + optind, &error);
    if (result == 0 && !request.whole_trail)
        run_untraced_if_limited(&request.launch, true);
    int status = result < 0 ? status_for_launch(result) : STATUS_USAGE;
    if (result < 0 || selection_apply(&request.selection, &draft, &error) < 0 ||
        program_events_check_filters(request.launch.program, draft.settings, LISTENER_COUNTERS, &error) < 0) {
        say_error(&error);
    } else {
        relay_block_signals();
        status = open_and_count(&request);
    }
    selection_deinit(&request.selection);
    return status ? status : relay_end_like(request.status);
}

const struct command stat_command = {
    .name = "stat",
    .summary = "count events, without recording them",
    .run = run,
    .help = "usage: ftrail stat [-a [-t NAME]] [-x SEP] -e EVENT [-f FILTER]... [--] CMD [ARGUMENT]...\n"
            "\n"
            "Counts events exactly, over CMD and its children, and exits with CMD's status.\n"
            "\n"
            "  -e EVENT   SYSTEM:NAME, a system, a name, a glob, or all; several may be joined by commas\n"
            "  --probe DEFINITION\n"
            "             define an event and count it, as -e does: 'f parse len'\n"
            "  -f FILTER  of the last -e, only those that match\n"
            "  -a         count in every process of a live trail while CMD runs; the kernel's events, "
            "everywhere\n"
            "  -t NAME    that trail ($FTRAIL_NAME, else default)\n"
            "  -x SEP     print rows of COUNT SEP EVENT\n"
            "\n"
            "example: ftrail stat -a -e 'server:*' sleep 5\n",
};
