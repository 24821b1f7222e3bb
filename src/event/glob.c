#include "event/glob.h"

#include <string.h>

#define MODULE_MARK ":mod:"

bool glob_list_next(const char **list, struct span *line)
{
    const char *end = strchr(*list, '\n');
    if (!end)
        return false;
    *line = (struct span){*list, (size_t)(end - *list)};
    *list = end + 1;
    return true;
}

/*
 * Returns the position of ":mod:", or the glob's length if it has none. The one in a name such as a::mod::b
 * does not count.
 */
static size_t find_module_mark(struct span glob)
{
    size_t mark = strlen(MODULE_MARK);
    for (size_t at = 0; at + mark <= glob.length; at++)
        if (glob.start[at] == ':' && memcmp(glob.start + at, MODULE_MARK, mark) == 0 &&
            (at + mark == glob.length || glob.start[at + mark] != ':'))
            return at;
    return glob.length;
}

/* Cuts ":mod:MODULE" off the glob. Returns false if the function is in another module. */
static bool take_module(struct span *glob, const struct function_name *name)
{
    size_t mark = find_module_mark(*glob);
    if (mark == glob->length)
        return true;
    struct span module = span_after(*glob, mark + strlen(MODULE_MARK));
    *glob = mark ? (struct span){glob->start, mark} : span_of("*");
    return name_is_in_module(name, module);
}

bool glob_selects(struct span glob, const struct function_name *name)
{
    return glob_selects_as(glob, name, MATCH_GLOB);
}

bool glob_selects_as(struct span glob, const struct function_name *name, enum name_match how)
{
    return take_module(&glob, name) &&
           ((how == MATCH_GLOB && span_is(glob, "*")) || name_matches(name, glob, how));
}

struct list_search {
    const struct function_name *name;
    const char *rest; /* the lines after the last one that has matched the function so far */
    bool is_selected;
};

static bool search_list(const struct spelling *spelling, void *context)
{
    struct list_search *search = context;
    const char *list = search->rest;
    for (struct span line; glob_list_next(&list, &line);) {
        bool removes = line.length && line.start[0] == '!';
        struct span glob = span_after(line, removes);
        if (take_module(&glob, search->name) && spelling_matches(spelling, glob, MATCH_GLOB)) {
            search->is_selected = !removes;
            search->rest = list;
        }
    }
    return !*search->rest;
}

bool glob_list_selects(const char *list, const struct function_name *name)
{
    struct list_search search = {name, list, false};
    if (*list)
        name_any_spelling(name, search_list, &search);
    return search.is_selected;
}

bool settings_use_names(const struct settings *settings)
{
    for (int list = 0; list < GLOB_LIST_COUNT; list++)
        if (settings->globs[list][0])
            return true;
    return settings->function_triggers;
}

uint64_t settings_triggers_on(const struct settings *settings, const struct function_name *name)
{
    uint64_t slots = 0;
    FOR_EACH_SLOT (slot, settings->buffer.serial ? settings->function_triggers : 0)
        slots |= glob_selects(span_of(settings->trigger_texts[slot].subject), name) ? slot_bit(slot) : 0;
    return slots;
}

static bool filter_admits(const char *filter, const struct function_name *name)
{
    return !*filter || glob_list_selects(filter, name);
}

static unsigned choose_for_tracer(const struct settings *settings, const struct function_name *name,
                                  bool is_timed)
{
    bool is_graph = settings->tracer.calls == CALLS_AS_GRAPH;
    /* A call that a trigger times is on the shadow stack, and the graph shows every call that is there. */
    bool is_forced = is_graph && is_timed;
    if (!is_forced &&
        (!settings_trace_functions(settings) || !filter_admits(settings->globs[GLOBS_FILTER], name) ||
         glob_list_selects(settings->globs[GLOBS_NOTRACE], name)))
        return 0;
    if (!is_graph || is_forced)
        return CHOICE_TRACE;
    return CHOICE_TRACE |
           (filter_admits(settings->globs[GLOBS_GRAPH_FUNCTION], name) ? 0 : CHOICE_ONLY_NESTED) |
           (glob_list_selects(settings->globs[GLOBS_GRAPH_NOTRACE], name) ? CHOICE_HIDE : 0);
}

unsigned settings_choose(const struct settings *settings, const struct settings *top,
                         const struct function_name *name)
{
    uint64_t triggers = settings_triggers_on(settings, name);
    return choose_for_tracer(settings, name, triggers & TIMING_TRIGGERS) | (triggers ? CHOICE_TRIGGERS : 0) |
           (top->traces_stack_use && filter_admits(top->globs[GLOBS_STACK_FILTER], name) ? CHOICE_STACK_USE
                                                                                         : 0);
}

static bool is_named_in_full(const struct spelling *spelling, void *context)
{
    const struct list_search *search = context;
    const char *list = search->rest;
    for (struct span glob; glob_list_next(&list, &glob);)
        if (take_module(&glob, search->name) && spelling_matches(spelling, glob, MATCH_CLONES))
            return true;
    return false;
}

bool settings_insist_on(const struct settings *settings, const struct function_name *name)
{
    struct list_search filter = {.name = name, .rest = settings->globs[GLOBS_FILTER]};
    return (*filter.rest && name_any_spelling(name, is_named_in_full, &filter)) ||
           settings_triggers_on(settings, name) ||
           glob_list_selects(settings->globs[GLOBS_GRAPH_FUNCTION], name) ||
           glob_list_selects(settings->globs[GLOBS_GRAPH_NOTRACE], name);
}

static bool names_module(struct span glob, const char *module)
{
    size_t mark = find_module_mark(glob);
    return mark < glob.length && glob.start[0] != '!' &&
           module_matches(module, span_after(glob, mark + strlen(MODULE_MARK)));
}

bool settings_name_module(const struct settings *settings, const char *module)
{
    static const enum glob_list lists[] = {GLOBS_FILTER, GLOBS_GRAPH_FUNCTION, GLOBS_STACK_FILTER};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        const char *rest = settings->globs[lists[i]];
        for (struct span glob; glob_list_next(&rest, &glob);)
            if (names_module(glob, module))
                return true;
    }
    FOR_EACH_SLOT (slot, settings->function_triggers)
        if (names_module(span_of(settings->trigger_texts[slot].subject), module))
            return true;
    return false;
}
