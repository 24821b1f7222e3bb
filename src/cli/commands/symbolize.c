/* "ftrail symbolize" looks up a trail's names and lines in debug files, and saves them in the trail. */
#include "base/io.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/debug_search.h"
#include "cli/interruption.h"
#include "cli/memory_limit.h"
#include "cli/progress.h"
#include "cli/saving.h"
#include "read/trail_file.h"
#include "record/extended_copy.h"
#include "record/replacement.h"
#include "views/shown_code.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <signal.h>
#include <string.h>

/* A server may first have to unpack a large package, and this command is run in order to wait for it. */
#define SERVER_TIMEOUT_S 30

enum {
    FLAG_DEBUG_DIR = 0x100,
};

struct found_names {
    void *entries; /* for the catalog; NULL if nothing is new */
    size_t size;
    bool has_failed_to_name; /* functions lack names, and not one has ever got a name */
};

/* What is new about one build. */
struct gains {
    size_t callers;
    size_t lines;
    bool is_said;
};

static const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

struct name_counts {
    size_t fresh;
    size_t late; /* the fresh ones, and those that were saved earlier */
    size_t unnamed;
};

static struct name_counts count_names(const struct symbols *symbols, const struct symbol_module *module)
{
    struct name_counts counts = {0};
    for (uint32_t at = 0; at < module->head.function_count; at++) {
        const struct code_place *place = module_late_name(symbols, module, at);
        counts.late += place != NULL;
        counts.fresh += place && !(place->saved & PLACE_SYMBOL);
        counts.unnamed += module->functions[at].traceable && !module_function_has_name(module, at);
    }
    return counts;
}

static void say_gains(const struct symbols *symbols, const struct symbol_module *module, size_t functions,
                      struct gains gains)
{
    char text[128] = "";
    const struct {
        size_t count;
        const char *format;
    } parts[] = {{functions, "named %zu function%s"},
                 {gains.callers, "named %zu call site%s"},
                 {gains.lines, "found %zu line%s"}};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        AUTO_FREE char *part = string_format(parts[i].format, parts[i].count, plural(parts[i].count));
        if (parts[i].count)
            text_append(text, sizeof text, ", ", part);
    }
    const char *path = debug_files_path(symbols, module, gains.lines ? PLACE_LINE : PLACE_SYMBOL);
    if (*text && path)
        say("%s: %s, from %s", module->name, text, path);
}

static void say_lacks(const struct symbols *symbols, const struct symbol_module *module, size_t unnamed)
{
    AUTO_FREE char *no_names = debug_files_lack(symbols, module, PLACE_SYMBOL);
    AUTO_FREE char *no_lines = debug_files_lack(symbols, module, PLACE_LINE);
    struct build_id id = build_id_of(module->head.build_id, module->head.build_id_bytes);
    AUTO_FREE char *not_listed =
        string_format("the debug file of build id %s has no symbol there", id.digits);
    if (unnamed)
        say("%s: %zu function%s still unnamed: %s", module->name, unnamed, unnamed == 1 ? " is" : "s are",
            no_names ? no_names : not_listed);
    else if (no_names)
        say("%s: some call sites are still unnamed: %s", module->name, no_names);
    if (no_lines && !no_names)
        say("%s: no lines: %s", module->name, no_lines);
}

/* Returns whether functions lack names, while none has ever been given one. */
static bool say_findings(const struct symbols *symbols)
{
    AUTO_FREE struct gains *gains = allocate_zeroed(symbols->places.builds.count + 1, sizeof *gains);
    for (size_t i = 0; i < symbols->places.all.count; i++) {
        const struct code_place *place = &symbols->places.all.items[i];
        gains[place->build].callers += place->name && !(place->saved & PLACE_SYMBOL);
        gains[place->build].lines += place->path && !(place->saved & PLACE_LINE);
    }
    bool has_late = false;
    bool has_lack = false;
    for (size_t i = 0; i < symbols->modules.count; i++) {
        const struct symbol_module *module = &symbols->modules.items[i];
        struct name_counts counts = count_names(symbols, module);
        struct gains *of_build = &gains[module->build];
        say_gains(symbols, module, counts.fresh, of_build->is_said ? (struct gains){0} : *of_build);
        of_build->is_said = true;
        say_lacks(symbols, module, counts.unnamed);
        has_late |= counts.late;
        has_lack |= counts.unnamed && !debug_files_path(symbols, module, PLACE_SYMBOL);
    }
    return has_lack && !has_late;
}

static int look_up(int fd, const char *name, struct found_names *findings, struct error *error)
{
    struct trace trace;
    int result = trace_open_fd(&trace, dup(fd), name, error);
    if (result < 0)
        return result;
    if ((result = memory_limit_apply(&trace, error)) == 0) {
        trace.symbols.shows_lines = true;
        progress_begin_reading();
        use_debug_files(&trace.symbols, SERVER_TIMEOUT_S);
        result = look_up_shown_code(&trace, progress_of_reading, error);
        progress_end_reading();
    }
    if (result == 0) {
        findings->has_failed_to_name = say_findings(&trace.symbols);
        findings->entries = places_unsaved(&trace.symbols.places, &findings->size);
        if (findings->size > excess_over(CATALOG_MAX_BYTES, trace.symbols.catalog_bytes))
            result = FAIL(error, EFBIG,
                          "the names of %.800s would take more than %zu MB, which is a trail's limit", name,
                          CATALOG_MAX_BYTES / MB);
    }
    trace_close(&trace);
    return result;
}

static int change_in_place(const char *path, struct found_names *findings, struct error *error)
{
    struct replacement file;
    int result = replacement_begin(&file, path, error);
    if (result < 0)
        return result;
    result = look_up(file.old_fd, path, findings, error);
    if (result == 0 && !findings->size) {
        say("there is nothing to add, so %s is unchanged", path);
    } else if (result == 0 &&
               (result = copy_with_catalog(file.old_fd, file.new_fd, path, findings->entries, findings->size,
                                           error)) == 0 &&
               (result = replacement_commit(&file, error)) == 0) {
        say("saved in %s%s", path,
            file.old_status.st_nlink > 1 ? "; its other hard links still lead to the trail as it was" : "");
    }
    replacement_end(&file);
    return result;
}

static int save_as(const char *path, const char *output, struct found_names *findings, struct error *error)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return FAIL(error, errno, "cannot open %.800s: %s", path, strerror(errno));
    struct output_file file = {.fd = STDOUT_FILENO, .name = "the output"};
    bool to_stdout = strcmp(output, "-") == 0;
    int result = look_up(fd, path, findings, error);
    if (result == 0 && !to_stdout)
        result = output_file_open(&file, output, error);
    if (result < 0)
        return result;
    interruption_guard_file(to_stdout ? NULL : &file);
    result = copy_with_catalog(fd, file.fd, file.name, findings->entries, findings->size, error);
    interruption_guard_file(NULL);
    if (to_stdout)
        return result;
    if (result < 0)
        output_file_discard(&file);
    else if ((result = output_file_close(&file)) < 0)
        error_format(error, "cannot write %.800s: %s", file.name, strerror(-result));
    else
        say("saved in %s", file.name);
    return result;
}

static int check_input(const char *path, struct stat *status, struct error *error)
{
    if (strcmp(path, "-") != 0 && stat(path, status) < 0)
        return FAIL(error, errno, "cannot open %.800s: %s", path, strerror(errno));
    if (strcmp(path, "-") == 0 || !S_ISREG(status->st_mode))
        return FAIL(error, EINVAL, "'%.800s' is not a file; save the trail in one first", path);
    return 0;
}

static int symbolize(const char *path, const char *output)
{
    struct error error;
    struct found_names findings = {0};
    struct stat input = {0};
    struct stat named;
    int result = check_input(path, &input, &error);
    bool is_in_place = !output || (stat(output, &named) == 0 && named.st_dev == input.st_dev &&
                                   named.st_ino == input.st_ino);
    if (result == 0)
        result = is_in_place ? change_in_place(output ? output : path, &findings, &error)
                             : save_as(path, output, &findings, &error);
    free(findings.entries);
    if (result < 0)
        return fail_with(STATUS_FAILED, &error);
    return findings.has_failed_to_name ? STATUS_FAILED : 0;
}

static int is_trail(const struct dirent *entry)
{
    return fnmatch("*.trail", entry->d_name, FNM_PERIOD) == 0;
}

static int symbolize_folder(const char *folder)
{
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_trail, versionsort);
    if (count <= 0)
        say("cannot find a trail in %s: %s", folder,
            count ? strerror(errno) : "no name there ends in .trail");
    int status = count > 0 ? 0 : STATUS_FAILED;
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *path = string_format("%s/%s", folder, entries[i]->d_name);
        status |= symbolize(path, NULL);
        free(entries[i]);
    }
    return status;
}

static bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static int run(int argc, char **argv)
{
    static const struct option longs[] = {HELP_FLAG,
                                          {"debug-dir", required_argument, NULL, FLAG_DEBUG_DIR},
                                          {"output", required_argument, NULL, 'o'},
                                          {0}};
    const char *output = NULL;
    for (int flag; (flag = next_flag(&symbolize_command, argc, argv, ":ho:", longs)) != -1;) {
        if (flag == 'o')
            output = optarg;
        else
            take_debug_dir(&symbolize_command, optarg);
    }
    if (output && optind < argc && (argc - optind > 1 || is_folder(argv[optind])))
        usage_error(&symbolize_command,
                    "-o takes the copy of one trail; without it, each is changed in place");
    if (output && strcmp(output, "-") == 0 && isatty(STDOUT_FILENO))
        usage_error(&symbolize_command, "a trail is not for a terminal; name a file with -o");
    interruption_prepare();
    signal(SIGXFSZ, SIG_IGN);
    int status = optind < argc ? 0 : symbolize(DEFAULT_FILE, output);
    for (int i = optind; i < argc; i++)
        status |= is_folder(argv[i]) ? symbolize_folder(argv[i]) : symbolize(argv[i], output);
    return status;
}

const struct command symbolize_command = {
    .name = "symbolize",
    .summary = "give a saved trail its names and lines, from debug files",
    .run = run,
    .help =
        "usage: ftrail symbolize [--debug-dir DIR]... [-o OUT] [FILE]...\n"
        "\n"
        "Looks up the names of a stripped program's functions, and the lines for --lines, and saves them\n"
        "in the trail, which then needs no debug files. Those are found by build id: in DIR, in\n"
        "/usr/lib/debug, beside the program, and on the servers in $DEBUGINFOD_URLS, if you have set it.\n"
        "\n"
        "  FILE                 a saved trail (trace.trail), or a directory of them\n" DEBUG_DIR_HELP
        "  -o OUT               leave FILE as it is, and write OUT, or - for standard output\n"
        "\n"
        "example: ftrail symbolize --debug-dir build/symbols crash.trail\n",
};
