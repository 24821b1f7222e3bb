#include "cli/complete.h"

#include "base/text.h"
#include "cli/commands/commands.h"
#include "control/files/files.h"
#include "control/files/options.h"
#include "elf/functions.h"
#include "launch/launch.h"
#include "match/events.h"
#include "match/program_events.h"
#include "read/input.h"
#include "read/matching.h"

#include <string.h>

struct completion {
    const struct command *command;
    char **words;
    size_t count;
    size_t index;
    const char *kept;  /* the start of the word, up to the part that is being completed */
    const char *typed; /* that part */
};

static bool is_one_of(const char *word, const char *list)
{
    AUTO_FREE char *wanted = string_format(" %s ", word);
    return strstr(list, wanted);
}

static void offer(const struct completion *completion, const char *candidate)
{
    AUTO_FREE char *safe = text_escape(candidate);
    if (span_starts_with(span_of(safe), completion->typed))
        printf("%.*s%s\n", (int)(completion->typed - completion->kept), completion->kept, safe);
}

/* Offers a command's flags, which are the words that start the items of its help. Given a `flag`, it instead
 * offers the values that the help lists for that flag. */
static void offer_from_help(const struct completion *completion, const char *flag)
{
    for (const char *at = completion->command->help; (at = strstr(at, "\n  -"));) {
        at += strlen("\n  ");
        for (bool goes_on = true; goes_on; at += goes_on ? strlen(", ") : 0) {
            AUTO_FREE char *word = string_format("%.*s", (int)strcspn(at, " ,[\n"), at);
            at += strlen(word);
            AUTO_FREE char *value = string_format("%.*s", (int)strcspn(at + 1, " \n"), at + 1);
            if (!flag || strcmp(flag, word) == 0)
                offer(completion, flag ? value : word);
            goes_on = span_starts_with(span_of(at), ", -");
        }
    }
}

static const char *value_of(const struct completion *completion, const char *flag)
{
    for (size_t i = 1; i + 1 < completion->count; i++)
        if (strcmp(completion->words[i], flag) == 0)
            return completion->words[i + 1];
    return NULL;
}

/* Finds the file of the program or the process that the command line names. That usually comes after the word
 * that is being completed. */
static bool find_program(const struct completion *completion, char path[PATH_MAX])
{
    const char *pid = completion->command == &attach_command ? completion->words[completion->count - 1]
                                                             : value_of(completion, "-P");
    if (pid && is_digit(*pid))
        return snprintf(path, PATH_MAX, "/proc/%s/exe", pid);
    for (size_t i = completion->index + 1; i < completion->count; i++)
        if (launch_find_program(completion->words[i], path, &(struct error){0}) == 0)
            return true;
    return false;
}

static void offer_function(const struct completion *completion, const struct function_name *name)
{
    offer(completion, name->text);
    struct function_name other;
    FOR_EACH_ALIAS (alias, name->aliases) {
        function_name_init(&other, alias, name->module, name->address);
        if (strcmp(other.text, name->text) != 0)
            offer(completion, other.text);
    }
}

static void offer_functions_of(const struct completion *completion, const char *path)
{
    struct elf_file file;
    struct function_list functions;
    if (elf_open(&file, path) < 0)
        return;
    if (function_list_init(&functions, &file, path, FUNCTIONS_ALL_NAMED) == 0) {
        struct function_name name;
        for (size_t i = 0; i < functions.count; i++) {
            function_name_of(&name, &functions.items[i], "");
            if (name.symbol)
                offer_function(completion, &name);
        }
        function_list_deinit(&functions);
    }
    elf_close(&file);
}

static void offer_symbols(const struct completion *completion, const struct symbols *symbols,
                          bool wants_events)
{
    struct function_name name;
    for (uint32_t id = 0; !wants_events && next_traceable(symbols, &id, &name);)
        offer_function(completion, &name);
    AUTO_EVENTS struct event_list events = events_sorted(symbols);
    for (size_t i = 0; wants_events && i < events.count; i++) {
        AUTO_FREE char *whole = string_format("%s:%s", events.items[i]->system, events.items[i]->name);
        offer(completion, whole);
    }
}

static bool reads_file(const struct completion *completion)
{
    bool records = value_of(completion, "--") || value_of(completion, "-P");
    return is_one_of(completion->command->name, " info report profile why export ") && !records &&
           !value_of(completion, "-t");
}

static void offer_saved_names(const struct completion *completion, bool wants_events)
{
    const char *path = DEFAULT_FILE;
    for (size_t i = 1; i < completion->count; i++)
        path = i != completion->index && strstr(completion->words[i], ".trail") ? completion->words[i] : path;
    struct trace trace;
    if (input_open(&trace, path, &(struct error){0}) < 0)
        return;
    offer_symbols(completion, &trace.symbols, wants_events);
    trace_close(&trace);
}

static void offer_names(const struct completion *completion, struct control *control, bool wants_events)
{
    char program[PATH_MAX];
    bool has_program = find_program(completion, program);
    if (reads_file(completion)) {
        offer_saved_names(completion, wants_events);
    } else if (has_program && !wants_events) {
        offer_functions_of(completion, program);
    } else {
        if (has_program)
            program_events_add_all(control_catalog(control), program);
        offer_symbols(completion, control_catalog(control), wants_events);
    }
}

static void offer_entry(void *completion, const char *name, bool is_directory)
{
    AUTO_FREE char *entry = string_format("%s%s", name, is_directory ? "/" : "");
    offer(completion, entry);
}

static void offer_files(struct completion *completion, struct control *control)
{
    const char *slash = strrchr(completion->kept, '/');
    completion->typed = slash ? slash + 1 : completion->kept;
    AUTO_FREE char *directory =
        string_format("%.*s", (int)(completion->typed - completion->kept), completion->kept);
    control_list(control, directory, offer_entry, completion);
}

static void offer_trail(void *completion, const char *name, uint64_t bytes)
{
    (void)bytes;
    offer(completion, name);
}

/* `after` is the previous word: the flag or the control file whose value is being completed. */
static void offer_value(struct completion *completion, struct control *control, const char *after)
{
    static const char functions[] =
        " -l -n -g --graph-notrace --slower --worst --function --callers --callees --histogram --slowest "
        "--only --untimed set_ftrace_untimed --args set_ftrace_args "
        "set_ftrace_filter set_ftrace_notrace set_graph_function set_graph_notrace stack_trace_filter ";
    bool takes_file = completion->command == &get_command || completion->command == &set_command;
    bool takes_function = is_one_of(after, functions);
    if (completion->command == &why_command)
        takes_function = completion->index == 1 || (takes_function && strcmp(after, "--slower") != 0);
    if (is_one_of(after, " -e set_event ")) {
        completion->typed =
            strrchr(completion->kept, ',') ? strrchr(completion->kept, ',') + 1 : completion->kept;
        offer_names(completion, control, true);
    } else if (takes_function) {
        offer_names(completion, control, false);
    } else if (is_one_of(after, " -p current_tracer ")) {
        for (size_t i = 0; tracers[i]; i++)
            offer(completion, tracers[i]->name);
    } else if (is_one_of(after, " -O trace_options ")) {
        completion->typed += span_starts_with(span_of(completion->typed), "no") ? strlen("no") : 0;
        for (size_t i = 0; option_name(i); i++)
            offer(completion, option_name(i));
    } else if (strcmp(after, "-F") == 0) {
        offer_from_help(completion, after);
    } else if (strcmp(after, "-t") == 0 || completion->command == &rm_command) {
        live_list(offer_trail, completion, &(struct error){0});
    } else if (takes_file &&
               (completion->index == 1 || *after == '-' || after == value_of(completion, "-t"))) {
        offer_files(completion, control);
    }
}

void complete_word(const struct command *const *commands, char **words, size_t count, size_t index)
{
    if (index >= count)
        return;
    struct completion completion = {NULL, words, count, index, words[index], words[index]};
    for (; *commands; commands++) {
        if (!index || strcmp(*words, "help") == 0)
            offer(&completion, (*commands)->name);
        else if (strcmp(*words, (*commands)->name) == 0)
            completion.command = *commands;
    }
    if (!completion.command)
        return;
    if (*words[index] == '-') {
        offer_from_help(&completion, NULL);
        offer(&completion, "--help");
        return;
    }
    struct live_trail live;
    struct control control;
    bool is_live = completion.command != &record_command &&
                   open_live_instance(&live, &control, live_chosen_name(value_of(&completion, "-t")),
                                      &(struct error){0}) == 0;
    if (!is_live)
        control_init_draft(&control);
    offer_value(&completion, &control, words[index - 1]);
    control_deinit(&control);
    if (is_live)
        live_close(&live);
}
