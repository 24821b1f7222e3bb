#include "read/matching.h"

#include "base/text.h"
#include "event/function_choice.h"
#include "read/census.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

bool next_traceable(const struct symbols *symbols, uint32_t *id, struct function_name *name)
{
    while (++*id < symbols->id_limit) {
        const struct symbol_module *module = symbols_module_of(symbols, *id);
        if (module && module->functions[*id - module->head.first_function].traceable)
            return symbols_name(symbols, *id, name);
    }
    return false;
}

/* The module of the first function that `glob` selects, whether traceable or not; or NULL. */
static const struct symbol_module *find_any(const struct symbols *symbols, struct span glob,
                                            struct function_name *name)
{
    for (uint32_t id = 1; id < symbols->id_limit; id++)
        if (symbols_name(symbols, id, name) && glob_selects(glob, name))
            return symbols_module_of(symbols, id);
    return NULL;
}

static const char *likely_cause(const struct symbols *symbols)
{
    size_t named = 0;
    size_t unnamed = 0;
    for (size_t i = 0; i < symbols->modules.count; i++) {
        const struct symbol_module *module = &symbols->modules.items[i];
        for (uint32_t at = 0; at < module->head.function_count; at++)
            if (module->functions[at].traceable)
                ++*(module_function_has_name(module, at) ? &named : &unnamed);
    }
    if (unnamed > named)
        return "most functions have no name, since their file is stripped; install its debug symbols, or "
               "give a reader --debug-dir";
    return "it may have been inlined, or be in a library that is not traced: 'ftrail list --functions "
           "PROGRAM' shows what can be traced";
}

int match_check_glob(struct symbols *symbols, struct span glob, struct error *error)
{
    if (glob.length && glob.start[0] == '!')
        glob = (struct span){glob.start + 1, glob.length - 1};
    struct function_name name;
    for (uint32_t id = 0; next_traceable(symbols, &id, &name);)
        if (glob_selects(glob, &name))
            return 0;
    const struct symbol_module *module = find_any(symbols, glob, &name);
    if (module)
        return FAIL(error, ENOENT,
                    "no traced function matches '%.*s': %.256s exists, but has no patch site; 'ftrail list "
                    "--functions %s' says why",
                    (int)min_u64(glob.length, 256), glob.start, name.text,
                    module->strings + module->head.path);

    AUTO_FREE char *wanted = allocate_zeroed(glob.length + 1, 1);
    for (size_t from = 0, to = 0; from < glob.length; from++)
        if (glob.start[from] != '*')
            wanted[to++] = glob.start[from];
    struct suggestions suggestions = {.wanted = wanted};
    for (uint32_t id = 0; next_traceable(symbols, &id, &name);)
        suggestions_offer(&suggestions, name.text);
    AUTO_FREE char *phrase = suggestions_phrase(&suggestions);
    return FAIL(error, ENOENT, "no function matches '%.*s'%s; %s", (int)min_u64(glob.length, 256), glob.start,
                phrase, likely_cause(symbols));
}

int match_check_new_glob(struct symbols *symbols, struct span glob, struct error *error)
{
    static const char mark[] = ":mod:";
    const char *found = memmem(glob.start, glob.length, mark, strlen(mark));
    bool is_loaded = !found;
    for (size_t i = 0; i < symbols->modules.count && !is_loaded; i++) {
        const struct symbol_module *module = &symbols->modules.items[i];
        struct span wanted = span_between(found + strlen(mark), glob.start + glob.length);
        is_loaded = module_matches(module->name, wanted) ||
                    (module->file_name && module_matches(module->file_name, wanted));
    }
    return is_loaded ? match_check_glob(symbols, glob, error) : 0;
}

bool match_any_start(const struct symbols *symbols, const struct settings *settings)
{
    struct function_name name;
    for (uint32_t id = 0; next_traceable(symbols, &id, &name);)
        if ((settings_choose(settings, &name) & (CHOICE_TRACE | CHOICE_ONLY_NESTED | CHOICE_HIDE)) ==
            CHOICE_TRACE)
            return true;
    return false;
}

enum name_match match_how(const struct symbols *symbols, struct span glob)
{
    struct function_name name;
    /* Of the wildcards, only * and [ can be part of a function's name, and no name starts with a star. */
    if (span_starts_with(glob, "*") ||
        (span_find(glob, '*') == glob.length && span_find(glob, '[') == glob.length))
        return MATCH_GLOB;
    for (uint32_t id = 1; id < symbols->id_limit; id++)
        if (symbols_name(symbols, id, &name) && glob_selects_as(glob, &name, MATCH_CLONES))
            return MATCH_CLONES;
    return MATCH_GLOB;
}

int match_functions(struct symbols *symbols, const char *globs, bool *selected, struct error *error)
{
    const char *rest = globs;
    for (struct span glob; glob_list_next(&rest, &glob);)
        if (match_check_glob(symbols, glob, error) < 0)
            return -ENOENT;
    struct function_name name;
    for (struct span line; glob_list_next(&globs, &line);) {
        bool removes = span_starts_with(line, "!");
        struct span glob = span_after(line, removes);
        enum name_match how = match_how(symbols, glob);
        for (uint32_t id = 0; next_traceable(symbols, &id, &name);)
            if (glob_selects_as(glob, &name, how))
                selected[id] = !removes;
    }
    return 0;
}

static bool names_thread(struct span wanted, const struct sync_payload *sync)
{
    char tid[16];
    char both[sizeof sync->name + sizeof tid];
    snprintf(tid, sizeof tid, "%u", sync->tid);
    snprintf(both, sizeof both, "%s-%s", sync->name, tid);
    /* The kernel cuts names short, but users remember them whole. */
    size_t length = strlen(sync->name);
    bool was_cut = length == THREAD_NAME_BYTES - 1 && wanted.length > length &&
                   memcmp(wanted.start, sync->name, length) == 0;
    return was_cut || glob_matches(wanted, span_of(tid)) || glob_matches(wanted, span_of(sync->name)) ||
           glob_matches(wanted, span_of(both));
}

#define EXAMPLE_THREADS 8

struct thread_search {
    struct span wanted;
    struct id_map *ids;
    bool found;
    struct id_map examples;
    char example_text[512];
};

static void consider_thread(void *context, const struct sync_payload *sync)
{
    struct thread_search *search = context;
    if (names_thread(search->wanted, sync)) {
        search->found = true;
        if (!id_map_find(search->ids, sync->thread))
            id_map_add(search->ids, sync->thread, 0);
    } else if (search->examples.count < EXAMPLE_THREADS && !id_map_find(&search->examples, sync->thread)) {
        id_map_add(&search->examples, sync->thread, 0);
        AUTO_FREE char *example = string_format("%s-%u", sync->name, sync->tid);
        text_append(search->example_text, sizeof search->example_text, ", ", example);
    }
}

int match_threads(struct trace *trace, const char *wanted, struct id_map *ids, struct error *error)
{
    for (struct span line; glob_list_next(&wanted, &line);) {
        struct thread_search search = {.wanted = line, .ids = ids};
        census_visit_runs(trace, consider_thread, &search);
        id_map_deinit(&search.examples);
        if (!search.found)
            return FAIL(error, ENOENT, "no thread has the id or name '%.*s'; %s has %s",
                        (int)min_u64(line.length, 256), line.start, trace->name,
                        search.example_text[0] ? search.example_text : "none");
    }
    return 0;
}

struct span label_split(const char *label, char module[MODULE_NAME_BYTES])
{
    struct span text = span_of(label);
    const char *bracket = strrchr(label, '[');
    *module = '\0';
    /* "operator new []" is in no module. */
    if (!bracket || bracket == label || bracket[-1] != ' ' || bracket[1] == ']' ||
        label[text.length - 1] != ']')
        return text;
    snprintf(module, MODULE_NAME_BYTES, "%.*s", (int)strlen(bracket) - 2, bracket + 1);
    return span_between(label, bracket - 1);
}

bool match_name(const char *glob, const char *label, const struct function_name *name, enum name_match how)
{
    char module[MODULE_NAME_BYTES];
    struct span function = label_split(glob, module);
    return strcmp(glob, label) == 0 || (how == MATCH_GLOB && glob_matches(span_of(glob), span_of(label))) ||
           ((!*module || name_is_in_module(name, span_of(module))) && glob_selects_as(function, name, how));
}

bool match_label(const char *glob, const char *label, enum name_match how)
{
    char module[MODULE_NAME_BYTES];
    struct function_name name;
    function_name_parse(&name, label_split(label, module), module);
    return match_name(glob, label, &name, how);
}
