/* "ftrail list" lists the events or functions that can be traced. */
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/terminal.h"
#include "cli/usdt_sites.h"
#include "collect/tracefs/tracefs.h"
#include "elf/debug/debug_file.h"
#include "elf/functions.h"
#include "event/print/format_file.h"
#include "launch/launch.h"
#include "match/events.h"
#include "match/program_events.h"
#include "read/matching.h"
#include "read/shared_code.h"
#include "record/diagnostics/diagnostics.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

enum detail {
    DETAIL_NONE,
    DETAIL_FIELDS = 'v',
    DETAIL_FORMAT = 0x100,
    DETAIL_FUNCTIONS,
    DETAIL_EXITS,
    DETAIL_SITES,
    FLAG_KERNEL,
};

static int open_program(struct elf_file *file, const char *name, char path[PATH_MAX], struct error *error)
{
    struct error unused;
    if (access(name, F_OK) == 0 || launch_find_program(name, path, &unused) < 0)
        snprintf(path, PATH_MAX, "%s", name);
    int result = elf_open(file, path);
    if (result == -ENOENT)
        return FAIL(error, ENOENT, "no such program: %s; check its path", name);
    if (result == -ENOEXEC || result == -ENOTSUP)
        return FAIL(error, ENOEXEC,
                    "%s is not an " ARCH_NAME " ELF program or shared library; name one that is", name);
    return result < 0 ? FAIL(error, -result, "cannot read %s: %s", name, strerror(-result)) : 0;
}

static void print_remark(struct output *output, const struct function *function, const char *module)
{
    bool is_skipped = function->obstacle && function->obstacle != OBSTACLE_PART;
    if (!is_skipped && !(function->site_bytes && function->aliases))
        return;
    struct function_name name;
    function_name_of(&name, function, module);
    AUTO_FREE char *text = text_escape(name.text);
    AUTO_FREE char *others = shared_code_names(&name, SIZE_MAX);
    if (is_skipped)
        output_format(output, "# %s is skipped: %s\n", text, obstacle_text(function->obstacle));
    if (others) {
        output_format(output, "# %s shares its code with ", text);
        output_bytes(output, others, strlen(others));
        output_format(output, "\n");
    }
}

static const char *exit_text(const struct function *function)
{
    if (function->has_exits_in_place)
        return "in place";
    return function->reads_return_address ? "inferred" : "stub";
}

/* Scripts read one name from each line, so they get the column of exits only if they ask for it. */
static int print_functions(const struct function_list *functions, const char *path, enum detail detail)
{
    char module[MODULE_NAME_BYTES];
    module_name(path, module);
    bool shows_exits = detail == DETAIL_EXITS || isatty(STDOUT_FILENO);
    struct screen screen;
    screen_open(&screen, true);
    size_t traceable = 0;
    size_t in_place = 0;
    for (size_t i = 0; i < functions->count; i++) {
        const struct function *function = &functions->items[i];
        if (!function_is_traceable(function))
            continue;
        traceable++;
        in_place += function->has_exits_in_place;
        struct function_name name;
        function_name_of(&name, function, module);
        AUTO_FREE char *text = text_escape(name.text);
        if (shows_exits)
            output_format(screen.output, "%-8s  ", exit_text(function));
        output_format(screen.output, "%s\n", text);
    }
    for (size_t i = 0; i < functions->count; i++)
        print_remark(screen.output, &functions->items[i], module);
    int status = screen_close(&screen);
    if (status == 0 && traceable)
        say("%zu of these %zu functions have their exits seen in place%s%s", in_place, traceable,
            in_place < traceable ? ", and the others by a stub" : "",
            in_place < traceable && !shows_exits ? "; --exits says which" : "");
    return status;
}

static int list_functions(const struct elf_file *file, const char *name, const char *path, enum detail detail)
{
    struct function_list functions;
    int status = STATUS_FAILED;
    /* A debug file lies beside the program's own file, and not beside a link to it. */
    AUTO_FREE char *real_path = realpath(path, NULL);
    const char *file_path = real_path ? real_path : path;
    int result = function_list_init(&functions, file, file_path, 0);
    bool needs_relocation = result == 0 && !functions_are_prepared(&functions, file);
    const char *refusal = result == 0 ? functions_refusal(file) : NULL;
    if (result == 0 && !refusal)
        result = function_list_extend(&functions, file, file_path,
                                      needs_relocation ? FUNCTIONS_BY_RELOCATION : FUNCTIONS_WITH_EXITS);
    /* Patch sites need no analysis, and their exits are then seen by stubs. */
    if (functions.sites && !needs_relocation) {
        result = 0;
        refusal = NULL;
    }
    if (result < 0 && !refusal)
        refusal = functions_decoder_failure(result) ? functions_decoder_failure(result) : "out of memory";
    if (refusal)
        say("%s cannot be traced: %s", name, refusal);
    else if (!functions.count)
        say("%s has " NO_TRACEABLE_FUNCTION, name);
    else
        status = print_functions(&functions, path, detail);
    if (functions.debug_data_failure)
        say(DEBUG_DATA_UNREAD, name, debug_data_reason(functions.debug_data_failure));
    function_list_deinit(&functions);
    return status;
}

static void print_detail(const struct event_format *format, enum detail detail)
{
    if (detail == DETAIL_FORMAT)
        event_format_print(format, stdout);
    for (size_t i = 0; detail == DETAIL_FIELDS && i < format->head->field_count; i++) {
        AUTO_FREE char *declaration = field_declaration(format, &format->fields[i]);
        printf("    %s\n", declaration);
    }
}

/* With details, an event is printed once for each of its layouts. */
static int list_events(const struct symbols *symbols, const char *place, enum detail detail)
{
    AUTO_EVENTS struct event_list events = events_sorted(symbols);
    for (size_t i = 0; i < events.count; i++) {
        AUTO_FREE char *name = string_format("%s:%s", events.items[i]->system, events.items[i]->name);
        AUTO_FREE char *safe = text_escape(name);
        for (size_t each = 0; each < symbols->events.count; each++) {
            const struct event_format *format = &symbols->events.items[each].format;
            if (detail ? !event_formats_share_name(format, events.items[i]) : format != events.items[i])
                continue;
            puts(safe);
            print_detail(format, detail);
        }
    }
    if (!events.count)
        say("%s has no events or markers; --functions lists functions", place);
    return 0;
}

static int list_program(const char *name, enum detail detail)
{
    struct error error;
    struct elf_file file;
    char path[PATH_MAX];
    if (open_program(&file, name, path, &error) < 0)
        return fail_with(STATUS_FAILED, &error);
    struct symbols symbols = {0};
    program_events_add(&symbols, &file);
    int status;
    if (detail == DETAIL_SITES)
        status = usdt_sites_print(&file, name, path);
    else if (detail >= DETAIL_FUNCTIONS)
        status = list_functions(&file, name, path, detail);
    else
        status = list_events(&symbols, name, detail);
    symbols_deinit(&symbols);
    elf_close(&file);
    return status;
}

static int list_trail(const char *name, enum detail detail)
{
    struct error error;
    struct live_trail live;
    int result = live_open(&live, live_chosen_name(name), &error);
    if (result == -ENOENT && !name && detail != DETAIL_FUNCTIONS) {
        struct symbols own = {0};
        builtin_events_add(&own);
        int status = list_events(&own, "ftrail", detail);
        symbols_deinit(&own);
        return status;
    }
    if (result < 0)
        return fail_with(STATUS_FAILED, &error);
    struct symbols symbols = {0};
    symbols_load(&symbols, &live.trail);
    struct function_name function;
    for (uint32_t id = 0; detail == DETAIL_FUNCTIONS && next_traceable(&symbols, &id, &function);)
        puts(symbols_label(&symbols, id)->text);
    int status = detail == DETAIL_FUNCTIONS ? 0 : list_events(&symbols, "the live trail", detail);
    symbols_deinit(&symbols);
    live_close(&live);
    return status;
}

static void print_name(void *unused, const struct event_format *name)
{
    (void)unused;
    printf("%s:%s\n", name->system, name->name);
}

static int list_kernel(const char *wanted, enum detail detail)
{
    struct error error;
    if (kernel_reach(&error) < 0)
        return fail_with(STATUS_FAILED, &error);
    AUTO_FREE char *pattern = string_format(KERNEL_PREFIX "%s", without_kernel_prefix(span_of(wanted)).start);
    if (!kernel_has_events(span_of(pattern))) {
        say("this kernel has no event '%s'", wanted);
        return STATUS_FAILED;
    }
    if (detail == DETAIL_NONE) {
        kernel_visit_events(span_of(pattern), print_name, NULL);
        return 0;
    }
    struct symbols symbols = {0};
    kernel_events_add(&symbols, span_of(pattern));
    int status = list_events(&symbols, "the kernel", detail);
    symbols_deinit(&symbols);
    return status;
}

static int run(int argc, char **argv)
{
    static const struct option longs[] = {
        HELP_FLAG,
        {"fields", no_argument, NULL, DETAIL_FIELDS},
        {"format", no_argument, NULL, DETAIL_FORMAT},
        {"functions", no_argument, NULL, DETAIL_FUNCTIONS},
        {"exits", no_argument, NULL, DETAIL_EXITS},
        {"sites", no_argument, NULL, DETAIL_SITES},
        {"kernel", no_argument, NULL, FLAG_KERNEL},
        {0},
    };
    enum detail detail = DETAIL_NONE;
    const char *trail_name = NULL;
    bool of_kernel = false;
    for (int flag; (flag = next_flag(&list_command, argc, argv, ":hvt:", longs)) != -1;) {
        if (flag == 't')
            trail_name = optarg;
        else if (flag == FLAG_KERNEL)
            of_kernel = true;
        else if (flag != DETAIL_FUNCTIONS || detail != DETAIL_EXITS)
            detail = flag;
    }
    if (detail >= DETAIL_EXITS && (of_kernel || optind == argc))
        usage_error(&list_command, "--%s is for a program", detail == DETAIL_EXITS ? "exits" : "sites");
    if (of_kernel && (trail_name || detail == DETAIL_FUNCTIONS || argc - optind > 1))
        usage_error(&list_command, "--kernel lists events, and takes one pattern at most");
    if (of_kernel)
        return list_kernel(optind < argc ? argv[optind] : "*", detail);
    if (argc - optind > !trail_name)
        usage_error(&list_command, "give one program, or one live trail");
    return optind < argc ? list_program(argv[optind], detail) : list_trail(trail_name, detail);
}

const struct command list_command = {
    .name = "list",
    .summary = "list the events or functions that can be traced",
    .run = run,
    .help =
        "usage: ftrail list [--fields | --format | --functions | --exits | --sites]\n"
        "                   [PROGRAM | -t NAME | --kernel [EVENT]]\n"
        "\n"
        "Lists the events, markers and USDT probes of a program or a shared library, without running it; or\n"
        "else those of a live trail ($FTRAIL_NAME, else default); or else ftrail's own.\n"
        "\n"
        "  -v, --fields  with their fields\n"
        "  --format      with their formats, as the kernel prints them\n"
        "  --functions   the traceable functions instead, why any are skipped, and which share code\n"
        "  --exits       the same, with how each one's exit is seen, as on a terminal\n"
        "  --sites       each site of the USDT probes instead, and whether it has room for a jump\n"
        "  --kernel      the kernel's events instead, or those that EVENT selects\n"
        "\n"
        "example: ftrail list --fields ./server\n",
};
