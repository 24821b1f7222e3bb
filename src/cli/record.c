#include "cli/selection.h"
#include "cli/terminal.h"
#include "control/program_events.h"
#include "control/session.h"
#include "control/verdict.h"
#include "store/output_file.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

enum {
    FLAG_FLIGHT = 0x100,
    FLAG_LOSSLESS,
};

struct request {
    const char *path;
    enum trail_use use;
};

static void choose_use(struct request *request, enum trail_use use)
{
    if (request->use != TRAIL_STREAMING && request->use != use)
        usage_error(&record_command,
                    "--flight overwrites old records and --lossless keeps them all: choose one");
    request->use = use;
}

static int parse_flags(int argc, char **argv, struct request *request, struct control *draft,
                       struct error *error)
{
    static const struct option longs[] = {
        HELP_FLAG,
        SELECTION_FLAGS,
        {"output", required_argument, NULL, 'o'},
        {"flight", no_argument, NULL, FLAG_FLIGHT},
        {"lossless", no_argument, NULL, FLAG_LOSSLESS},
        {0},
    };
    AUTO_SELECTION struct selection selection = {.command = &record_command};
    for (int flag; (flag = next_flag(&record_command, argc, argv, "+:ho:" SELECTION_LETTERS, longs)) != -1;) {
        if (flag == 'o')
            request->path = optarg;
        else if (flag == FLAG_FLIGHT || flag == FLAG_LOSSLESS)
            choose_use(request, flag == FLAG_FLIGHT ? TRAIL_FLIGHT : TRAIL_LOSSLESS);
        else
            selection_take(&selection, flag);
    }
    if (optind == argc)
        usage_error(&record_command, "name the program to record");
    if (strcmp(request->path, "-") == 0)
        usage_error(&record_command,
                    "standard output belongs to the program: give -o a file or a named pipe");
    draft->settings->tracer = selection_has(&selection, 'e') ? TRACER_NOP : TRACER_FUNCTION_GRAPH;
    int result = selection_apply(&selection, draft, error);
    if (result == 0)
        result = control_check(draft->settings, error);
    return result < 0 ? result : selection_check_tracer(draft->settings, error);
}

static void tick(const struct recorder_totals *totals, bool lingering)
{
    static int lingering_ticks;
    if (lingering && ++lingering_ticks == 5)
        say("the command has ended, but traced children of it still run; Ctrl-C ends the recording");
    /* A line that rewrites itself would garble the program's own output. */
    if (!isatty(STDOUT_FILENO))
        progress_show("recording: %" PRIu64 " calls, %" PRIu64 " events, %s", totals->calls, totals->events,
                      size_text(totals->bytes).text);
}

static int conclude(const struct request *request, const struct session *session, int file_failure)
{
    verdict_of_recording(session->instance, session->launch, (struct verdict_voice){say_sentence, say_error});
    if (session->left_descendants)
        say("some children of the command are still running, and are no longer recorded");
    if (file_failure)
        say("cannot write all of %s: %s; it opens up to its last whole chunk", request->path,
            strerror(-file_failure));
    say_saved(&session->totals, request->path,
              file_failure                   ? "free some space"
              : request->use == TRAIL_FLIGHT ? "-b keeps more"
                                             : "try a larger -b, fewer functions, or --lossless");
    int status = session_exit_status(session);
    return status == 0 && file_failure ? STATUS_FAILED : status;
}

static int record_into(const struct request *request, struct launch *launch, struct live_instance *instance)
{
    struct error error;
    struct output_file file;
    if (output_file_open(&file, request->path, &error) < 0)
        return fail_with(STATUS_FAILED, &error);
    struct session session = {
        .launch = launch,
        .instance = instance,
        .output = file.fd,
        .use = request->use,
        .tick = tick,
    };
    int result = session_run(&session, &error);
    if (result < 0) {
        output_file_discard(&file);
        return fail_with(status_for_launch(result), &error);
    }
    int closed = output_file_close(&file);
    return conclude(request, &session, session.totals.failure ? session.totals.failure : closed);
}

static int run(int argc, char **argv)
{
    struct error error;
    struct request request = {DEFAULT_FILE, TRAIL_STREAMING};
    AUTO_CONTROL struct control draft;
    control_init_draft(&draft);
    if (parse_flags(argc, argv, &request, &draft, &error) < 0)
        return fail_with(STATUS_USAGE, &error);
    struct launch launch;
    int result = launch_init(&launch, argv + optind, &error);
    if (result < 0)
        return fail_with(status_for_launch(result), &error);
    if (program_events_check_filters(launch.program, draft.settings->events[LISTENER_RINGS].filters, &error) <
        0)
        return fail_with(STATUS_USAGE, &error);

    session_hold_signals();
    struct live_trail live;
    if (create_private_trail(&draft, &live, "record", request.use, &error) < 0)
        return fail_with(STATUS_FAILED, &error);
    struct live_instance *instance = NULL;
    int status = live_instance_open(&live, TOP_INSTANCE, &instance, &error) < 0
                     ? fail_with(STATUS_FAILED, &error)
                     : record_into(&request, &launch, instance);
    live_instance_close(instance);
    live_remove(live.name, &error);
    live_close(&live);
    return status;
}

const struct command record_command = {
    .name = "record",
    .summary = "run a program, and save its trace",
    .run = run,
    .help = "usage: ftrail record [FLAG]... [--] CMD [ARGUMENT]...\n"
            "\n"
            "Runs CMD and its children, saves their trace, and exits with CMD's status. The tracer is "
            "function_graph,\n"
            "or nop if -e is given. Each CPU's ring is 32768 KB, or 8192 KB with --flight.\n"
            "\n"
            "  -o FILE               where to save it (trace.trail); an existing one becomes FILE.old\n"
            "  --flight              keep only what the rings hold when CMD ends\n"
            "  --lossless            make the program wait for the recorder, rather than lose records\n"
            "\n" SELECTION_HELP "\n"
            "example: ftrail record -g 'handle_*' --thresh 50 ./server\n",
};
