#include "cli/why/subject.h"

#include "event/glob_syntax.h"
#include "launch/launch.h"
#include "probe/names.h"

#include <stdio.h>
#include <string.h>

#define MODULE_MARK ":mod:"
#define INTERPRETER_FUNCTION "_PyEval_EvalFrameDefault"

/* The caller frees it. NULL if there is none, which the recorder will say. */
static char *program_of(const struct why_recording *recording)
{
    char path[PATH_MAX];
    if (!recording->command)
        snprintf(path, sizeof path, "/proc/%s/exe", recording->pid);
    else if (launch_find_program(*recording->command, path, &(struct error){0}) < 0)
        return NULL;
    return realpath(path, NULL);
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

static void locate(struct subject_plan *plan, struct probe_scope scope, const char *function)
{
    AUTO_FREE char *file = file_with(scope, function);
    if (strcmp(file, scope.program) == 0)
        return;
    /* A Python function may well have the name of one in a C library. */
    AUTO_FREE char *interpreter = file_with(scope, INTERPRETER_FUNCTION);
    char module[MODULE_NAME_BYTES];
    module_name(file, module);
    plan->is_python = *interpreter && strcmp(file, interpreter) != 0;
    if (*file && !plan->is_python)
        plan->library = string_copy(module);
}

void subject_plan_init(struct subject_plan *plan, const struct why_recording *recording)
{
    *plan = (struct subject_plan){0};
    const char *rest = recording->function;
    AUTO_FREE char *function = rest ? globs_next(&rest) : NULL;
    AUTO_FREE char *program = function ? program_of(recording) : NULL;
    if (!program || *rest)
        return;
    static const struct symbols none;
    struct probe_scope scope = {program, &none};
    bool is_glob = strpbrk(function, "*?[!");
    plan->library = cut_glob(function);
    const char *dot = plan->library ? strrchr(plan->library, '.') : NULL;
    plan->is_python = dot && strcmp(dot, ".py") == 0;
    if (!plan->library && !is_glob)
        locate(plan, scope, function);
    /* The functions of libc are traced only where the program calls them. */
    bool is_in_libc = plan->library && strcmp(plan->library, "libc") == 0;
    if (!is_glob && !plan->is_python && !is_in_libc)
        plan->probe = probe_of_members(scope, plan->library, function);
    if (plan->is_python || is_in_libc) {
        free(plan->library);
        plan->library = NULL;
    }
    plan->is_in_libc = is_in_libc;
}

void subject_plan_deinit(struct subject_plan *plan)
{
    free(plan->library);
    free(plan->probe);
}
