/* The files that list and select functions. */
#include "base/parse.h"
#include "base/text.h"
#include "control/files/handlers.h"
#include "control/triggers.h"
#include "event/function_choice.h"
#include "event/glob_syntax.h"
#include "match/unmatched.h"
#include "read/matching.h"
#include "views/kernel_pages.h"

#include <errno.h>
#include <string.h>

int read_available_functions(const struct file_request *request)
{
    struct symbols *symbols = control_catalog(request->control);
    struct function_name name;
    for (uint32_t id = 0; next_traceable(symbols, &id, &name);)
        fprintf(request->out, "%s\n", symbols_label(symbols, id)->text);
    return 0;
}

/* The number after each function is that of its users: the instances that hook it, and the stack tracer. */
int read_enabled_functions(const struct file_request *request)
{
    struct symbols *symbols = control_catalog(request->control);
    AUTO_FREE struct settings *all = allocate_zeroed(INSTANCE_LIMIT, sizeof *all);
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++)
        trail_read_settings(&request->control->live->trail, index, &all[index]);
    struct function_name name;
    for (uint32_t id = 0; next_traceable(symbols, &id, &name);) {
        unsigned users = settings_check_stack_in(&all[TOP_INSTANCE], &name);
        for (unsigned index = 0; index < INSTANCE_LIMIT; index++)
            users += settings_choose(&all[index], &name) != 0;
        if (users)
            fprintf(request->out, "%s (%u)\n", symbols_label(symbols, id)->text, users);
    }
    return 0;
}

int read_kallsyms(const struct file_request *request)
{
    kernel_symbols_print(control_catalog(request->control), request->out);
    return 0;
}

/* Whether `glob` selects a function; with a `list`, one that the list selects too. */
static bool selects_any(const struct symbols *symbols, struct span glob, const char *list)
{
    struct function_name name;
    for (uint32_t id = 0; next_traceable(symbols, &id, &name);)
        if (glob_selects(glob, &name) && (!list || glob_list_selects(list, &name)))
            return true;
    return false;
}

/*
 * Prints the functions that the list selects, and then the globs that match no function yet. Returns whether
 * there are any. `out` may be NULL.
 */
static bool print_selection(struct symbols *symbols, const char *list, FILE *out)
{
    bool any = false;
    struct function_name name;
    for (uint32_t id = 0; *list && next_traceable(symbols, &id, &name);) {
        if (!glob_list_selects(list, &name))
            continue;
        any = true;
        if (!out)
            return true;
        fprintf(out, "%s\n", symbols_label(symbols, id)->text);
    }
    for (struct span glob; glob_list_next(&list, &glob);) {
        if (span_starts_with(glob, "!") || selects_any(symbols, glob, NULL))
            continue;
        any = true;
        AUTO_FREE char *safe = allocate_zeroed(glob.length + 1, 4);
        text_put_escaped(safe, glob);
        if (out)
            fprintf(out, "%s\n", safe);
    }
    return any;
}

int read_globs(const struct file_request *request)
{
    enum glob_list list = request->place.file->variant;
    if (!print_selection(control_catalog(request->control), request->control->settings->globs[list],
                         request->out))
        fputs(list == GLOBS_NOTRACE || list == GLOBS_GRAPH_NOTRACE || list == GLOBS_UNTIMED ||
                      list == GLOBS_ARGUMENTS
                  ? "#### no functions disabled ####\n"
                  : "#### all functions enabled ####\n",
              request->out);
    if (list == GLOBS_FILTER)
        triggers_print(request->control, request->control->settings->function_triggers, request->out);
    return 0;
}

/*
 * The glob that selects only the function on this line of available_filter_functions, or NULL if there is no
 * such line. The caller frees it.
 */
static char *glob_for_line(const struct symbols *symbols, uint64_t line)
{
    struct function_name name;
    for (uint32_t id = 0; line && next_traceable(symbols, &id, &name);)
        if (--line == 0)
            return string_format("%s:mod:%s", name.symbol && name.symbol[0] == '_' ? name.symbol : name.text,
                                 name.module);
    return NULL;
}

static int check_and_add(const struct file_request *request, char *list, const char *glob)
{
    struct control *control = request->control;
    bool removes = glob[0] == '!';
    enum glob_list kind = request->place.file->variant;
    if (function_command_colon(glob))
        return kind == GLOBS_FILTER
                   ? triggers_write_for_functions(control, glob, request->error)
                   : FAIL(request->error, EINVAL,
                          "'%.100s' is a function command, which only set_ftrace_filter takes", glob);
    if (control->from_flags)
        return globs_add_one(list, glob, request->error);
    struct symbols *symbols = control_catalog(control);
    uint64_t line;
    AUTO_FREE char *numbered = parse_u64(glob, &line) ? glob_for_line(symbols, line) : NULL;
    if (!numbered && parse_u64(glob, &line))
        return FAIL(request->error, EINVAL, "available_filter_functions has no line %s", glob);
    if (removes && globs_remove(list, span_of(glob + 1)) && !selects_any(symbols, span_of(glob + 1), list))
        return 0;
    if (!numbered && !control_keeps_unmatched(control) &&
        unmatched_check_new_glob(symbols, span_of(glob), request->error) < 0)
        return -EINVAL;
    if (removes && (kind == GLOBS_GRAPH_FUNCTION || kind == GLOBS_GRAPH_NOTRACE) &&
        !control_keeps_unmatched(control) && !selects_any(symbols, span_of(glob + 1), list))
        return FAIL(request->error, EINVAL, "'%.100s' is not in %s", glob + 1, request->place.file->path);
    return removes && !*list ? 0 : globs_add_one(list, numbered ? numbered : glob, request->error);
}

int write_globs(const struct file_request *request)
{
    AUTO_FREE char *list = allocate_zeroed(GLOB_LIST_BYTES, 1);
    char *stored = request->control->settings->globs[request->place.file->variant];
    if (request->mode == WRITE_APPEND)
        stpcpy(list, stored);
    const char *rest = request->word;
    bool removes = false;
    for (char *next; (next = globs_next(&rest));) {
        AUTO_FREE char *glob = next;
        int result = check_and_add(request, list, glob);
        if (result < 0)
            return result;
        removes |= glob[0] == '!';
    }
    /* As in the kernel, removing the last function from a list empties it, so that it restricts nothing. */
    if (removes && !request->control->from_flags &&
        !print_selection(control_catalog(request->control), list, NULL))
        *list = '\0';
    stpcpy(stored, list);
    return 0;
}
