/* "ftrail export" writes a trace in the format of another tool. */
#include "views/export/export.h"

#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/interruption.h"
#include "cli/reading.h"
#include "cli/saving.h"
#include "cli/terminal.h"

#include <errno.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FLAG_RAW = FLAG_FIRST_FREE,
    FLAG_BY,
};

static const struct export_format {
    const char *name;
    const char *file; /* the default */
    bool is_binary;
    bool has_lines;
    exporter *write;
    const char *hint; /* printed after the name of the file */
} formats[] = {
    {"perfetto", "trace.pftrace", true, true, export_perfetto, "open it at https://ui.perfetto.dev"},
    {"trace-cmd", "trace.dat", true, false, export_trace_cmd, "trace-cmd report and KernelShark open it"},
    {"flamegraph", "trace.svg", false, true, export_flamegraph, "open it in a browser"},
    {"folded", "-", false, true, export_folded, "its counts are nanoseconds"},
    {"jsonl", "-", false, true, export_jsonl, "DuckDB's read_json() takes it"},
    {"trail", "export.trail", true, false, export_trail, "every reader takes it"},
};

static const struct export_format *format_named(const char *name)
{
    char names[128] = "";
    for (const struct export_format *format = formats; format < formats + COUNT_OF(formats); format++) {
        if (name && strcmp(name, format->name) == 0)
            return format;
        text_append(names, sizeof names, ", ", format->name);
    }
    if (name)
        usage_error(&export_command, "unknown format '%s'; choose one of %s", name, names);
    usage_error(&export_command, "choose a format with -F: %s", names);
}

static bool is_same_file(const char *path, const char *other)
{
    struct stat first;
    struct stat second;
    return stat(path, &first) == 0 && stat(other, &second) == 0 && S_ISREG(first.st_mode) &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

/* An existing output is renamed to OUT.old, which would replace an input of that name. */
static void refuse_to_replace_input(const char *path, struct path_list inputs)
{
    AUTO_FREE char *target = realpath(path, NULL);
    AUTO_FREE char *old_path = target ? string_format("%s.old", target) : NULL;
    struct input_list list;
    input_list_init(&list, inputs, &(struct error){0});
    bool is_input = false;
    bool replaces_input = false;
    for (size_t i = 0; target && i < list.paths.count; i++) {
        const char *input = strcmp(list.paths.items[i], "-") == 0 ? "/dev/stdin" : list.paths.items[i];
        is_input |= is_same_file(target, input);
        replaces_input |= is_same_file(old_path, input);
    }
    input_list_deinit(&list);
    if (is_input)
        usage_error(&export_command, "%s is the input; name another file with -o", path);
    if (replaces_input)
        usage_error(&export_command, "%s would be kept as %s, which is the input; name another file with -o",
                    path, old_path);
}

/* A trail holds records, and these flags choose among what a reader makes of them. */
static void refuse_other_narrowing(const struct reading *reading)
{
    const char *flag = NULL;
    if (reading->functions)
        flag = "--function";
    else if (reading->request.min_duration)
        flag = "--min-duration";
    else if (reading->events.count)
        flag = "-e";
    if (flag)
        usage_error(
            &export_command,
            "-F trail cuts only by --from, --to and --thread; give %s to the command that reads the cut",
            flag);
}

static int save(struct reading *reading, const struct export_format *format, const char *path, const char *by)
{
    struct error error;
    struct output_file file = {.fd = STDOUT_FILENO};
    bool to_stdout = strcmp(path, "-") == 0;
    interruption_guard_file(&file);
    if (!to_stdout && open_output_file(&file, path)) {
        interruption_guard_file(NULL);
        return STATUS_FAILED;
    }
    path = to_stdout ? path : file.name;
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    struct screen screen = {0};
    if (to_stdout)
        screen_open(&screen, false);
    struct export export = {&reading->trace,
                            reading->narrowing,
                            to_stdout ? screen.output : output_create(file.fd, false),
                            progress_of_reading,
                            "",
                            by};
    export.output->colour = false;
    int result = format->write(&export, &error);
    int failure = to_stdout ? screen_finish(&screen) : output_destroy(export.output);
    off_t size = lseek(file.fd, 0, SEEK_CUR);
    interruption_guard_file(NULL);
    if (result < 0 || failure)
        output_file_discard(&file);
    else
        failure = output_file_close(&file);
    if (result < 0)
        return fail_with(STATUS_FAILED, &error);
    if (failure && failure != -EPIPE) {
        say("cannot write %s: %s; choose another file with -o, or narrow the export",
            to_stdout ? "the output" : path, strerror(-failure));
        return STATUS_FAILED;
    }
    if (!to_stdout && size > 0)
        say("%s in %s; %s", size_text((uint64_t)size).text, path, format->hint);
    if (export.warning[0])
        say_sentence(export.warning);
    return 0;
}

static int run(int argc, char **argv)
{
    static const struct option longs[] = {READING_FLAGS,
                                          {"format", required_argument, NULL, 'F'},
                                          {"output", required_argument, NULL, 'o'},
                                          {"raw", no_argument, NULL, FLAG_RAW},
                                          {"by", required_argument, NULL, FLAG_BY},
                                          {0}};
    struct reading reading = {.command = &export_command};
    const char *name = NULL;
    const char *path = NULL;
    const char *by = NULL;
    bool is_raw = false;
    for (int flag;
         (flag = next_flag(&export_command, argc, argv, READING_SHORT_FLAGS "F:o:", longs)) != -1;) {
        if (flag == 'F')
            name = optarg;
        else if (flag == 'o')
            path = optarg;
        else if (flag == FLAG_RAW)
            is_raw = true;
        else if (flag == FLAG_BY)
            by = optarg;
        else
            reading_take_flag(&reading, flag);
    }
    const struct export_format *format = format_named(name);
    path = path ? path : format->file;
    if (format->is_binary && strcmp(path, "-") == 0 && isatty(STDOUT_FILENO))
        usage_error(&export_command, "%s is not for a terminal; name a file with -o", format->name);
    if (reading.shows_lines && !format->has_lines)
        usage_error(&export_command, "-F %s has no place for files and lines; leave out --lines",
                    format->name);
    if (by && format->write != export_flamegraph && format->write != export_folded)
        usage_error(&export_command, "-F %s has each call's own values; --by is for flamegraph and folded",
                    format->name);
    if (format->write == export_trail)
        refuse_other_narrowing(&reading);
    if (!reading.live_name && strcmp(path, "-") != 0)
        refuse_to_replace_input(path, reading_paths(argc, argv));
    int status = reading_open(&reading, argc, argv);
    if (status)
        return status;
    reading.trace.keeps_overhead = is_raw;
    status = save(&reading, format, path, by);
    reading_say_losses(&reading.trace);
    reading_close(&reading);
    return status;
}

const struct command export_command = {
    .name = "export",
    .summary = "write a trace for Perfetto, KernelShark, a browser or a database",
    .run = run,
    .help =
        "usage: ftrail export -F FORMAT [-o OUT] [FLAG]... [FILE]...\n"
        "\n"
        "  -F perfetto          for ui.perfetto.dev (trace.pftrace)\n"
        "  -F trace-cmd         for trace-cmd report and KernelShark (trace.dat)\n"
        "  -F flamegraph        an SVG with zoom and search (trace.svg)\n"
        "  -F folded            each stack with its nanoseconds (standard output)\n"
        "  -F jsonl             one flat record a line (standard output)\n"
        "  -F trail             a .trail file: the inputs merged, and cut by time or thread (export.trail)\n"
        "  --by FIELD           in flamegraph and folded, a frame for each value of that argument or field\n"
        "  --raw                leave the hooks' own cost in flamegraph and folded; the others always have "
        "it\n"
        "  -o OUT               where to write it, or -; an existing file becomes OUT.old\n" READING_HELP "\n"
        "example: ftrail export -F perfetto --min-duration 10us\n",
};
