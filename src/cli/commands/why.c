/* "ftrail why" compares a function's slow calls with its typical ones, and may record them first. */
#include "base/parse.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/memory_limit.h"
#include "cli/reading.h"
#include "cli/terminal.h"
#include "cli/why/recording.h"
#include "cli/why/snapshots.h"
#include "cli/why/subject.h"
#include "match/unmatched.h"
#include "read/caveats.h"
#include "views/tables/function_names.h"

#include <string.h>
#include <sys/stat.h>

#define MOST_CANDIDATES 10
#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+=:,./-"

enum {
    FLAG_JSON = FLAG_FIRST_FREE,
    FLAG_SLOWER,
    FLAG_AGAINST,
    FLAG_FORCE,
    FLAG_LOSSLESS,
    FLAG_LOSSY,
};

struct why_arguments {
    struct reading reading;
    struct why_request request;
    struct why_recording recording;
    char *against;
    char *span; /* the name in the last --span */
    bool is_json;
};

static const struct option longs[] = {
    HELP_FLAG,
    SELECTION_FLAGS,
    {"thread", required_argument, NULL, FLAG_THREAD},
    {"from", required_argument, NULL, FLAG_FROM},
    {"to", required_argument, NULL, FLAG_TO},
    {"debug-dir", required_argument, NULL, FLAG_DEBUG_DIR},
    {"no-pager", no_argument, NULL, FLAG_NO_PAGER},
    {"json", no_argument, NULL, FLAG_JSON},
    {"slower", required_argument, NULL, FLAG_SLOWER},
    {"against", required_argument, NULL, FLAG_AGAINST},
    {"output", required_argument, NULL, 'o'},
    {"force", no_argument, NULL, FLAG_FORCE},
    {"lossless", no_argument, NULL, FLAG_LOSSLESS},
    {"lossy", no_argument, NULL, FLAG_LOSSY},
    {0},
};

static void pass_to_record(struct why_arguments *arguments, int flag)
{
    struct why_recording *recording = &arguments->recording;
    const struct option *option = longs;
    while (option->name && option->val != flag)
        option++;
    ARRAY_PUSH(recording->flags,
               option->name ? string_format("--%s", option->name) : string_format("-%c", flag));
    if (optarg)
        ARRAY_PUSH(recording->flags, string_copy(optarg));
    recording->has_budget |= flag == FLAG_BUDGET;
    recording->has_filter |= flag == 'l';
    recording->pid = flag == 'P' ? optarg : recording->pid;
    if (flag == FLAG_SPAN && optarg) {
        free(arguments->span);
        const char *name = optarg + strspn(optarg, BLANKS);
        arguments->span = string_format("%.*s", (int)strcspn(name, "=" BLANKS), name);
    }
}

static void take_flag(struct why_arguments *arguments, int flag)
{
    if (flag == FLAG_SLOWER &&
        (!parse_duration(optarg, &arguments->request.slower_ns) || !arguments->request.slower_ns))
        usage_error(&why_command, "--slower takes a time above 0 with its unit, such as 5ms, not '%s'",
                    optarg);
    if (flag == FLAG_THRESH)
        usage_error(&why_command,
                    "--thresh would leave out the typical calls; give --slower TIME, or --budget");
    if (flag == FLAG_JSON)
        arguments->is_json = true;
    else if (flag == FLAG_AGAINST)
        arguments->against = optarg;
    else if (flag == 'o')
        arguments->recording.path = optarg;
    else if (flag == 't' || (flag >= FLAG_FUNCTION && flag < FLAG_FIRST_FREE))
        reading_take_flag(&arguments->reading, flag);
    else if (flag != FLAG_SLOWER)
        pass_to_record(arguments, flag);
}

/* A program or a folder may well be named like a function, and is no trace. */
static bool names_input(char *word)
{
    const char *dot = strrchr(word, '.');
    struct stat status;
    if (strcmp(word, "-") == 0 || (dot && strcmp(dot, ".trail") == 0) ||
        (strchr(word, '/') && !strstr(word, "operator")))
        return true;
    if (stat(word, &status) < 0 || (S_ISREG(status.st_mode) && (!dot || (status.st_mode & S_IXUSR))))
        return false;
    struct input_list files;
    bool has_files = input_list_init(&files, (struct path_list){&word, 1}, &(struct error){0}) == 0;
    input_list_deinit(&files);
    return has_files;
}

static char *append_quoted(char *text, const char *word)
{
    AUTO_FREE char *before = text;
    AUTO_FREE char *safe = text_escape(word);
    if (!safe[strspn(safe, PLAIN_CHARACTERS)])
        return string_format("%s %s", before, safe);
    text = allocate_zeroed(strlen(before) + 4 * strlen(safe) + 4, 1);
    char *end = stpcpy(stpcpy(text, before), " '");
    for (const char *at = safe; *at; at++)
        end = *at == '\'' ? stpcpy(end, "'\\''") : mempcpy(end, at, 1);
    *end = '\'';
    return text;
}

static char *words_for_input(const struct reading *reading, struct path_list paths)
{
    char *text = string_copy("");
    if (reading->live_name)
        return append_quoted(append_quoted(text, "-t"), reading->live_name);
    for (size_t i = 0; i < paths.count && (paths.count > 1 || strcmp(paths.items[0], DEFAULT_FILE) != 0); i++)
        text = append_quoted(text, paths.items[i]);
    return text;
}

static int list_candidates(struct why_arguments *arguments, const char *input)
{
    struct reading *reading = &arguments->reading;
    struct error error;
    if (why_check_trace(&reading->trace, &error) < 0)
        return fail_with(STATUS_FAILED, &error);
    struct why_candidates candidates;
    struct table table = {0};
    struct screen screen;
    why_candidates_init(&candidates, &reading->trace, reading->narrowing, progress_of_reading);
    why_candidates_tabulate(&candidates, &table);
    table_keep_functions(&table, &reading->trace.symbols, NULL, MOST_CANDIDATES);
    table_present_names(&table, &reading->trace.symbols, NAMES_SHORT);
    screen_open(&screen, !reading->no_pager && !arguments->is_json);
    if (arguments->is_json) {
        why_candidates_print_json(&candidates, MOST_CANDIDATES, screen.output);
    } else if (candidates.all.count) {
        AUTO_FREE char *name = append_quoted(
            string_copy(""), table_row(&table, why_candidates_best(&candidates, MOST_CANDIDATES))->text);
        output_format(screen.output,
                      "These have the slow calls that cost the most, beyond a typical call's time:\n\n");
        table_print(&table, TABLE_FOR_PEOPLE, screen.output);
        output_format(screen.output, "\nAsk about one: ftrail why%s%s\n", name, input);
    } else {
        output_format(screen.output,
                      "No function has calls that stand clear of its others. Record for longer, or see where "
                      "all the time goes: ftrail profile%s\n",
                      input);
    }
    table_deinit(&table);
    why_candidates_deinit(&candidates);
    return screen_close(&screen);
}

static int answer(struct why_arguments *arguments, struct snapshot_set *snapshots, const char *input)
{
    struct reading *reading = &arguments->reading;
    struct why why;
    struct error error;
    int status = 0;
    snapshot_set_ask(snapshots, &arguments->request);
    if (why_init(&why, (struct why_side){&reading->trace, reading->narrowing}, arguments->request, &error) <
        0) {
        /* This knows more of why a name matches nothing, such as that its library was not traced. */
        if (why_check_trace(&reading->trace, &(struct error){0}) == 0 && *arguments->request.subject &&
            !strpbrk(arguments->request.subject, BLANKS))
            unmatched_check_glob(&reading->trace.symbols, span_of(arguments->request.subject), &error);
        status = fail_with(STATUS_FAILED, &error);
    } else {
        snapshot_set_match(snapshots, &why);
        struct why_view view = {&why, input, snapshots->all.items, snapshots->all.count};
        struct screen screen;
        screen_open(&screen, !reading->no_pager && !arguments->is_json);
        (arguments->is_json ? why_print_json : why_print_text)(&view, screen.output);
        status = screen_close(&screen);
    }
    why_deinit(&why);
    return status;
}

static int read_and_answer(struct why_arguments *arguments, int argc, char **argv)
{
    struct reading *reading = &arguments->reading;
    struct path_list paths = reading_paths(argc, argv);
    struct snapshot_set snapshots = {0};
    int status = reading_open(reading, argc, argv);
    if (status)
        return status;
    if (!reading->live_name && !arguments->against && trace_has_snapshots(&reading->trace))
        snapshot_set_init(&snapshots, paths);
    const char *subject = arguments->request.subject;
    if (snapshots.all.count && subject && strcmp(subject, snapshots.all.items[0].subject) != 0)
        snapshot_set_deinit(&snapshots);
    AUTO_FREE char *input = words_for_input(reading, paths);
    if (!subject && !snapshots.all.count && arguments->request.slower_ns)
        usage_error(&why_command, "--slower needs a function or a span to ask about");
    status = subject || snapshots.all.count ? answer(arguments, &snapshots, input)
                                            : list_candidates(arguments, input);
    if (!snapshots.all.count)
        reading_say_losses(&reading->trace);
    reading->shows_caveats_itself |= snapshots.all.count != 0;
    snapshot_set_deinit(&snapshots);
    reading_close(reading);
    return status;
}

/* The old trace is opened first, since a new recording may take its name. */
static int open_old(struct why_arguments *arguments, struct trace *trace)
{
    struct error error;
    struct narrowing_request request = {.threads = arguments->reading.threads};
    if (inputs_open(trace, (struct path_list){&arguments->against, 1}, &error) < 0)
        return fail_with(STATUS_FAILED, &error);
    reading_use_debug_files(&arguments->reading, trace);
    if (narrowing_create(trace, &request, &arguments->request.against.narrowing, &error) < 0) {
        trace_close(trace);
        return fail_with(STATUS_FAILED, &error);
    }
    arguments->request.against.trace = trace;
    return 0;
}

static void check_arguments(struct why_arguments *arguments, bool has_files)
{
    struct why_recording *recording = &arguments->recording;
    bool records = recording->command || recording->pid;
    if (recording->command && !*recording->command)
        usage_error(&why_command, "name the program to record after --");
    if (records && (has_files || arguments->reading.live_name))
        usage_error(&why_command, "give a trace to read or a program to record, not both");
    if (!records && (recording->flags.count || recording->path))
        usage_error(&why_command, "%s is for recording; name a program after --, or a process with -P",
                    recording->flags.count ? recording->flags.items[0] : "-o");
    if (arguments->against && arguments->request.slower_ns)
        usage_error(
            &why_command,
            "--against compares all calls with the old ones, and --slower some with the rest: choose one");
    const char *subject = arguments->request.subject;
    subject = subject ? subject : arguments->span;
    arguments->request.subject = !subject && arguments->against ? "main" : subject;
    recording->function = arguments->span && strcmp(subject, arguments->span) == 0 ? NULL : subject;
    recording->path = recording->path ? recording->path : DEFAULT_FILE;
    recording->keeps_output_clear = arguments->is_json;
}

static int run(int argc, char **argv)
{
    struct why_arguments arguments = {.reading.command = &why_command,
                                      .request.progress = progress_of_reading};
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--") == 0) {
            arguments.recording.command = argv + i + 1;
            argc = i;
        }
    }
    for (int flag; (flag = next_flag(&why_command, argc, argv, ":ht:o:P:d:" SELECTION_LETTERS, longs)) != -1;)
        take_flag(&arguments, flag);
    if (optind < argc && !names_input(argv[optind]))
        arguments.request.subject = argv[optind++];
    check_arguments(&arguments, optind < argc);

    /* A field that tells slow calls from the rest beyond chance has been written, whatever the code shows. */
    say_nothing_that_starts(SAID_OF_STALE_FIELDS);
    struct trace old;
    int status = arguments.against ? open_old(&arguments, &old) : 0;
    char *saved[] = {(char *)arguments.recording.path, NULL};
    if (status == 0 && (arguments.recording.command || arguments.recording.pid)) {
        status = why_record(&arguments.recording);
        /* The recorder has said what the trace lacks. */
        arguments.reading.shows_caveats_itself = true;
        argv = saved;
        argc = 1;
        optind = 0;
    }
    if (status == 0)
        status = read_and_answer(&arguments, argc, argv);
    if (arguments.request.against.trace) {
        caveats_of_trace(&old, say_once);
        narrowing_destroy(arguments.request.against.narrowing);
        trace_close(&old);
    }
    why_recording_deinit(&arguments.recording);
    free(arguments.span);
    return status;
}

const struct command why_command = {
    .name = "why",
    .summary = "say what made a function's slow calls slow",
    .run = run,
    .help =
        "usage: ftrail why [FLAG]... [FUNCTION|SPAN] [FILE]...\n"
        "       ftrail why [FLAG]... [FUNCTION] -- CMD [ARGUMENT]...\n"
        "       ftrail why [FLAG]... [FUNCTION] -P PID [-d SECONDS]\n"
        "\n"
        "Compares the slow calls of a function or a span with its typical ones, and says where the extra\n"
        "time went: a rare path, more calls, a lock and who held it, a sleep, page faults, a queue. With "
        "CMD\n"
        "or -P, it first records what it needs, the function's arguments included. With no FUNCTION, it\n"
        "lists those whose slow calls cost the most, or explains the snapshots of 'record --slower'.\n"
        "\n"
        "  --slower TIME        the slow calls are those that last this long, and not those that stand "
        "clear\n"
        "  --against OLD        compare all calls with those in an older trace\n"
        "  --json               for programs. The standard output of CMD then goes to standard "
        "error\n" READING_INPUT_HELP "  --thread TID|NAME    only the calls of these threads\n"
        "  --from TIME          only the calls from then on, as for 'ftrail report'\n"
        "  --to TIME            likewise\n" DEBUG_DIR_HELP
        "  --no-pager           print straight to the terminal\n"
        "\n"
        "  -o FILE              where to save a new trail (trace.trail)\n"
        "  -P PID               attach to a running process, and leave it as it was\n"
        "  -d SECONDS           for this long; else until it ends, or until Ctrl-C\n"
        "  --budget PERCENT     the share of CPU time that tracing may cost (100, or 10 with -P)\n"
        "  --lossless, --lossy  whether the program may wait for the recorder: it may not with -P\n"
        "  --span DEFINITION    ask about the time from one event or function to another\n"
        "\n"
        "It also takes the flags of 'ftrail record' that choose what to trace, such as -l, --probe and "
        "--python.\n"
        "\n"
        "example: ftrail why handle_request -P 4312 -d 10\n",
};
