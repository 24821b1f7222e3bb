#include "base/memory.h"
#include "cli/cli.h"
#include "cli/terminal.h"
#include "control/files.h"
#include "control/session.h"
#include "control/verdict.h"
#include "store/output_file.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define NAME_ATTEMPTS 100

enum {
    FLAG_FLIGHT = 0x100,
    FLAG_LOSSLESS,
    FLAG_SET,
    FLAG_DEPTH,
    FLAG_THRESH,
    FLAG_GRAPH_NOTRACE,
};

/* Each of these is a short way to write a control file. */
static const struct {
    int flag;
    const char *file;
} select_flags[] = {
    {'p', "current_tracer"},         {'l', "set_ftrace_filter"},
    {'n', "set_ftrace_notrace"},     {'g', "set_graph_function"},
    {'b', "buffer_size_kb"},         {'C', "trace_clock"},
    {'O', "trace_options"},          {FLAG_DEPTH, "max_graph_depth"},
    {FLAG_THRESH, "tracing_thresh"}, {FLAG_GRAPH_NOTRACE, "set_graph_notrace"},
};

struct request {
    struct settings settings;
    const char *path;
    enum trail_use use;
};

static int write_setting(struct settings *settings, int flag, char *value, struct error *error)
{
    const char *file = NULL;
    for (size_t i = 0; i < COUNT_OF(select_flags); i++)
        if (select_flags[i].flag == flag)
            file = select_flags[i].file;
    if (!file)
        file = strsep(&value, "=");
    if (!value)
        usage_error(&record_command, "--set takes FILE=VALUE");
    /* An unset shell variable must not turn a narrow trace into one of everything. */
    if (!value[strspn(value, " \t\r\n")])
        usage_error(&record_command, "the value for %s is empty", file);
    return control_write(settings, file, value, WRITE_APPEND, error);
}

static void choose_use(struct request *request, enum trail_use use)
{
    if (request->use != TRAIL_STREAMING && request->use != use)
        usage_error(&record_command,
                    "--flight overwrites old records and --lossless keeps them all: choose one");
    request->use = use;
}

static int parse_flags(int argc, char **argv, struct request *request, struct error *error)
{
    static const struct option longs[] = {
        HELP_FLAG,
        {"output", required_argument, NULL, 'o'},
        {"flight", no_argument, NULL, FLAG_FLIGHT},
        {"lossless", no_argument, NULL, FLAG_LOSSLESS},
        {"set", required_argument, NULL, FLAG_SET},
        {"max-graph-depth", required_argument, NULL, FLAG_DEPTH},
        {"thresh", required_argument, NULL, FLAG_THRESH},
        {"graph-notrace", required_argument, NULL, FLAG_GRAPH_NOTRACE},
        {0},
    };
    control_defaults(&request->settings);
    request->settings.tracer = TRACER_FUNCTION_GRAPH;
    request->path = DEFAULT_FILE;
    request->use = TRAIL_STREAMING;
    for (int flag; (flag = next_flag(&record_command, argc, argv, "+:ho:p:l:n:g:b:C:O:", longs)) != -1;) {
        if (flag == 'o')
            request->path = optarg;
        else if (flag == FLAG_FLIGHT || flag == FLAG_LOSSLESS)
            choose_use(request, flag == FLAG_FLIGHT ? TRAIL_FLIGHT : TRAIL_LOSSLESS);
        else if (write_setting(&request->settings, flag, optarg, error) < 0)
            return -EINVAL;
    }
    if (optind == argc)
        usage_error(&record_command, "name the program to record");

    if (strcmp(request->path, "-") == 0)
        usage_error(&record_command,
                    "standard output belongs to the program: give -o a file or a named pipe");
    return control_check(&request->settings, error);
}

static void tick(const struct recorder_totals *totals, bool lingering)
{
    static int lingering_ticks;
    if (lingering && ++lingering_ticks == 5)
        say("the command has ended, but traced children of it still run; Ctrl-C ends the recording");
    /* A line that rewrites itself would garble the program's own output. */
    if (!isatty(STDOUT_FILENO))
        progress_show("recording: %" PRIu64 " calls, %s", totals->calls, size_text(totals->bytes).text);
}

static int create_trail(struct live_trail *live, const struct request *request, struct error *error)
{
    /* A killed recorder leaves its trail behind, and its pid may come round again. */
    int result = -EEXIST;
    for (int attempt = 0; result == -EEXIST && attempt < NAME_ATTEMPTS; attempt++) {
        AUTO_FREE char *name =
            attempt ? string_format("record-%d.%d", getpid(), attempt) : string_format("record-%d", getpid());
        result = live_create(live, name, &request->settings, request->use, error);
    }
    return result;
}

static int status_for_launch(int failure)
{
    return failure == -ENOENT ? STATUS_NOT_FOUND : failure == -EACCES ? STATUS_CANNOT_RUN : STATUS_FAILED;
}

static int conclude(const struct request *request, const struct session *session, int file_failure)
{
    verdict_of_recording(&session->live->trail, &request->settings, session->launch, say_sentence);
    if (session->left_descendants)
        say("some children of the command are still running, and are no longer recorded");
    if (file_failure)
        say("cannot write all of %s: %s; it opens up to its last whole chunk", request->path,
            strerror(-file_failure));
    say_saved(&session->totals, request->path,
              file_failure                   ? "free some space"
              : request->use == TRAIL_FLIGHT ? "-b keeps more"
                                             : "try a larger -b, fewer functions, or --lossless");
    int status =
        WIFSIGNALED(session->status) ? 128 + WTERMSIG(session->status) : WEXITSTATUS(session->status);
    return status == 0 && file_failure ? STATUS_FAILED : status;
}

static int record_into(const struct request *request, struct launch *launch, struct live_trail *live)
{
    struct error error;
    struct output_file file;
    if (output_file_open(&file, request->path, &error) < 0)
        return fail_with(STATUS_FAILED, &error);
    struct session session = {
        .launch = launch,
        .live = live,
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
    AUTO_FREE struct request *request = allocate_zeroed(1, sizeof *request);
    if (parse_flags(argc, argv, request, &error) < 0)
        return fail_with(STATUS_USAGE, &error);
    struct launch launch;
    int result = launch_init(&launch, argv + optind, &error);
    if (result < 0)
        return fail_with(status_for_launch(result), &error);

    session_hold_signals();
    struct live_trail live;
    if (create_trail(&live, request, &error) < 0)
        return fail_with(STATUS_FAILED, &error);
    int status = record_into(request, &launch, &live);
    launch_deinit(&launch);
    live_remove(live.name, &error);
    live_close(&live);
    return status;
}

const struct command record_command = {
    .name = "record",
    .summary = "run a program, and save its trace",
    .run = run,
    .help =
        "usage: ftrail record [FLAG]... [--] CMD [ARGUMENT]...\n"
        "\n"
        "Runs CMD and its children, saves their trace, and exits with CMD's status.\n"
        "\n"
        "  -o FILE               where to save it (trace.trail); an existing one becomes FILE.old\n"
        "  --flight              keep only what the rings hold when CMD ends\n"
        "  --lossless            make the program wait for the recorder, rather than lose records\n"
        "\n"
        "  -p TRACER             function_graph (the default), function or nop\n"
        "  -l GLOB               trace only these functions\n"
        "  -n GLOB               never trace these functions\n"
        "  -g GLOB               trace only these calls, and what they call\n"
        "  --graph-notrace GLOB  leave out these calls, and what they call\n"
        "  --max-graph-depth N   leave out calls nested deeper than N\n"
        "  --thresh MICROSECONDS leave out shorter calls\n"
        "  -b KB                 the size of each CPU's ring (32768; 8192 with --flight)\n"
        "  -C CLOCK              local (the default), global, counter, mono, mono_raw, boot, tai, x86-tsc\n"
        "  -O OPTION             prefault, nooverwrite, or a default for 'ftrail report'\n"
        "  --set FILE=VALUE      write a control file by its name\n"
        "\n"
        "example: ftrail record -g 'handle_*' --thresh 50 ./server\n",
};
