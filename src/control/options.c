#include "control/options.h"

#include "base/memory.h"
#include "base/text.h"
#include "trail/settings.h"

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
    {"funcgraph-overrun", OPTION_GRAPH_OVERRUN},
    {"funcgraph-cpu", OPTION_GRAPH_CPU},
    {"funcgraph-overhead", OPTION_GRAPH_OVERHEAD},
    {"funcgraph-proc", OPTION_GRAPH_PROC},
    {"funcgraph-duration", OPTION_GRAPH_DURATION},
    {"funcgraph-abstime", OPTION_GRAPH_ABSTIME},
    {"funcgraph-irqs", OPTION_GRAPH_IRQS},
    {"funcgraph-tail", OPTION_GRAPH_TAIL},
    {"classic-format", OPTION_CLASSIC_FORMAT},
    {"prefault", OPTION_PREFAULT},
};

static int apply_word(uint32_t *options, const char *word, struct error *error)
{
    bool off = strncmp(word, "no", 2) == 0;
    struct suggestions suggestions = {.wanted = off ? word + 2 : word};
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (strcmp(suggestions.wanted, known[i].name) == 0) {
            *options = off ? *options & ~(uint32_t)known[i].bit : *options | known[i].bit;
            return 0;
        }
        suggestions_offer(&suggestions, known[i].name);
    }
    AUTO_FREE char *phrase = suggestions_phrase(&suggestions);
    return FAIL(error, EINVAL, "unknown option '%.100s'%s; 'ftrail report --help' lists the options", word,
                phrase);
}

int options_apply(uint32_t *options, const char *words, struct error *error)
{
    AUTO_FREE char *copy = string_copy(words);
    uint32_t changed = *options;
    char *rest = copy;
    for (const char *word; (word = strsep(&rest, BLANKS ","));)
        if (*word && apply_word(&changed, word, error) < 0)
            return -EINVAL;
    *options = changed;
    return 0;
}
