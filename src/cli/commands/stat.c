/* "ftrail stat" counts events while a command runs. */
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/selection.h"
#include "cli/untraced.h"
#include "control/kernel_events.h"
#include "control/synthetic_events.h"
#include "event/probe/definition.h"
#include "match/program_events.h"
#include "record/diagnostics/diagnostics.h"
#include "record/event_counts.h"
#include "record/session.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct stat_request {
    struct selection selection;
    bool whole_trail;
    const char *trail_name;
    const char *separator; /* NULL for the table */
    struct control *draft;
    struct launch launch;
    struct event_counts *counts;
    int status; /* of the command, as wait() gives it */
};

static void print_row(const struct stat_request *request, const char *count, const char *event)
{
    AUTO_FREE char *safe = text_escape(event);
    if (request->separator)
        fprintf(stderr, "%s%s%s\n", count, request->separator, safe);
    else
        fprintf(stderr, "%18s      %s\n", count, safe);
}

static void print_count(void *request, const struct event_format *event, uint64_t count)
{
    AUTO_FREE char *name = string_format("%s:%s", event->system, event->name);
    AUTO_FREE char *number = string_format("%" PRIu64, count);
    print_row(request, number, name);
}

/* Returns the name of the event that a probe defines, which its first two words decide. The caller frees it.
 */
static char *event_of_probe(const char *line)
{
    struct span rest = span_of(line);
    probe_take_word(&rest);
    probe_take_word(&rest);
    struct probe_definition definition;
    probe_parse(&definition, span_between(line, rest.start), &(struct probe_failure){0});
    return string_format("%s:%s", definition.system, definition.name);
}

/* Rows come in the order of the flags. An event that several patterns select is printed with the first. */
static void print_rows(struct stat_request *request)
{
    struct id_map printed = {0};
    for (size_t flag = 0; flag < request->selection.flags.count; flag++) {
        struct selection_flag given = request->selection.flags.items[flag];
        if (given.flag != 'e' && given.flag != FLAG_PROBE)
            continue;
        AUTO_FREE char *probe = given.flag == FLAG_PROBE ? event_of_probe(given.value) : NULL;
        const char *patterns = probe ? probe : given.value;
        for (char *pattern; (pattern = selection_next_pattern(&patterns)); free(pattern)) {
            AUTO_FREE char *resolved = kernel_resolve_pattern(request->draft, span_of(pattern));
            if (pattern[0] != '!' &&
                !event_counts_visit(request->counts, span_of(resolved), &printed, print_count, request))
                print_row(request, "<not counted>", pattern);
        }
    }
    id_map_deinit(&printed);
}

static void print_heading(const struct stat_request *request)
{
    const struct event_counts *counts = request->counts;
    char subject[1024] = "";
    for (char *const *argument = request->launch.arguments; *argument; argument++)
        text_append(subject, sizeof subject, " ", *argument);
    AUTO_FREE char *safe = text_escape(subject);
    fputs("\n Performance counter stats for ", stderr);
    if (counts->shared.instance)
        fprintf(stderr, "the whole live trail '%s' (%u other process%s)%s", counts->shared.live.name,
                counts->processes, counts->processes == 1 ? "" : "es",
                counts->private.instance ? ", and " : "");
    if (counts->private.instance)
        fprintf(stderr, request->whole_trail ? "the kernel's events on the whole machine" : "'%s'", safe);
    fputs(":\n\n", stderr);
}

static void print_counts(struct stat_request *request)
{
    uint64_t ns = request->counts->elapsed_ns;
    if (!request->separator)
        print_heading(request);
    print_rows(request);
    if (!request->separator)
        fprintf(stderr, "\n%8" PRIu64 ".%09" PRIu64 " seconds time elapsed\n\n", ns / NS_PER_S,
                ns % NS_PER_S);
}

/* These are always printed as a table, so that no script takes them for the final rows. */
static void print_counts_so_far(void *context)
{
    struct stat_request request = *(const struct stat_request *)context;
    request.separator = NULL;
    say("%s has closed its output and is idle, so this closes it too, after the counts so far; to get the "
        "final ones, keep standard error apart",
        request.launch.arguments[0]);
    event_counts_update(request.counts);
    print_counts(&request);
}

/* Returns the exit status for a failure of its own, or 0. */
static int count(struct stat_request *request)
{
    struct error error;
    const char *live_name = request->whole_trail ? live_chosen_name(request->trail_name) : NULL;
    int result =
        event_counts_create(request->draft->settings, live_name, say_sentence, &request->counts, &error);
    if (result < 0)
        return fail_or_run_untraced(request->whole_trail ? NULL : &request->launch, result, &error);
    struct session session = {.launch = &request->launch,
                              .report_early = print_counts_so_far,
                              .context = request,
                              .output = -1,
                              .instance = event_counts_instance(request->counts)};
    event_counts_start(request->counts);
    result = session_run(&session, &error);
    if (result == 0) {
        event_counts_update(request->counts);
        diagnostics_of_counting(&session, (struct diagnostics_output){say_sentence, say_error});
        print_counts(request);
        request->status = session.status;
    }
    event_counts_destroy(request->counts);
    if (session.lacks_processes)
        run_untraced_for_lack_of_processes(&request->launch);
    return result < 0 ? fail_with(status_for_launch(result), &error) : 0;
}

static void parse_flags(int argc, char **argv, struct stat_request *request)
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
    for (size_t i = 0; i < request->selection.flags.count; i++)
        if (request->selection.flags.items[i].flag == FLAG_PROBE &&
            is_synthetic_line(span_of(request->selection.flags.items[i].value)))
            usage_error(
                &stat_command,
                "stat has no triggers to generate a synthetic event; count one of a live trail with -a");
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
    struct stat_request request = {.selection = {.command = &stat_command, .listener = LISTENER_COUNTERS}};
    parse_flags(argc, argv, &request);
    struct error error;
    AUTO_CONTROL struct control draft;
    control_init_draft(&draft);
    request.draft = &draft;
    draft.program = argv[optind];
    draft.warn = say_sentence;
    int result = launch_init(&request.launch, argv + optind, &error);
    if (result == 0 && !request.whole_trail)
        run_untraced_if_limited(&request.launch, true);
    int status = result < 0 ? status_for_launch(result) : STATUS_USAGE;
    if (result < 0 || selection_apply(&request.selection, &draft, &error) < 0 ||
        program_events_check_filters(request.launch.program, draft.settings, LISTENER_COUNTERS, &error) < 0) {
        say_error(&error);
    } else {
        relay_block_signals();
        status = count(&request);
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
