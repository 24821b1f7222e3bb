#include "control/files/options.h"

#include "base/memory.h"
#include "base/text.h"
#include "control/files/handlers.h"

#include <errno.h>
#include <string.h>

static const struct {
    const char *name;
    enum trace_option bit;
} known[] = {
    {"print-parent", OPTION_PRINT_PARENT},
    {"sym-offset", OPTION_SYM_OFFSET},
    {"sym-addr", OPTION_SYM_ADDR},
    {"context-info", OPTION_CONTEXT_INFO},
    {"latency-format", OPTION_LATENCY_FORMAT},
    {"record-tgid", OPTION_RECORD_TGID},
    {"overwrite", OPTION_OVERWRITE},
    {"irq-info", OPTION_IRQ_INFO},
    {"markers", OPTION_NO_MARKERS},
    {"trace_printk", OPTION_NO_PRINTK},
    {"event-fork", OPTION_EVENT_FORK},
    {"function-fork", OPTION_FUNCTION_FORK},
    {"stacktrace", OPTION_STACKTRACE},
    {"userstacktrace", OPTION_USER_STACKTRACE},
    {"func_stack_trace", OPTION_FUNC_STACK_TRACE},
    {"func-args", OPTION_FUNC_ARGS},
    {"funcgraph-overrun", OPTION_GRAPH_OVERRUN},
    {"funcgraph-cpu", OPTION_GRAPH_CPU},
    {"funcgraph-overhead", OPTION_GRAPH_OVERHEAD},
    {"funcgraph-proc", OPTION_GRAPH_PROC},
    {"funcgraph-duration", OPTION_GRAPH_DURATION},
    {"funcgraph-abstime", OPTION_GRAPH_ABSTIME},
    {"funcgraph-irqs", OPTION_GRAPH_IRQS},
    {"funcgraph-tail", OPTION_GRAPH_TAIL},
    {"funcgraph-retval", OPTION_GRAPH_RETVAL},
    {"funcgraph-retval-hex", OPTION_GRAPH_RETVAL_HEX},
    {"funcgraph-retaddr", OPTION_GRAPH_RETADDR},
    {"funcgraph-args", OPTION_GRAPH_ARGS},
    {"funcgraph-sched-switch", OPTION_GRAPH_SCHED_SWITCH},
    {"sleep-time", OPTION_NO_SLEEP_TIME},
    {"graph-time", OPTION_NO_GRAPH_TIME},
    {"classic-format", OPTION_CLASSIC_FORMAT},
    {"prefault", OPTION_PREFAULT},
    {"light", OPTION_LIGHT},
    {"move-code", OPTION_NO_RELOCATION},
    {"patch-exits", OPTION_NO_EXIT_PATCHES},
    {"libcalls", OPTION_LIBRARY_CALLS},
    {"python", OPTION_PYTHON},
    {"kernel-graph", OPTION_KERNEL_GRAPH},
    {"kernel-all-tasks", OPTION_KERNEL_ALL_TASKS},
};

/* These are on while their bit is clear. */
#define INVERTED                                                                                             \
    (OPTION_NO_MARKERS | OPTION_NO_PRINTK | OPTION_NO_RELOCATION | OPTION_NO_EXIT_PATCHES |                  \
     OPTION_NO_SLEEP_TIME | OPTION_NO_GRAPH_TIME)

const char *option_name(size_t index)
{
    return index < COUNT_OF(known) ? known[index].name : NULL;
}

static int apply_word(uint64_t *options, const char *word, struct error *error)
{
    bool off = strncmp(word, "no", 2) == 0;
    struct suggestions suggestions = {.wanted = off ? word + 2 : word};
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (strcmp(suggestions.wanted, known[i].name) == 0) {
            bool sets_bit = known[i].bit & INVERTED ? off : !off;
            *options = sets_bit ? *options | known[i].bit : *options & ~known[i].bit;
            return 0;
        }
        suggestions_offer(&suggestions, known[i].name);
    }
    AUTO_FREE char *phrase = suggestions_phrase(&suggestions);
    return FAIL(error, EINVAL, "unknown option '%.100s'%s; 'ftrail report --help' lists the options", word,
                phrase);
}

int options_apply(uint64_t *options, const char *words, struct error *error)
{
    AUTO_FREE char *copy = string_copy(words);
    uint64_t changed = *options;
    char *rest = copy;
    for (const char *word; (word = strsep(&rest, BLANKS ","));)
        if (*word && apply_word(&changed, word, error) < 0)
            return -EINVAL;
    *options = changed;
    return 0;
}

char *options_changed(uint64_t options)
{
    char words[1024] = "";
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        AUTO_FREE char *word =
            string_format("%s%s", (options ^ INVERTED) & known[i].bit ? "" : "no", known[i].name);
        if ((options ^ DEFAULT_OPTIONS) & known[i].bit)
            text_append(words, sizeof words, " ", word);
    }
    return string_copy(words);
}

static bool is_on(const struct file_request *request, size_t index)
{
    return (request->control->settings->options ^ INVERTED) & known[index].bit;
}

/* As in the kernel, trace_options has a tracer's own options only while that tracer is the current one. */
static bool is_listed(const struct file_request *request, enum trace_option option)
{
    const struct tracer *owner = tracer_for_option(option);
    return request->control->from_flags || !owner || owner == tracer_of(request->control->settings);
}

int read_options(const struct file_request *request)
{
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (is_listed(request, known[i].bit))
            fprintf(request->out, "%s%s\n", is_on(request, i) ? "" : "no", known[i].name);
    return 0;
}

int write_options(const struct file_request *request)
{
    uint64_t options = request->control->settings->options;
    if (!request->control->from_flags && (!*request->word || strpbrk(request->word, BLANKS ",")))
        return FAIL(request->error, EINVAL, "trace_options takes one option at a time, not '%.100s'",
                    request->word);
    if (options_apply(&options, request->word, request->error) < 0)
        return -EINVAL;
    const char *name = request->word + (strncmp(request->word, "no", 2) == 0 ? 2 : 0);
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strcmp(name, known[i].name) == 0 && !is_listed(request, known[i].bit))
            return FAIL(request->error, EINVAL,
                        "'%s' is an option of %s; choose that tracer first, or write to options/",
                        request->word, tracer_for_option(known[i].bit)->name);
    request->control->settings->options = options;
    return 0;
}

int read_option(const struct file_request *request)
{
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (span_is(request->place.name, known[i].name))
            fprintf(request->out, "%d\n", is_on(request, i));
    return 0;
}

int write_option(const struct file_request *request)
{
    uint64_t on;
    if (take_number(request, 1, "0 or 1", &on) < 0)
        return -EINVAL;
    AUTO_FREE char *word =
        string_format("%s%.*s", on ? "" : "no", (int)request->place.name.length, request->place.name.start);
    return apply_word(&request->control->settings->options, word, request->error);
}
