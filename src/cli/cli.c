#include "cli/cli.h"

#include "base/memory.h"
#include "base/name_table.h"
#include "base/parse.h"
#include "base/text.h"
#include "cli/terminal.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define MESSAGE_MAX_BYTES 2048

static const char *unwanted_start;

void say_nothing_that_starts(const char *start)
{
    unwanted_start = start;
}

void say_sentence(const char *sentence)
{
    if (unwanted_start && span_starts_with(span_of(sentence), unwanted_start))
        return;
    progress_clear();
    AUTO_FREE char *safe = text_escape(sentence);
    fprintf(stderr, "ftrail: %s\n", safe);
}

void say_once(const char *sentence)
{
    static struct name_table said;
    size_t count = said.names.count;
    if (name_table_number(&said, span_of(sentence)) == count)
        say_sentence(sentence);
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
 * But the flags listed here name what to work on. A user who gives one of them twice expects both values to
 * count, so that is refused.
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
        exit(finish_output());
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
    while (next_flag(command, argc, argv, ":ht:", longs) != -1)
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

int status_for_launch(int failure)
{
    if (failure == -ENOENT)
        return STATUS_NOT_FOUND;
    return failure == -EACCES ? STATUS_CANNOT_RUN : STATUS_FAILED;
}

int status_of_output(int failure)
{
    /* EPIPE only means that the reader has seen enough, which is no error. */
    if (!failure || failure == -EPIPE)
        return 0;
    say("cannot write the output: %s", strerror(-failure));
    return STATUS_FAILED;
}

int finish_output(void)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return 0;
    say("cannot write the output: %s", strerror(errno));
    return STATUS_FAILED;
}
