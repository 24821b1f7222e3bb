#include "base/text.h"
#include "cli/cli.h"
#include "cli/terminal.h"
#include "control/verdict.h"
#include "select/functions.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

static int open_program(struct elf_file *file, const char *name, char path[PATH_MAX], struct error *error)
{
    struct error unused;
    if (access(name, F_OK) == 0 || launch_find_program(name, path, &unused) < 0)
        snprintf(path, PATH_MAX, "%s", name);
    int result = elf_open(file, path);
    if (result == -ENOENT)
        return FAIL(error, ENOENT, "no such program: %s; check its path", name);
    if (result == -ENOEXEC || result == -ENOTSUP)
        return FAIL(error, ENOEXEC, "%s is not an x86-64 ELF program or shared library; name one that is",
                    name);
    return result < 0 ? FAIL(error, -result, "cannot read %s: %s", name, strerror(-result)) : 0;
}

static int print_functions(const struct function_list *functions, const char *path)
{
    AUTO_FREE char *real_path = realpath(path, NULL);
    char module[MODULE_NAME_BYTES];
    module_name(real_path ? real_path : path, module);
    struct screen screen;
    screen_open(&screen, true);
    for (const struct function *function = functions->items; function < functions->items + functions->count;
         function++) {
        if (!function->site_bytes)
            continue;
        struct function_name name;
        function_name_init(&name, function->name, module, function->address);
        AUTO_FREE char *text = text_escape(name.text);
        output_format(screen.output, "%s\n", text);
    }
    return screen_close(&screen);
}

static int run(int argc, char **argv)
{
    static const struct option longs[] = {HELP_FLAG, {"functions", no_argument, NULL, 'f'}, {0}};
    bool wants_functions = false;
    while (next_flag(&list_command, argc, argv, ":h", longs) != -1)
        wants_functions = true;
    if (!wants_functions || argc - optind != 1)
        usage_error(&list_command, "give --functions and one program");

    struct error error;
    struct elf_file file;
    char path[PATH_MAX];
    if (open_program(&file, argv[optind], path, &error) < 0)
        return fail_with(STATUS_FAILED, &error);
    struct function_list functions;
    int status = STATUS_FAILED;
    if (function_list_init(&functions, &file) < 0)
        say("out of memory");
    else if (!functions.sites || !functions_may_have_sites(&file))
        say("%s has " NO_TRACEABLE_FUNCTION, argv[optind]);
    else
        status = print_functions(&functions, path);
    function_list_deinit(&functions);
    elf_close(&file);
    return status;
}

const struct command list_command = {
    .name = "list",
    .summary = "list the functions that can be traced",
    .run = run,
    .help = "usage: ftrail list --functions PROGRAM\n"
            "\n"
            "Lists the traceable functions of a program or a shared library, without running it.\n"
            "\n"
            "example: ftrail list --functions ./server | grep request\n",
};
