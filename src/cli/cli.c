#include "cli/cli.h"

#include "base/memory.h"
#include "base/parse.h"
#include "base/text.h"
#include "cli/terminal.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define MESSAGE_MAX_BYTES 2048
#define NAME_ATTEMPTS 100

void say_sentence(const char *sentence)
{
    progress_clear();
    AUTO_FREE char *safe = text_escape(sentence);
    fprintf(stderr, "ftrail: %s\n", safe);
}

void say(const char *format, ...)
{
    char text[MESSAGE_MAX_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    say_sentence(text);
}

void say_error(const struct error *error)
{
    say_sentence(error->text);
    if (error->reason)
        fprintf(stderr, "%s\n%*s^\nparse_error: %s\n", error->subject, (int)error->caret, "", error->reason);
}

int fail_with(int status, const struct error *error)
{
    say_error(error);
    return status;
}

void usage_error(const struct command *command, const char *format, ...)
{
    char text[MESSAGE_MAX_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    say("%s; see 'ftrail %s --help'", text, command->name);
    exit(STATUS_USAGE);
}

/*
 * A later value of a setting, such as a size, overrides an earlier one, so that an alias can hold defaults.
 * These flags name what to work on, and whoever gives one twice expects both values to count.
 */
static void refuse_second_value(const struct command *command, int flag, const struct option *longs)
{
    static struct {
        const char *name;
        const char *subject;
        const char *value;
    } singles[] = {
        {"-P", "process", NULL},    {"-t", "live trail", NULL},   {"--output", "file", NULL},
        {"--report", "file", NULL}, {"--format", "format", NULL}, {"--cpu-list", "list, such as 0,2-3", NULL},
        {"--only", "glob", NULL},   {"--sort", "column", NULL},   {"--from", "time", NULL},
        {"--to", "time", NULL},
    };
    while (longs->name && longs->val != flag)
        longs++;
    AUTO_FREE char *name = longs->name ? string_format("--%s", longs->name) : string_format("-%c", flag);
    for (size_t i = 0; optarg && i < COUNT_OF(singles); i++) {
        if (strcmp(singles[i].name, name) != 0)
            continue;
        if (singles[i].value && strcmp(singles[i].value, optarg) != 0)
            usage_error(command, "%s was given both '%s' and '%s', but takes one %s", name, singles[i].value,
                        optarg, singles[i].subject);
        singles[i].value = optarg;
    }
}

void print_command_help(const struct command *command)
{
    const char *mark = strstr(command->help, TRACER_NAMES_MARK);
    if (!mark) {
        fputs(command->help, stdout);
        return;
    }
    printf("%.*s", (int)(mark - command->help), command->help);
    for (size_t i = 0; tracers[i]; i++)
        printf("%s%s", i ? ", " : "", tracers[i]->name);
    fputs(mark + strlen(TRACER_NAMES_MARK), stdout);
}

int next_flag(const struct command *command, int argc, char **argv, const char *flags,
              const struct option *longs)
{
    opterr = 0;
    int flag = getopt_long(argc, argv, flags, longs, NULL);
    if (flag == 'h') {
        print_command_help(command);
        exit(0);
    }
    if (flag == ':')
        usage_error(command, "%s needs a value", argv[optind - 1]);
    if (flag == '?' && optopt > 0 && optopt < 0x80 && strncmp(argv[optind - 1], "--", 2) != 0)
        usage_error(command, "unknown flag -%c", optopt);
    if (flag == '?')
        usage_error(command, "unknown flag %s", argv[optind - 1]);
    if (flag != -1)
        refuse_second_value(command, flag, longs);
    return flag;
}

pid_t take_pid(const struct command *command, const char *text)
{
    uint64_t pid;
    if (!parse_u64(text, &pid) || pid - 1 >= INT32_MAX)
        usage_error(command, "a process is named by its id, such as 4242, not '%s'", text);
    return (pid_t)pid;
}

const char *take_trail_flag(const struct command *command, int argc, char **argv)
{
    static const struct option longs[] = {HELP_FLAG, {0}};
    const char *name = NULL;
    while (next_flag(command, argc, argv, command == &shell_command ? "+:ht:" : ":ht:", longs) != -1)
        name = optarg;
    return live_chosen_name(name);
}

int open_live_instance(struct live_trail *live, struct control *control, const char *name,
                       struct error *error)
{
    size_t length = name[0] == '.' || name[0] == '/' ? strlen(name) : strcspn(name, "/");
    AUTO_FREE char *trail = string_format("%.*s", (int)length, name);
    int result = live_open(live, trail, error);
    if (result == 0 && (result = control_init(control, live, span_of(name + length + (name[length] != '\0')),
                                              false, error)) < 0)
        live_close(live);
    if (result == 0 && live_check_refusals(live, error) < 0)
        say_error(error);
    return result;
}

int create_private_trail(struct control *draft, struct live_trail *live, const char *purpose,
                         enum trail_use use, struct error *error)
{
    /* A killed command leaves its trail behind, and its pid may come round again. */
    int result = -EEXIST;
    for (int attempt = 0; result == -EEXIST && attempt < NAME_ATTEMPTS; attempt++) {
        AUTO_FREE char *name = attempt ? string_format("%s-%d.%d", purpose, getpid(), attempt)
                                       : string_format("%s-%d", purpose, getpid());
        result = control_create_trail(draft, live, name, use, error);
    }
    return result;
}

bool open_output_file(struct output_file *file, const char *path)
{
    struct error error;
    bool is_open = output_file_open(file, path, &error) == 0;
    if (!is_open)
        say_error(&error);
    else if (file->is_numbered)
        say("another command is writing %s, so this one writes %s", path, file->name);
    return is_open;
}

int status_for_launch(int failure)
{
    return failure == -ENOENT ? STATUS_NOT_FOUND : failure == -EACCES ? STATUS_CANNOT_RUN : STATUS_FAILED;
}

int finish_output(void)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return 0;
    say("cannot write the output: %s", strerror(errno));
    return STATUS_FAILED;
}

struct size_text size_text(uint64_t bytes)
{
    static const char *const units[] = {"KB", "MB", "GB", "TB"};
    double amount = (double)bytes / KB;
    size_t unit = 0;
    for (; amount >= KB && unit + 1 < COUNT_OF(units); unit++)
        amount /= KB;
    struct size_text size;
    snprintf(size.text, sizeof size.text, "%.1f %s", amount, units[unit]);
    return size;
}

/* The argument that names `path` to a shell; empty for the default. */
static char *path_argument(const char *path)
{
    if (strcmp(path, DEFAULT_FILE) == 0)
        return string_copy("");
    const char *quote = strpbrk(path, " \t'$&;|<>()*?[]#!") ? (strchr(path, '\'') ? "\"" : "'") : "";
    return string_format(" %s%s%s%s", quote, path[0] == '-' ? "./" : "", path, quote);
}

void say_saved(const struct recorder_totals *totals, const char *path, const char *cure_for_loss)
{
    uint64_t lost = totals->overwritten + totals->dropped + totals->unsaved;
    AUTO_FREE char *cure = lost ? string_format(" (%s)", cure_for_loss) : string_copy("");
    AUTO_FREE char *argument = path_argument(path);
    AUTO_FREE char *calls =
        string_format("%" PRIu64 " call%s, ", totals->calls, totals->calls == 1 ? "" : "s");
    AUTO_FREE char *events =
        string_format("%" PRIu64 " event%s, ", totals->events, totals->events == 1 ? "" : "s");
    say("%s%s%" PRIu64 " records lost%s, %s in %s; next: ftrail report%s",
        totals->calls || !totals->events ? calls : "", totals->events ? events : "", lost, cure,
        size_text(totals->bytes).text, path, argument);
}
