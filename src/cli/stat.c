#include "base/text.h"
#include "cli/selection.h"
#include "control/counting.h"
#include "control/event_choice.h"
#include "control/program_events.h"
#include "control/session.h"
#include "control/verdict.h"
#include "select/event_rules.h"

#include <inttypes.h>
#include <string.h>

#define SMALLEST_RING_KB 8

struct request {
    struct selection selection;
    bool whole_trail;
    const char *trail_name;
    const char *separator; /* NULL for the table */
    const struct event_rules *rules;
    struct launch launch;
};

struct result {
    counter_row counts;
    uint64_t elapsed_ns;
    uint32_t processes;
};

static void print_row(const struct request *request, const char *count, const char *event)
{
    AUTO_FREE char *safe = text_escape(event);
    if (request->separator)
        fprintf(stderr, "%s%s%s\n", count, request->separator, safe);
    else
        fprintf(stderr, "%18s      %s\n", count, safe);
}

/* An event that several patterns select stands with the first. */
static void print_rows(const struct request *request, const struct symbols *symbols,
                       const struct result *result)
{
    AUTO_EVENTS struct event_list events = events_sorted(symbols);
    AUTO_FREE bool *printed = allocate_zeroed(events.count, sizeof *printed);
    for (size_t flag = 0; flag < request->selection.flags.count; flag++) {
        const char *patterns = request->selection.flags.items[flag].flag == 'e'
                                   ? request->selection.flags.items[flag].value
                                   : "";
        for (char *pattern; (pattern = selection_next_pattern(&patterns)); free(pattern)) {
            bool matched = pattern[0] == '!';
            for (size_t i = 0; i < events.count; i++) {
                const struct event_format *event = events.items[i];
                if (!pattern_selects(span_of(pattern), event))
                    continue;
                AUTO_FREE char *name = string_format("%s:%s", event->system, event->name);
                AUTO_FREE char *count =
                    string_format("%" PRIu64, counting_total(symbols, event, result->counts));
                if (!printed[i] && rules_enable(request->rules, event))
                    print_row(request, count, name);
                matched = printed[i] = true;
            }
            if (!matched)
                print_row(request, "<not counted>", pattern);
        }
    }
}

static void print_result(const struct request *request, struct live_trail *live, const struct result *result)
{
    char command[1024] = "";
    for (char *const *argument = request->launch.arguments; *argument; argument++)
        text_append(command, sizeof command, " ", *argument);
    AUTO_FREE char *safe = text_escape(command);
    if (!request->separator && request->whole_trail)
        fprintf(stderr,
                "\n Performance counter stats for the whole live trail '%s' (%u other process%s):\n\n",
                live->name, result->processes, result->processes == 1 ? "" : "es");
    else if (!request->separator)
        fprintf(stderr, "\n Performance counter stats for '%s':\n\n", safe);
    struct symbols symbols = {0};
    symbols_load(&symbols, &live->trail);
    print_rows(request, &symbols, result);
    symbols_deinit(&symbols);
    if (!request->separator)
        fprintf(stderr, "\n%8" PRIu64 ".%09" PRIu64 " seconds time elapsed\n\n",
                result->elapsed_ns / NS_PER_S, result->elapsed_ns % NS_PER_S);
}

/* Counters only grow, so a count is the difference across the command's run. */
static int count_in(struct request *request, struct live_trail *live)
{
    struct error error;
    struct session session = {.launch = &request->launch, .output = -1};
    if (live_instance_open(live, TOP_INSTANCE, &session.instance, &error) < 0)
        return fail_with(STATUS_FAILED, &error);
    AUTO_FREE struct result *result = allocate_zeroed(2, sizeof *result);
    struct result *before = result + 1;
    result->processes = live_count_members(live);
    counting_read(live, before->counts);
    before->elapsed_ns = clock_ns(CLOCK_MONOTONIC);
    int failure = session_run(&session, &error);
    result->elapsed_ns = clock_ns(CLOCK_MONOTONIC) - before->elapsed_ns;
    counting_read(live, result->counts);
    for (size_t id = 0; id < EVENT_ID_LIMIT; id++)
        result->counts[id] -= before->counts[id];
    if (failure == 0) {
        verdict_of_counting(session.instance, &request->launch,
                            (struct verdict_voice){say_sentence, say_error});
        print_result(request, live, result);
    }
    live_instance_close(session.instance);
    return failure < 0 ? fail_with(status_for_launch(failure), &error) : session_exit_status(&session);
}

static int count_whole_trail(struct request *request)
{
    struct error error;
    struct live_trail live;
    if (live_open(&live, live_chosen_name(request->trail_name), &error) < 0)
        return fail_with(STATUS_FAILED, &error);
    int status = counting_start(&live, request->rules, say_sentence, &error) < 0
                     ? fail_with(STATUS_FAILED, &error)
                     : -1;
    if (status < 0) {
        status = count_in(request, &live);
        counting_stop(&live);
    }
    live_close(&live);
    return status;
}

static int count_command(struct request *request, struct control *draft)
{
    struct error error;
    struct live_trail live;
    draft->settings->buffer_kb = SMALLEST_RING_KB;
    draft->settings->options |= OPTION_NO_PRINTK;
    if (create_private_trail(draft, &live, "stat", TRAIL_FLIGHT, &error) < 0)
        return fail_with(STATUS_FAILED, &error);
    int status =
        counting_prepare(&live, &error) < 0 ? fail_with(STATUS_FAILED, &error) : count_in(request, &live);
    live_remove(live.name, &error);
    live_close(&live);
    return status;
}

static void parse_flags(int argc, char **argv, struct request *request)
{
    static const struct option longs[] = {HELP_FLAG, {"filter", required_argument, NULL, 'f'}, {0}};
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
    if (!selection_has(&request->selection, 'e'))
        usage_error(&stat_command, "name the events to count with -e");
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
    request.rules = &draft.settings->events[LISTENER_COUNTERS];
    int result = launch_init(&request.launch, argv + optind, &error);
    int status = result < 0 ? status_for_launch(result) : STATUS_USAGE;
    if (result < 0 || selection_apply(&request.selection, &draft, &error) < 0 ||
        program_events_check_filters(request.launch.program, draft.settings, LISTENER_COUNTERS, &error) < 0) {
        say_error(&error);
    } else {
        session_hold_signals();
        status = request.whole_trail ? count_whole_trail(&request) : count_command(&request, &draft);
    }
    selection_deinit(&request.selection);
    return status;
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
            "  -f FILTER  of the last -e, only those that match\n"
            "  -a         count in every process of a live trail, while CMD runs\n"
            "  -t NAME    that trail ($FTRAIL_NAME, else default)\n"
            "  -x SEP     print rows of COUNT SEP EVENT\n"
            "\n"
            "example: ftrail stat -a -e 'server:*' sleep 5\n",
};
