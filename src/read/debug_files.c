#include "read/debug_files.h"

#include "base/io.h"
#include "elf/debug/source_lines.h"
#include "elf/debug/symbol_table.h"

#include <string.h>

#define MOST_MODULES_NAMED 5

struct debug_use {
    bool was_wanted;
    bool is_open;
    struct debug_result found;
};

struct build_files {
    struct debug_use names;
    struct debug_use lines;
    struct symbol_table symbols;
    struct source_lines *source_lines;
};

struct debug_files {
    struct place_finder finder;
    struct debug_search *search;
    ARRAY(struct build_files) builds; /* by number. The first stands for all modules without a build id */
    struct id_map lacking;            /* from a module's first id to the facts that it was denied */
    struct name_table paths;
    ARRAY(char *) aliases;
};

static struct build_id id_of(const struct symbol_module *module)
{
    return build_id_of(module->head.build_id, module->build ? module->head.build_id_bytes : 0);
}

static int open_file(struct debug_files *files, const struct symbol_module *module,
                     enum debug_content content, struct debug_use *use)
{
    use->was_wanted = true;
    struct debug_request request = {id_of(module), content, module->strings + module->head.path,
                                    module->name};
    return debug_search_open(files->search, &request, &use->found);
}

static bool find_symbol(struct debug_files *files, const struct symbol_module *module,
                        struct code_place *place)
{
    struct build_files *build = ARRAY_AT(files->builds, module->build);
    if (!build->names.was_wanted) {
        AUTO_CLOSE int fd = open_file(files, module, DEBUG_SYMBOLS, &build->names);
        if (fd >= 0)
            symbol_table_init(&build->symbols, fd);
        build->names.is_open = build->symbols.symbols.count;
    }
    char *aliases;
    const struct table_symbol *symbol = symbol_table_find(&build->symbols, place->address, &aliases);
    if (aliases)
        ARRAY_PUSH(files->aliases, aliases);
    if (symbol) {
        place->symbol = symbol->name;
        place->aliases = aliases;
        place->offset = (uint32_t)(place->address - symbol->address);
        place->size = symbol->size;
    }
    return build->names.is_open;
}

/* A path that is too long loses its start, since its end tells more. */
static void keep_line(struct debug_files *files, struct source_line found, struct code_place *place)
{
    AUTO_FREE char *path = found.path;
    size_t cut = excess_over(strlen(path), SOURCE_PATH_MAX_BYTES);
    if (cut)
        memset(path + cut, '.', strlen("..."));
    uint32_t number = name_table_number(&files->paths, span_of(path + cut));
    place->path = files->paths.names.items[number];
    place->directory_bytes = (uint32_t)excess_over(found.directory_bytes, cut);
    place->line = found.line;
}

static bool find_line(struct debug_files *files, const struct symbol_module *module, bool is_start,
                      struct code_place *place)
{
    struct build_files *build = ARRAY_AT(files->builds, module->build);
    if (!build->lines.was_wanted) {
        int fd = open_file(files, module, DEBUG_LINES, &build->lines);
        if (fd >= 0)
            build->source_lines =
                source_lines_create(fd, build->lines.found.path, files->search, module->name);
        build->lines.is_open = build->source_lines;
    }
    if (!build->source_lines)
        return false;
    struct source_line found = source_lines_find(build->source_lines, place->address, is_start);
    if (found.path)
        keep_line(files, found, place);
    return true;
}

static bool find(struct place_finder *finder, const struct symbol_module *module, enum place_fact fact,
                 bool is_start, struct code_place *place)
{
    struct debug_files *files = (struct debug_files *)finder;
    if (fact == PLACE_SYMBOL ? find_symbol(files, module, place) : find_line(files, module, is_start, place))
        return true;
    struct id_map_cell *cell = id_map_find(&files->lacking, module->head.first_function);
    if (cell)
        cell->value |= fact;
    else
        id_map_add(&files->lacking, module->head.first_function, fact);
    return false;
}

static void destroy(struct place_finder *finder)
{
    struct debug_files *files = (struct debug_files *)finder;
    for (size_t i = 0; i < files->builds.capacity; i++) {
        struct build_files *build = &files->builds.items[i];
        debug_result_deinit(&build->names.found);
        debug_result_deinit(&build->lines.found);
        symbol_table_deinit(&build->symbols);
        source_lines_destroy(build->source_lines);
    }
    for (size_t i = 0; i < files->aliases.count; i++)
        free(files->aliases.items[i]);
    free(files->aliases.items);
    free(files->builds.items);
    id_map_deinit(&files->lacking);
    name_table_deinit(&files->paths);
    free(files);
}

void debug_files_use(struct symbols *symbols, struct debug_search *search)
{
    struct debug_files *files = allocate_zeroed(1, sizeof *files);
    *files = (struct debug_files){.finder = {find, destroy, symbols->shows_lines || search->folders.count},
                                  .search = search};
    symbols->finder = &files->finder;
    late_names_apply(symbols);
}

static const struct debug_use *use_of(const struct symbols *symbols, const struct symbol_module *module,
                                      enum place_fact fact)
{
    static const struct debug_use unused;
    const struct debug_files *files = (const struct debug_files *)symbols->finder;
    if (module->build >= files->builds.capacity)
        return &unused;
    const struct build_files *build = &files->builds.items[module->build];
    return fact == PLACE_SYMBOL ? &build->names : &build->lines;
}

const char *debug_files_path(const struct symbols *symbols, const struct symbol_module *module,
                             enum place_fact fact)
{
    const struct debug_use *use = use_of(symbols, module, fact);
    return use->is_open ? use->found.path : NULL;
}

static bool was_denied(const struct symbols *symbols, const struct symbol_module *module,
                       enum place_fact fact)
{
    const struct debug_files *files = (const struct debug_files *)symbols->finder;
    const struct id_map_cell *cell = id_map_find(&files->lacking, module->head.first_function);
    return cell && (cell->value & fact);
}

char *debug_files_lack(const struct symbols *symbols, const struct symbol_module *module,
                       enum place_fact fact)
{
    if (!was_denied(symbols, module, fact))
        return NULL;
    if (!module->build)
        return string_copy(module->head.key && module->strings[module->head.path] == '/'
                               ? "it has no build id to find a debug file by; link it with -Wl,--build-id"
                               : "the trace has no build id for it");
    struct build_id id = id_of(module);
    const struct debug_result *found = &use_of(symbols, module, fact)->found;
    if (found->path)
        return string_format("%s has its build id %s, but is damaged, or lacks a file that it refers to",
                             found->path, id.digits);
    AUTO_FREE char *other =
        found->other_build ? string_format(" (%s is of another build)", found->other_build) : string_copy("");
    return string_format("no %s found for build id %s%s; %sgive --debug-dir, %s",
                         fact == PLACE_LINE ? "debug information was" : "debug file was", id.digits, other,
                         fact == PLACE_LINE && found->has_build ? "build it with -g, " : "",
                         debug_server_is_set() ? "or install its debug package"
                                               : "install its debug package, or set " SERVERS_VARIABLE);
}

static bool has_shown_unnamed(const struct symbols *symbols, const struct symbol_module *module)
{
    for (uint32_t at = 0; at < module->head.function_count; at++)
        if (module->functions[at].traceable && symbols->labels[module->head.first_function + at].text &&
            !module_function_has_name(module, at))
            return true;
    return false;
}

void debug_files_say_lacks(const struct symbols *symbols, void (*say)(const char *sentence))
{
    struct name_table said = {0};
    for (size_t i = 0; symbols->finder && i < symbols->modules.count; i++) {
        const struct symbol_module *module = &symbols->modules.items[i];
        /* Without a build id there is no cure for the names, short of recording again. */
        bool lacks_names =
            module->build && was_denied(symbols, module, PLACE_SYMBOL) && has_shown_unnamed(symbols, module);
        bool lacks_lines = was_denied(symbols, module, PLACE_LINE);
        if (!lacks_names && !lacks_lines)
            continue;
        AUTO_FREE char *reason = debug_files_lack(symbols, module, lacks_names ? PLACE_SYMBOL : PLACE_LINE);
        const char *lack = lacks_lines ? "unnamed functions, and no lines" : "unnamed functions";
        AUTO_FREE char *sentence =
            string_format("%s has %s: %s", module->name, lacks_names ? lack : "no lines", reason);
        size_t count = said.names.count;
        if (name_table_number(&said, span_of(sentence)) == count && count < MOST_MODULES_NAMED)
            say(sentence);
    }
    if (said.names.count > MOST_MODULES_NAMED) {
        AUTO_FREE char *sentence =
            string_format("that goes for %zu more modules; 'ftrail symbolize' lists them all",
                          said.names.count - MOST_MODULES_NAMED);
        say(sentence);
    }
    name_table_deinit(&said);
}
