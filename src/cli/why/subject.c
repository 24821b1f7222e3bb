#include "cli/why/subject.h"

#include "base/io.h"
#include "base/name_table.h"
#include "base/proc/maps.h"
#include "event/glob_syntax.h"
#include "launch/launch.h"
#include "probe/names.h"

#include <fcntl.h>
#include <string.h>

#define MODULE_MARK ":mod:"
#define MOST_WORDS 12
#define INTERPRETER_FUNCTION "_PyEval_EvalFrameDefault"

static void add_file(struct name_table *files, const char *path)
{
    AUTO_FREE char *real = realpath(path, NULL);
    if (real)
        name_table_number(files, span_of(real));
}

/* The program comes first. Any later word of a command may be one that it starts, as after "taskset -c 0". */
static void list_programs(struct name_table *files, char *const *command)
{
    char path[PATH_MAX];
    for (char *const *word = command; *word && word < command + MOST_WORDS; word++)
        if (launch_find_program(*word, path, &(struct error){0}) == 0)
            add_file(files, path);
        else if (word == command)
            return;
}

/* The program comes first, and then all files whose code it has mapped. */
static void list_mapped_files(struct name_table *files, const char *pid)
{
    AUTO_FREE char *program = string_format("/proc/%s/exe", pid);
    AUTO_FREE char *path = string_format("/proc/%s/maps", pid);
    add_file(files, program);
    AUTO_CLOSE int fd = files->names.count ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    struct proc_file maps = PROC_FILE(fd, 4096);
    char line[PROC_MAPS_PREFIX_BYTES + PATH_MAX];
    for (struct proc_mapping mapping; proc_next_mapping(&maps, sizeof line, line, &mapping);)
        if (mapping.is_executable && *mapping.name == '/')
            add_file(files, mapping.name);
}

/* The file that has the function, or an empty text. The caller frees it. */
static char *file_with(struct probe_scope scope, const char *function)
{
    AUTO_FREE struct probe_site *site = allocate_zeroed(1, sizeof *site);
    probe_site_open(site, scope, (struct probe_target){span_of(""), span_of(function)});
    char *path = string_copy(site->path);
    probe_site_close(site);
    return path;
}

/* A definition that the recorder would refuse, or that has no fields, gives NULL. */
static char *probe_of_members(struct probe_scope scope, const char *module, const char *function)
{
    AUTO_FREE char *line =
        string_format("f:why/fields %s%s%s $arg*->*", module ? module : "", module ? ":" : "", function);
    AUTO_FREE char *resolved = NULL;
    AUTO_FREE char *warnings = NULL;
    AUTO_FREE struct probe_definition *definition = allocate_zeroed(1, sizeof *definition);
    bool is_good = probe_resolve_names(scope, span_of(line), &resolved, &warnings, &(struct error){0}) == 0 &&
                   probe_parse(definition, span_of(resolved), &(struct probe_failure){0}) == 0;
    return is_good && definition->fetch_count ? string_copy(line) : NULL;
}

/* Cuts the module off a glob, and the blanks out of its name. Returns the module, or NULL. */
static char *cut_glob(char *glob)
{
    char *mark = strstr(glob, MODULE_MARK);
    while (mark && mark[strlen(MODULE_MARK)] == ':')
        mark = strstr(mark + 1, MODULE_MARK);
    char *module = mark ? string_copy(mark + strlen(MODULE_MARK)) : NULL;
    char *end = glob;
    for (const char *at = glob; *at && at != mark; at++)
        if (!is_blank(*at))
            *end++ = *at;
    *end = '\0';
    return module;
}

/* Returns the function's file, or an empty text. The caller frees it. */
static char *locate(struct subject_plan *plan, struct probe_scope scope, const char *function,
                    bool is_program)
{
    char *file = file_with(scope, function);
    if (is_program && strcmp(file, scope.program) == 0)
        return file;
    /* A Python function may well have the name of one in a C library. */
    AUTO_FREE char *interpreter = file_with(scope, INTERPRETER_FUNCTION);
    char module[MODULE_NAME_BYTES];
    module_name(file, module);
    plan->is_python = *interpreter && strcmp(file, interpreter) != 0;
    if (*file && !plan->is_python)
        plan->library = string_copy(module);
    return file;
}

static void plan_in(struct subject_plan *plan, const struct name_table *files, char *glob, bool are_programs)
{
    static const struct symbols none;
    struct probe_scope scope = {files->names.items[0], &none};
    bool is_glob = strpbrk(glob, "*?[!");
    plan->library = cut_glob(glob);
    const char *dot = plan->library ? strrchr(plan->library, '.') : NULL;
    plan->is_python = dot && strcmp(dot, ".py") == 0;
    AUTO_FREE char *file = NULL;
    for (size_t i = 0;
         i < files->names.count && !is_glob && !plan->library && !plan->is_python && !(file && *file); i++) {
        free(file);
        file = locate(plan, (struct probe_scope){files->names.items[i], &none}, glob, !i || are_programs);
    }
    /* The functions of libc are traced only where the program calls them. */
    plan->is_in_libc = plan->library && strcmp(plan->library, "libc") == 0;
    if (plan->is_python || plan->is_in_libc) {
        free(plan->library);
        plan->library = NULL;
    } else if (file && *file) {
        plan->probe = probe_of_members(scope, strcmp(file, scope.program) == 0 ? NULL : file, glob);
    } else if (plan->library && !is_glob) {
        plan->probe = probe_of_members(scope, plan->library, glob);
    }
}

void subject_plan_init(struct subject_plan *plan, const struct why_recording *recording)
{
    *plan = (struct subject_plan){0};
    const char *rest = recording->function;
    AUTO_FREE char *glob = globs_next(&rest);
    struct name_table files = {0};
    if (recording->command)
        list_programs(&files, recording->command);
    else
        list_mapped_files(&files, recording->pid);
    if (glob && !*rest && files.names.count)
        plan_in(plan, &files, glob, recording->command);
    name_table_deinit(&files);
}

void subject_plan_deinit(struct subject_plan *plan)
{
    free(plan->library);
    free(plan->probe);
}
