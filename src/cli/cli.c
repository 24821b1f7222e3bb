#include "cli/cli.h"

#include "base/memory.h"
#include "base/text.h"
#include "cli/terminal.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define MESSAGE_MAX_BYTES 2048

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

int fail_with(int status, const struct error *error)
{
    say_sentence(error->text);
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

int next_flag(const struct command *command, int argc, char **argv, const char *flags,
              const struct option *longs)
{
    opterr = 0;
    int flag = getopt_long(argc, argv, flags, longs, NULL);
    if (flag == 'h') {
        fputs(command->help, stdout);
        exit(0);
    }
    if (flag == ':')
        usage_error(command, "%s needs a value", argv[optind - 1]);
    if (flag == '?' && optopt > 0 && optopt < 0x80 && strncmp(argv[optind - 1], "--", 2) != 0)
        usage_error(command, "unknown flag -%c", optopt);
    if (flag == '?')
        usage_error(command, "unknown flag %s", argv[optind - 1]);
    return flag;
}

const char *chosen_trail_name(const char *given)
{
    const char *inherited = getenv(TRAIL_NAME_VARIABLE);
    return given ? given : inherited && *inherited ? inherited : "default";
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
    say("%" PRIu64 " call%s, %" PRIu64 " records lost%s, %s in %s; next: ftrail report%s", totals->calls,
        totals->calls == 1 ? "" : "s", lost, cure, size_text(totals->bytes).text, path, argument);
}
