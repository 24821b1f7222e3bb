/* "ftrail record" runs a program or attaches to one, and saves its trace. */
#include "base/parse.h"
#include "cli/commands/commands.h"
#include "cli/saving.h"
#include "cli/selection.h"
#include "cli/terminal.h"
#include "cli/untraced.h"
#include "cli/why/snapshots.h"
#include "control/access.h"
#include "control/spans.h"
#include "control/triggers.h"
#include "event/hist/save.h"
#include "event/span/definition.h"
#include "match/program_events.h"
#include "record/abandoned.h"
#include "record/diagnostics/diagnostics.h"
#include "record/private_trail.h"
#include "record/session.h"
#include "views/hists.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define MOST_SNAPSHOTS 1000000

enum {
    FLAG_FLIGHT = 0x100,
    FLAG_LOSSLESS,
    FLAG_LOSSY,
    FLAG_SLOWER,
    FLAG_WORST,
    FLAG_MAX_SNAPSHOTS,
    FLAG_FORCE,
    FLAG_PERF,
};

struct recording {
    const char *path;
    enum trail_use use;
    bool is_lossy;
    uint64_t max_snapshots; /* 0 if it was not given */
    pid_t pid;              /* likewise */
    uint64_t duration_ns;
    bool force;
    enum sampling sampling;
    char program[PATH_MAX];
};

static void choose_use(struct recording *recording, enum trail_use use)
{
    if (recording->use != TRAIL_STREAMING && recording->use != use)
        usage_error(&record_command,
                    "--flight overwrites old records and --lossless keeps them all: choose one");
    recording->use = use;
}

/*
 * --slower GLOB:TIME stands for the function trigger GLOB:slower:TIME, and --worst GLOB for GLOB:worst. With
 * a span's name, they stand for the same triggers on its event.
 */
static void add_timing_trigger(struct control *draft, struct selection_flag given)
{
    const char *colon = function_command_colon(given.value);
    if (!*given.value || colon == given.value || (given.flag == FLAG_SLOWER) != (colon != NULL))
        usage_error(&record_command,
                    given.flag == FLAG_SLOWER
                        ? "--slower takes FUNCTION:TIME, such as handle_request:5ms, not '%s'"
                        : "--worst takes a function, not '%s'",
                    given.value);
    struct span name = colon ? span_between(given.value, colon) : span_of(given.value);
    AUTO_FREE char *action = colon ? string_format("slower%s", colon) : string_copy("worst");
    AUTO_FREE char *command = string_format("%.*s:%s", (int)name.length, name.start, action);
    AUTO_FREE char *event = string_format(SPAN_SYSTEM ":%.*s", (int)name.length, name.start);
    struct error error;
    if ((spans_include(draft->settings, name)
             ? triggers_write_for_events(draft, span_of(event), action, &error)
             : triggers_write_for_functions(draft, command, &error)) < 0)
        usage_error(&record_command, "%s", error.text);
}

static void limit_snapshots(struct recording *recording)
{
    if (!parse_u64(optarg, &recording->max_snapshots) || recording->max_snapshots - 1 >= MOST_SNAPSHOTS)
        usage_error(&record_command, "--max-snapshots takes a number from 1 to %d, not '%s'", MOST_SNAPSHOTS,
                    optarg);
}

static void limit_duration(struct recording *recording)
{
    if ((!parse_scaled(optarg, NS_PER_S, &recording->duration_ns) &&
         !parse_duration(optarg, &recording->duration_ns)) ||
        recording->duration_ns - 1 >= INT64_MAX)
        usage_error(&record_command,
                    "-d takes seconds above 0, or a time with its unit such as 200ms, not '%s'", optarg);
}

static enum sampling parse_sampling(void)
{
    static const char *const names[] = {
        [SAMPLING_AUTO] = "auto", [SAMPLING_ALWAYS] = "always", [SAMPLING_NEVER] = "never"};
    for (enum sampling sampling = 0; sampling < COUNT_OF(names); sampling++)
        if (strcmp(optarg, names[sampling]) == 0)
            return sampling;
    usage_error(&record_command, "--perf takes auto, always or never, not '%s'", optarg);
}

static void choose_program(struct recording *recording, const char *command)
{
    if (!command == !recording->pid)
        usage_error(&record_command, command ? "give a program or -P, not both"
                                             : "name the program to record, or a running process with -P");
    if (command && (recording->duration_ns || recording->force))
        usage_error(&record_command,
                    "-d and --force go with -P; a program is recorded to its end, or to Ctrl-C");
    if (command)
        snprintf(recording->program, sizeof recording->program, "%s", command);
    else
        snprintf(recording->program, sizeof recording->program, "/proc/%d/exe", recording->pid);
}

/* A snapshot saves what the rings hold, so taking snapshots implies --flight. */
static void plan_snapshots(struct recording *recording, struct settings *settings, const char *program)
{
    if (!settings->spare_buffers && !recording->max_snapshots &&
        !(recording->use == TRAIL_FLIGHT && program_takes_snapshots(program)))
        return;
    if (recording->use == TRAIL_LOSSLESS)
        usage_error(&record_command, "--lossless keeps every record, so it takes no snapshots and has no "
                                     "latency tracer; use --flight");
    recording->use = TRAIL_FLIGHT;
    if (tracer_has(settings->tracer, TRAIT_KEEPS_MAX_LATENCY))
        return;
    settings->spare_buffers = BUFFER_SET_LIMIT - 1;
    settings->max_snapshots =
        recording->max_snapshots ? (uint32_t)recording->max_snapshots : DEFAULT_MAX_SNAPSHOTS;
}

/* Values come with calls, so asking for them chooses the tracer that they are for. */
static void choose_tracer_for_values(struct settings *settings)
{
    uint64_t options = settings->options & (OPTION_GRAPH_ARGS | OPTION_FUNC_ARGS | OPTION_GRAPH_RETADDR);
    if (settings_ask_for_values(settings))
        settings->tracer =
            tracer_for_calls(options == OPTION_FUNC_ARGS ? CALLS_AS_LIST : CALLS_AS_GRAPH)->traits;
}

static int parse_flags(int argc, char **argv, struct recording *recording, struct control *draft,
                       struct error *error)
{
    static const struct option longs[] = {
        HELP_FLAG,
        SELECTION_FLAGS,
        {"output", required_argument, NULL, 'o'},
        {"flight", no_argument, NULL, FLAG_FLIGHT},
        {"lossless", no_argument, NULL, FLAG_LOSSLESS},
        {"lossy", no_argument, NULL, FLAG_LOSSY},
        {"slower", required_argument, NULL, FLAG_SLOWER},
        {"worst", required_argument, NULL, FLAG_WORST},
        {"max-snapshots", required_argument, NULL, FLAG_MAX_SNAPSHOTS},
        {"force", no_argument, NULL, FLAG_FORCE},
        {"perf", required_argument, NULL, FLAG_PERF},
        {0},
    };
    AUTO_SELECTION struct selection selection = {.command = &record_command};
    AUTO_SELECTION struct selection timing = {0};
    bool wants_graph = false;
    for (int flag;
         (flag = next_flag(&record_command, argc, argv, "+:ho:P:d:" SELECTION_LETTERS, longs)) != -1;) {
        wants_graph |= flag == FLAG_KERNEL_GRAPH || flag == FLAG_PYTHON;
        if (flag == 'o')
            recording->path = optarg;
        else if (flag == FLAG_FLIGHT || flag == FLAG_LOSSLESS)
            choose_use(recording, flag == FLAG_FLIGHT ? TRAIL_FLIGHT : TRAIL_LOSSLESS);
        else if (flag == FLAG_LOSSY)
            recording->is_lossy = true;
        else if (flag == FLAG_SLOWER || flag == FLAG_WORST)
            ARRAY_PUSH(timing.flags, (struct selection_flag){flag, optarg});
        else if (flag == FLAG_MAX_SNAPSHOTS)
            limit_snapshots(recording);
        else if (flag == 'P')
            recording->pid = take_pid(&record_command, optarg);
        else if (flag == 'd')
            limit_duration(recording);
        else if (flag == FLAG_FORCE)
            recording->force = true;
        else if (flag == FLAG_PERF)
            recording->sampling = parse_sampling();
        else
            selection_take(&selection, flag);
    }
    if (recording->is_lossy && recording->use == TRAIL_LOSSLESS)
        usage_error(&record_command, "--lossless makes the program wait and --lossy never does: choose one");
    choose_program(recording, argv[optind]);
    if (strcmp(recording->path, "-") == 0)
        usage_error(&record_command,
                    "standard output belongs to the program: give -o a file or a named pipe");
    /* A snapshot is there to show what the threads did during a slow span. */
    bool wants_calls = !selection_has_events(&selection) || wants_graph ||
                       (timing.flags.count && selection_has(&selection, FLAG_SPAN));
    draft->settings->tracer = tracer_for_calls(wants_calls ? CALLS_AS_GRAPH : CALLS_NOT_RECORDED)->traits;
    draft->program = recording->program;
    draft->warn = say_sentence;
    int result = selection_apply(&selection, draft, error);
    if (!selection_names_tracer(&selection))
        choose_tracer_for_values(draft->settings);
    for (size_t i = 0; i < timing.flags.count && result == 0; i++)
        add_timing_trigger(draft, timing.flags.items[i]);
    draft->settings->max_snapshots = (uint32_t)recording->max_snapshots;
    if (result == 0)
        result = control_check(draft->settings, error);
    return result < 0 ? result : selection_check_tracer(draft->settings, error);
}

static void tick(const struct recorder_totals *totals, bool lingering)
{
    (void)totals;
    static int lingering_ticks;
    if (lingering && ++lingering_ticks == 5)
        say("the command has ended, but traced children of it still run; Ctrl-C ends the recording");
}

static void tick_with_progress(const struct recorder_totals *totals, bool lingering)
{
    tick(totals, lingering);
    progress_show("recording: %" PRIu64 " calls, %" PRIu64 " events, %s", totals->calls, totals->events,
                  size_text(totals->bytes).text);
}

static void say_max_latency(const struct live_instance *instance)
{
    struct trigger_context context = live_instance_trigger_context(instance);
    struct max_latency max_latency;
    const struct tracer *tracer = tracer_of(&instance->settings);
    if (max_latency_read(&context, &max_latency))
        say("the %s %s took %" PRIu64 " us, in %s-%u", instance->settings.thresh_ns ? "last long" : "longest",
            tracer->delay_name, max_latency.ns / NS_PER_US, max_latency.name, max_latency.tid);
    else
        say("no %s was timed%s%s", tracer->delay_name, tracer->no_delay_hint ? "; " : "",
            tracer->no_delay_hint ? tracer->no_delay_hint : "");
}

static void print_hists(const struct live_instance *instance)
{
    if (!settings_triggers_for(&instance->settings, TRIGGER_HIST))
        return;
    struct symbols symbols = {0};
    symbols_load(&symbols, &instance->live->trail);
    /* Standard error has no buffer, and a table may have a hundred thousand rows. */
    FILE *out = fdopen(dup(STDERR_FILENO), "w");
    struct hist_view view = {.symbols = &symbols, .out = out ? out : stderr, .names_events = true};
    progress_clear();
    hist_save_tables(instance, UINT64_MAX, hist_view_print, &view);
    if (out)
        fclose(out);
    say_hist_drops(view.dropped);
    symbols_deinit(&symbols);
}

static const char *cure_for_loss(const struct session *session)
{
    if (session->use == TRAIL_FLIGHT)
        return "-b keeps more";
    if (session->use == TRAIL_LOSSLESS)
        return "the program could not wait for the recorder to save these; try a larger -b";
    return settings_trace_functions(&session->instance->settings)
               ? "try a larger -b, fewer functions, or --lossless"
               : "try a larger -b, fewer events, or --lossless";
}

/* Returns the exit status for a failure of its own, or 0. */
static int conclude(const struct recording *recording, const struct session *session, int file_failure)
{
    print_hists(session->instance);
    say_why_of_snapshots((struct path_list){session->snapshots.paths.items, session->snapshots.paths.count});
    diagnostics_of_recording(session, (struct diagnostics_output){say_sentence, say_error});
    if (session->instance->settings.traces_stack_use)
        access_read(session->instance->live, "stack_trace", false, stderr, &(struct error){0});
    if (tracer_of(&session->instance->settings)->delay_name)
        say_max_latency(session->instance);
    AUTO_FREE char *waits = capture_describe_waits(session->instance);
    if (waits)
        say("%s; profiles leave that out, and --lossy never waits", waits);
    if (session->left_descendants)
        say("some children of the command are still running, and are no longer recorded");
    if (file_failure)
        say("cannot write all of %s: %s; it opens up to its last whole chunk", recording->path,
            strerror(-file_failure));
    say_saved(&session->totals, recording->path, file_failure ? "free some space" : cure_for_loss(session));
    return session->status == 0 && (file_failure || session->has_lost_snapshot) ? STATUS_FAILED : 0;
}

static int record_into(struct recording recording, struct session *session)
{
    struct error error;
    struct output_file file;
    if (open_output_file(&file, recording.path))
        return STATUS_FAILED;
    recording.path = file.name;
    session->output = file.fd;
    session->snapshot_path = file.path ? file.name : DEFAULT_FILE;
    int result = session_run(session, &error);
    if (result < 0) {
        output_file_discard(&file);
        if (session->lacks_processes)
            return STATUS_FAILED;
        return fail_with(session->launch ? status_for_launch(result) : STATUS_FAILED, &error);
    }
    int closed = output_file_close(&file);
    return conclude(&recording, session, session->totals.failure ? session->totals.failure : closed);
}

/* `session` has only its launch or its target set. */
static int record(struct recording *recording, struct control *draft, struct session session)
{
    struct error error;
    const char *program = session.launch ? session.launch->program : recording->program;
    if (program_events_check_filters(program, draft->settings, LISTENER_RINGS, &error) < 0)
        return fail_with(STATUS_USAGE, &error);
    plan_snapshots(recording, draft->settings, program);
    /* A process that is attached to may be serving others, so it waits only if the user says so. */
    if (recording->use == TRAIL_STREAMING && session.launch && !recording->is_lossy)
        recording->use = TRAIL_LOSSLESS;
    session.duration_ns = recording->duration_ns;
    session.use = recording->use;
    session.sampling = recording->sampling;
    /* A line that rewrites itself would garble the program's own output. */
    session.tick = isatty(STDOUT_FILENO) ? tick : tick_with_progress;
    session.say = say_sentence;

    relay_block_signals();
    abandoned_trails_sweep(say_sentence);
    struct live_trail live;
    int result = private_trail_create(draft, &live, "record", recording->use, &error);
    if (result < 0)
        return fail_or_run_untraced(session.launch, result, &error);
    int status = live_instance_open(&live, TOP_INSTANCE, &session.instance, &error) < 0
                     ? fail_with(STATUS_FAILED, &error)
                     : record_into(*recording, &session);
    session_deinit(&session);
    private_trail_destroy(&live, session.instance);
    if (session.lacks_processes)
        run_untraced_for_lack_of_processes(session.launch);
    return status ? status : relay_end_like(session.status);
}

static int run(int argc, char **argv)
{
    struct error error;
    struct recording recording = {.path = DEFAULT_FILE, .use = TRAIL_STREAMING};
    AUTO_CONTROL struct control draft;
    control_init_draft(&draft);
    if (parse_flags(argc, argv, &recording, &draft, &error) < 0)
        return fail_with(STATUS_USAGE, &error);
    if (!recording.pid) {
        struct launch launch;
        int result = launch_init(&launch, argv + optind, &error);
        if (result < 0)
            return fail_with(status_for_launch(result), &error);
        run_untraced_if_limited(&launch, true);
        return record(&recording, &draft, (struct session){.launch = &launch});
    }
    struct target target;
    if (target_open(&target, recording.pid, recording.force, &error) < 0)
        return fail_with(STATUS_FAILED, &error);
    int status = record(&recording, &draft, (struct session){.target = &target});
    target_close(&target);
    return status;
}

const struct command record_command = {
    .name = "record",
    .summary = "run a program or attach to one, and save its trace",
    .run = run,
    .help =
        "usage: ftrail record [FLAG]... [--] CMD [ARGUMENT]...\n"
        "       ftrail record [FLAG]... -P PID [-d SECONDS]\n"
        "\n"
        "Runs CMD and its children, saves their trace, and ends as CMD did. The tracer is\n"
        "function_graph, or none with -e, --probe or --span, unless arguments are asked for too. Each CPU's\n"
        "ring is 32768 KB, or 8192 KB with --flight.\n"
        "\n"
        "  -o FILE               where to save it (trace.trail); an existing one becomes FILE.old\n"
        "  -P PID                attach to a running process instead, and leave it as it was\n"
        "  -d SECONDS            for this long; else until it ends, or until Ctrl-C\n" FORCE_HELP
        "  --flight              keep only what the rings hold when CMD ends\n"
        "  --lossless            make the program wait for the recorder if need be: the default with CMD\n"
        "  --lossy               never make it wait, and lose records instead: the default with -P\n"
        "  --slower GLOB:TIME    with --flight, also save what led up to each longer call or span: "
        "trace-1.trail...\n"
        "  --worst GLOB          the same for the slowest one alone: trace-worst.trail\n"
        "  --max-snapshots N     how many numbered files to save (10); later ones are only counted\n"
        "  --perf WHEN           sample to find untraced time and a crash's place: auto, always or never\n"
        "\n" SELECTION_HELP "\n"
        "example: ftrail record -g 'handle_*' --thresh 50 ./server\n",
};
