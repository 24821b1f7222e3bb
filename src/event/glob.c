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

/*
 * Applies the last line that takes in the function's whole module, which is far quicker than matching a name.
 * Returns whether a later line may overrule it.
 */
static bool search_whole_modules(struct list_search *search)
{
    bool needs_spelling = false;
    const char *list = search->rest;
    for (struct span line; glob_list_next(&list, &line);) {
        bool removes = line.length && line.start[0] == '!';
        struct span glob = span_after(line, removes);
        if (take_module(&glob, search->name) && !(needs_spelling = !span_is(glob, "*"))) {
            search->is_selected = !removes;
            search->rest = list;
        }
    }
    return needs_spelling;
}

bool glob_list_selects(const char *list, const struct function_name *name)
{
    struct list_search search = {name, list, false};
    if (search_whole_modules(&search))
        name_any_spelling(name, search_list, &search);
    return search.is_selected;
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

bool glob_list_names_in_full(const char *list, const struct function_name *name)
{
    return *list &&
           name_any_spelling(name, is_named_in_full, &(struct list_search){.name = name, .rest = list});
}

bool glob_list_goes_by_module(const char *list)
{
    for (struct span line; glob_list_next(&list, &line);) {
        struct span glob = span_after(line, line.length && line.start[0] == '!');
        size_t mark = find_module_mark(glob);
        if (!span_is((struct span){glob.start, mark}, "*") && (mark || !glob.length))
            return false;
    }
    return true;
}

bool glob_names_module(struct span glob, const char *module)
{
    size_t mark = find_module_mark(glob);
    return mark < glob.length && glob.start[0] != '!' &&
           module_matches(module, span_after(glob, mark + strlen(MODULE_MARK)));
}
