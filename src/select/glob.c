#include "select/glob.h"

#include <string.h>

#define MODULE_MARK ":mod:"

/* The length of the class that starts `glob`, or 0 if it is not closed. */
static size_t match_class(struct span glob, unsigned char c, bool *matched)
{
    const unsigned char *text = (const unsigned char *)glob.start;
    bool negated = glob.length > 1 && (text[1] == '!' || text[1] == '^');
    size_t first = negated ? 2 : 1;
    bool found = false;
    for (size_t at = first; at < glob.length; at++) {
        if (text[at] == ']' && at > first) {
            *matched = found != negated;
            return at + 1;
        }
        unsigned char low = text[at];
        if (at + 2 < glob.length && text[at + 1] == '-' && text[at + 2] != ']')
            at += 2;
        found |= c >= low && c <= text[at];
    }
    return 0;
}

/* How much of `glob` matches the one character `c`; 0 if it does not. */
static size_t match_one(struct span glob, char c)
{
    bool matched = false;
    size_t length = glob.start[0] == '[' ? match_class(glob, (unsigned char)c, &matched) : 0;
    if (length)
        return matched ? length : 0;
    if (glob.start[0] == '\\' && glob.length > 1)
        return glob.start[1] == c ? 2 : 0;
    return glob.start[0] == '?' || glob.start[0] == c;
}

bool glob_matches(struct span glob, struct span text)
{
    /* Going back to the last star alone is enough, so no glob takes exponential time. */
    size_t after_star = 0;
    size_t star_text = 0;
    size_t g = 0;
    for (size_t t = 0; t < text.length;) {
        if (g < glob.length && glob.start[g] == '*') {
            after_star = ++g;
            star_text = t;
            continue;
        }
        size_t step =
            g < glob.length ? match_one((struct span){glob.start + g, glob.length - g}, text.start[t]) : 0;
        if (!step && !after_star)
            return false;
        g = step ? g + step : after_star;
        t = step ? t + 1 : ++star_text;
    }
    while (g < glob.length && glob.start[g] == '*')
        g++;
    return g == glob.length;
}

bool glob_list_next(const char **list, struct span *line)
{
    const char *end = strchr(*list, '\n');
    if (!end)
        return false;
    *line = (struct span){*list, (size_t)(end - *list)};
    *list = end + 1;
    return true;
}

static bool matches_or_equals(struct span glob, struct span text)
{
    return spans_equal(glob, text) || glob_matches(glob, text);
}

/* Where ":mod:" stands, other than inside a name such as a::mod::b; else the glob's length. */
static size_t find_module_mark(struct span glob)
{
    size_t mark = strlen(MODULE_MARK);
    for (size_t at = 0; at + mark <= glob.length; at++)
        if (glob.start[at] == ':' && memcmp(glob.start + at, MODULE_MARK, mark) == 0 &&
            (at + mark == glob.length || glob.start[at + mark] != ':'))
            return at;
    return glob.length;
}

bool glob_selects(struct span glob, const struct function_name *name)
{
    size_t mark = find_module_mark(glob);
    if (mark < glob.length) {
        size_t skipped = mark + strlen(MODULE_MARK);
        if (!matches_or_equals((struct span){glob.start + skipped, glob.length - skipped},
                               span_of(name->module)))
            return false;
        if (mark == 0)
            return true;
        glob.length = mark;
    }
    if (matches_or_equals(glob, (struct span){name->text, name->stem_length}))
        return true;
    if (name->text[name->stem_length] && matches_or_equals(glob, span_of(name->text)))
        return true;
    /* A symbol spells out parameter types, so "*string*" would select far more than the user can see. */
    return name->symbol && glob.length && glob.start[0] == '_' && glob_matches(glob, span_of(name->symbol));
}

bool glob_list_selects(const char *list, const struct function_name *name)
{
    bool selected = false;
    for (struct span line; glob_list_next(&list, &line);) {
        bool removes = line.length && line.start[0] == '!';
        if (selected == removes &&
            glob_selects((struct span){line.start + removes, line.length - removes}, name))
            selected = !removes;
    }
    return selected;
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
    FOR_EACH_SLOT (slot, settings->bank.serial ? settings->function_triggers : 0)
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
    bool is_graph = settings->tracer == TRACER_FUNCTION_GRAPH;
    /* A call that is timed has a frame, and the graph shows every frame. */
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

static bool is_exact(struct span glob, const struct function_name *name)
{
    struct span function = {glob.start, find_module_mark(glob)};
    return (span_is(function, name->text) ||
            spans_equal(function, (struct span){name->text, name->stem_length}) ||
            (name->symbol && span_is(function, name->symbol))) &&
           glob_selects(glob, name);
}

bool settings_insist_on(const struct settings *settings, const struct function_name *name)
{
    const char *rest = settings->globs[GLOBS_FILTER];
    for (struct span glob; glob_list_next(&rest, &glob);)
        if (is_exact(glob, name))
            return true;
    return settings_triggers_on(settings, name) ||
           glob_list_selects(settings->globs[GLOBS_GRAPH_FUNCTION], name) ||
           glob_list_selects(settings->globs[GLOBS_GRAPH_NOTRACE], name);
}

static bool names_module(struct span glob, const char *module)
{
    size_t mark = find_module_mark(glob);
    return mark < glob.length && glob.start[0] != '!' &&
           matches_or_equals(span_after(glob, mark + strlen(MODULE_MARK)), span_of(module));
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
